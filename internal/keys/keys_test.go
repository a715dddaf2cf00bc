package keys

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// The example key of RFC 8037, appendix A.
const (
	exampleD = "nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A"
	exampleX = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"
	example  = `{"kty":"OKP","crv":"Ed25519","kid":"k1","x":"` + exampleX + `","d":"` + exampleD + `"}`
)

func TestIDIsTheStartOfTheThumbprint(t *testing.T) {
	seed, _ := base64.RawURLEncoding.DecodeString(exampleD)
	thumbprint, _ := base64.RawURLEncoding.DecodeString("kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k")
	if got := FromSeed("orders", [32]byte(seed)).Public(); got.X != exampleX || got.ID != fmt.Sprintf("%x", thumbprint[:8]) {
		t.Errorf("got %+v", got)
	}
}

func TestSaveIsPrivateAndNeverOverwrites(t *testing.T) {
	file, key := filepath.Join(t.TempDir(), "k"), New("orders")
	if err := key.Save(file); err != nil {
		t.Fatal(err)
	}
	if err := New("orders").Save(file); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second save gave %v", err)
	}
	if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
	loaded, err := Load(file)
	if err != nil || loaded.Public() != key.Public() || loaded.Sign(nil) != key.Sign(nil) {
		t.Errorf("loaded %v, %v; want %v", loaded, err, key)
	}
	if text, _ := json.Marshal(key); fmt.Sprintf("%+v", key) != key.ID || len(text) > 60 {
		t.Errorf("a key prints as %+v and %s", key, text)
	}
}

func TestAFollowedFileTakesOnlyAGoodKeyOfItsSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, first, second := filepath.Join(t.TempDir(), "k"), New("orders"), New("orders")
		if err := first.Save(path); err != nil {
			t.Fatal(err)
		}
		file, err := LoadFile(path, "orders")
		if err != nil {
			t.Fatal(err)
		}
		go file.Follow(t.Context(), slog.New(slog.DiscardHandler))
		for _, step := range []struct{ saved, want *Private }{{New("stock"), first}, {second, second}} {
			synctest.Wait()
			if err := errors.Join(os.Remove(path), step.saved.Save(path)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(1500 * time.Millisecond) // of the bubble's clock
			if got := file.Key(); got.ID != step.want.ID {
				t.Errorf("with a key for %s in the file, %s is in use; want %s", step.saved.Source, got, step.want)
			}
		}
	})
}

func TestBadKeyFilesAreExplainedWithoutTheSecret(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{`{`, `-----BEGIN`, "not a JSON Web Key"},
		{`"d"`, `"e"`, "public key"},
		{`"k1"`, `"k.1"`, "letters, digits"},
		{`"k1"`, `""`, `no "kid"`},
		{`Ed25519`, `X25519`, "only"},
		{`11qY`, `22qY`, "damaged"},
		{`11qY`, ``, `"x" must be 32 bytes`},
		{`nWGx`, ``, `"d" must be 32 bytes`},
	} {
		_, err := parse([]byte(strings.Replace(example, c.old, c.replacement, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), exampleD[4:12]) {
			t.Errorf("with %s for %s: got %v, want %q", c.replacement, c.old, err, c.want)
		}
	}
}

func TestValidityInJSONIsReadAsInYAML(t *testing.T) {
	for text, want := range map[string]string{
		`"2027-03-01T00:00:00Z"`: "2027-03-01", `"2027-03-01 00:00:00Z"`: "2027-03-01", `null`: "0001-01-01", `"2027-03-01"`: "with a zone", `17`: "with a zone",
	} {
		var got Time
		if err := json.Unmarshal([]byte(text), &got); !strings.Contains(fmt.Sprint(got, err), want) || (err != nil) != (want == "with a zone") {
			t.Errorf("%s gave %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParsePublic(t *testing.T) {
	public := strings.Replace(example, `"d"`, `"other"`, 1)
	for text, want := range map[string]int{
		public: 1, `{"keys":[` + public + `,` + public + `]}`: 2,
		example: 0, `{"keys":[` + example + `]}`: 0, `{"keys":[]}`: 0, `[]`: 0,
	} {
		if got, err := ParsePublic([]byte(text)); len(got) != want || (err == nil) != (want > 0) {
			t.Errorf("%s gave %d keys and %v, want %d", text, len(got), err, want)
		}
	}
}
