package httpsig

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
)

const address = "https://access.example/events?tenant=1"

var (
	testKey = keys.FromSeed("notices", [32]byte{2})
	body    = []byte(`{"eventId":"E-01"}`)
	event   = Event{Key: "R-A ñ%\"\r\n\xff", Meta: envelope.Meta{
		ID: "E-01", Source: "notices", Type: "aviso.entregado", Version: 1, Fingerprint: "f", Time: time.Date(2026, 9, 24, 8, 0, 0, 5000, time.UTC),
	}}
)

func signedRequest(t testing.TB, e Event) *http.Request {
	req := httptest.NewRequest(http.MethodPost, address, bytes.NewReader(body))
	rig.Check(t, Sign(req, body, e, testKey, time.Unix(1790000000, 0)))
	return req
}

func verify(req *http.Request, target *url.URL, body []byte) error {
	s, err := Parse(req.Header)
	if err != nil {
		return err
	}
	if err := s.Covers(req.Header); err != nil {
		return err
	}
	public, _ := testKey.Public().PublicKey()
	return s.Verify(public, req, target, body)
}

func TestRFC9421Vector(t *testing.T) {
	text, err := os.ReadFile(rig.SharedData(t, "rfc9421.json"))
	rig.Check(t, err)
	var vector struct {
		Key                keys.JWK `json:"public_key"`
		Base               string   `json:"signature_base"`
		Input              string   `json:"signature_input"`
		Request, Signature string
	}
	rig.Check(t, json.Unmarshal(text, &vector))
	req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(vector.Request)))
	rig.Check(t, err)
	content, _ := io.ReadAll(req.Body)
	req.Header.Set(headerInput, vector.Input)
	req.Header.Set(headerSignature, vector.Signature)
	target := Target(req, &url.URL{Scheme: "https", Host: req.Host})

	s, err := Parse(req.Header)
	rig.Check(t, err)
	if got, err := base(req, target, s.input); string(got) != vector.Base || s.KeyID != vector.Key.ID {
		t.Errorf("key %s, base %s, %v", s.KeyID, got, err)
	}
	public, err := vector.Key.PublicKey()
	rig.Check(t, err)
	rig.Check(t, s.Verify(public, req, target, content))
	if s.Covers(req.Header) == nil {
		t.Error("a signature that leaves out the digest would do for a callback")
	}
}

func TestEventsSurviveTheHeaders(t *testing.T) {
	bare := event
	bare.Key, bare.Fingerprint = "", ""
	for _, want := range []Event{event, bare} {
		req := signedRequest(t, want)
		rig.Check(t, verify(req, req.URL, body))
		if got, err := ReadEvent(req.Header); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	req := signedRequest(t, bare)
	req.Header.Set(headerFingerprint, "added later")
	if verify(req, req.URL, body) == nil {
		t.Error("a fingerprint outside the signature was accepted")
	}
	for name, value := range map[string]string{headerID: "again", headerKey: "%zz"} {
		req := signedRequest(t, bare)
		req.Header.Add(name, value)
		if _, err := ReadEvent(req.Header); err == nil {
			t.Errorf("%s: %s was accepted", name, value)
		}
	}
}

func TestEveryComponentIsProtected(t *testing.T) {
	changes := map[string]func(*http.Request){
		"method": func(r *http.Request) { r.Method = http.MethodPut },
		"scheme": func(r *http.Request) { r.URL.Scheme = "http" },
		"host":   func(r *http.Request) { r.URL.Host = "other.example" },
		"path":   func(r *http.Request) { r.URL.Path += "/" },
		"query":  func(r *http.Request) { r.URL.RawQuery = "" },
		"created": func(r *http.Request) {
			r.Header.Set(headerInput, strings.Replace(r.Header.Get(headerInput), "=179", "=189", 1))
		},
	}
	for _, name := range components[2:] {
		changes["changed "+name] = func(r *http.Request) { r.Header.Set(name, r.Header.Get(name)+"0") }
		changes["removed "+name] = func(r *http.Request) { r.Header.Del(name) }
	}
	for name, change := range changes {
		req := signedRequest(t, event)
		if change(req); verify(req, req.URL, body) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if req := signedRequest(t, event); verify(req, req.URL, []byte("{}")) == nil {
		t.Error("another body was accepted")
	}
}

func TestAGatewayMayAddItsSignature(t *testing.T) {
	req := signedRequest(t, event)
	req.Header.Set(headerInput, `gateway=("@method");created=1;keyid="g", `+req.Header.Get(headerInput))
	req.Header.Add(headerSignature, "gateway=:AAAA:")
	rig.Check(t, verify(req, req.URL, body))
}

func TestSignatureParameters(t *testing.T) {
	parse := func(old, replacement string) (*Signature, error) {
		h := signedRequest(t, event).Header
		h.Set(headerInput, strings.Replace(h.Get(headerInput), old, replacement, 1))
		return Parse(h)
	}
	if s, err := parse(";keyid", ";expires=1790000060;keyid"); err != nil || s.Expires.Sub(s.Created) != time.Minute {
		t.Errorf("got %+v, %v", s, err)
	}
	for old, replacement := range map[string]string{
		`"ed25519"`: `"hmac-sha256"`, "created": "made", "keyid": "key", `"ce-type"`: `"ce-id"`, `"ce-time"`: `"ce-time";sf`,
		`"ce-source"`: `"CE-Source"`, "postern=": "other=", "tag=": strings.Repeat("a", maxHeaderBytes) + "=",
	} {
		if _, err := parse(old, replacement); err == nil {
			t.Errorf("%.20s for %s was accepted", replacement, old)
		}
	}
}

func TestTargetBehindAProxy(t *testing.T) {
	req := httptest.NewRequest(http.MethodPost, "/inner/a%2Fb?tenant=1", nil)
	for public, want := range map[string]string{
		"https://access.example":        "https://access.example/inner/a%2Fb?tenant=1",
		"https://access.example/events": address,
	} {
		parsed, _ := url.Parse(public)
		if got, _ := component(req, Target(req, parsed), "@target-uri"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzHeaders(f *testing.F) {
	honest := signedRequest(f, event)
	input, signature, digest := honest.Header.Get(headerInput), honest.Header.Get(headerSignature), honest.Header.Get(headerDigest)
	want, _ := Parse(honest.Header)
	wantBase, _ := base(honest, honest.URL, want.input)
	for _, seed := range []string{input, `postern=("date";sf=1)`, `postern=(:AA==: 1 ?0);created=@`, `postern=%"`, "postern", ""} {
		f.Add(seed, signature, digest)
	}
	f.Fuzz(func(t *testing.T, input, signature, digest string) {
		req := honest.Clone(t.Context())
		req.Header.Set(headerInput, input)
		req.Header.Set(headerSignature, signature)
		req.Header.Set(headerDigest, digest)
		if checkDigest(req.Header, nil) == nil && checkDigest(req.Header, body) == nil {
			t.Fatal("one digest fits two bodies")
		}
		if verify(req, req.URL, body) != nil {
			return
		}
		s, _ := Parse(req.Header)
		if got, _ := base(req, req.URL, s.input); !bytes.Equal(got, wantBase) {
			t.Fatalf("accepted %s", got)
		}
	})
}
