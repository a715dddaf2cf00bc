package trust

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
)

func TestMistakesAreExplained(t *testing.T) {
	key := strings.TrimSuffix(asJSON(keys.New("orders").Public()), "}")
	orders := func(fields string) string { return "producers:\n  orders: {types: [Placed], " + fields + "}" }
	for text, want := range map[string]string{
		"":                                                      "no `producers:`",
		"producer: {}":                                          `line 1: unknown field "producer"; the fields here are producers and mirrors`,
		"producers: [orders]":                                   "expected a mapping",
		"producers: {orders: {unsigned: true}}":                 "list the `types:`",
		"producers: {orders: {types: Placed}}":                  "expected a list",
		"producers: {}\n---\nproducers: {}":                     "after the first YAML document",
		"producers: {}\nmirrors: {a: }":                         `mirror "a"`,
		orders("unsigned: true") + "\n  orders: {}":             "already defined",
		orders(""):                                              "give its `keys:`",
		orders("Unsigned: true"):                                `line 2: unknown field "Unsigned"`,
		orders("unsigned: true, keys: [" + key + "}]"):          "would ignore its keys",
		orders("keys: [" + key + ", d: secret}]"):               "private key",
		orders("keys: [" + key + ", revokd: true}]"):            `unknown field "revokd"`,
		orders("keys: [" + key + "}, " + key + "}]"):            "listed twice",
		orders("keys: [" + key + ", not_after: 2027-01-01}]"):   "time with a zone",
		"producers:\n\torders: {}":                              "a tab",
		orders("keys: [{kty: RSA, kid: r}]"):                    "only",
		orders("jwks: 'http://keys.example/'"):                  "https",
		orders("jwks: 'http://localhost.example/'"):             "https",
		orders("jwks: 'https://u:secret@keys.example/'"):        "no user or password",
		"producers: {stock: {types: [], keys: [" + key + "}]}}": `was made for "orders"`,
	} {
		if _, err := parseDocument([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s\ngave %v, want %q", text, err, want)
		}
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	text := "producers:\r\n  señal:\r\n    types: [A]\r\n    unsigned: true\r\n"
	utf16 := []byte{0xff, 0xfe}
	for _, r := range text {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for _, saved := range []string{"\ufeff" + text, string(utf16)} {
		if refusal := load(t, "%s", saved).Permit("señal", "A"); refusal != nil {
			t.Error(refusal)
		}
	}
}

func TestValidityInEachSpelling(t *testing.T) {
	key := strings.TrimSuffix(asJSON(keys.New("orders").Public()), "}")
	for _, text := range []string{`2026-09-24T12:00:00Z`, `2026-09-24 12:00:00Z`, `"2026-09-24T17:30:00+05:30"`} {
		d, err := parseDocument([]byte("producers: {orders: {types: [], keys: [" + key + ", not_after: " + text + "}]}}"))
		if err != nil || !d.Producers["orders"].Keys[0].NotAfter.Equal(noon) {
			t.Errorf("%s gave %+v, %v", text, d, err)
		}
	}
}

func TestAddKeepsCommentsAndNeverWeakensAKey(t *testing.T) {
	for name, start := range map[string]string{
		"trust.yaml": "# Billing's.\nproducers: {}\n", "trust.json": `{"producers": {}}`, "empty.yaml": "\n", "empty.json": "{}",
		"comment.yaml": "# Billing's.", "begun.yaml": "producers:\n", "mirrors.yaml": "mirrors: {a: b}\n",
	} {
		file, key := filepath.Join(t.TempDir(), name), keys.New("orders").Public()
		rig.Check(t, os.WriteFile(file, []byte(start), 0o600))
		if Add(file, "orders", nil, key) == nil {
			t.Error("a new producer was added with no types")
		}
		ended, other := key, keys.New("orders").Public()
		ended.NotAfter.Time, ended.Revoked, other.ID = noon, true, key.ID
		for _, jwk := range []keys.JWK{key, ended, key} {
			rig.Check(t, Add(file, "orders", []string{AnyType}, jwk))
		}
		if Add(file, "orders", nil, other) == nil || Add(file, "stock", []string{"A"}, key) == nil {
			t.Error("a key was overwritten, or listed for another producer")
		}
		text, d, err := readDocument(file)
		rig.Check(t, err)
		if e := d.Producers["orders"]; len(d.Producers) != 1 || len(e.Types) != 1 || len(e.Keys) != 1 || e.Keys[0] != ended || name != "empty.yaml" && text[0] != start[0] {
			t.Errorf("%s became\n%s", name, text)
		}
	}
}

func TestEditsAtOnceLoseNoRevocation(t *testing.T) {
	file := write(t, "producers: {orders: {types: [], jwks: 'https://keys.example/'}}")
	link := filepath.Join(t.TempDir(), "link.yaml")
	rig.Check(t, os.Symlink(file, link))
	const editors = 20
	var group errgroup.Group
	for i := range editors {
		group.Go(func() error {
			_, err := Revoke([]string{file, link}[i%2], strconv.Itoa(i))
			return err
		})
	}
	rig.Check(t, group.Wait())
	_, d, err := readDocument(file)
	rig.Check(t, err)
	if revoked := d.Producers["orders"].Revoked; len(revoked) != editors {
		t.Errorf("of %d revocations, the file has %q", editors, revoked)
	}
}

func TestAnEditByRootLeavesTheFileReadableByItsConsumer(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	file := write(t, "producers: {orders: {types: [], jwks: 'https://keys.example/'}}")
	rig.Check(t, os.Chmod(file, 0o640))
	rig.Check(t, os.Chown(file, 1234, 5678))
	_, err := Revoke(file, "k1")
	rig.Check(t, err)
	info, err := os.Stat(file)
	rig.Check(t, err)
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 1234 || owner.Gid != 5678 || info.Mode().Perm() != 0o640 {
		t.Errorf("the file became %d:%d %v", owner.Uid, owner.Gid, info.Mode())
	}
}

func TestRevokeFindsTheProducer(t *testing.T) {
	file := write(t, "producers: {legacy: {types: [], unsigned: true}}")
	if _, err := Revoke(file, "k1"); err == nil {
		t.Error("a key that nobody can have was revoked")
	}
	file = write(t, "producers: {orders: {types: [], jwks: 'https://keys.example/'}}")
	producers, err := Revoke(file, "1e5")
	rig.Check(t, err)
	if _, d, _ := readDocument(file); len(producers) != 1 || d.Producers["orders"].Revoked[0] != "1e5" {
		t.Errorf("got %v and %+v", producers, d)
	}
}
