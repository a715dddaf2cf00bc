package trust

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/seal/sealtest"
)

const accepted Reason = ""

var noon = time.Date(2026, 9, 24, 12, 0, 0, 0, time.UTC)

func asJSON[T keys.JWK | keys.Set](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func write(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "trust.yaml")
	rig.Check(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func load(t *testing.T, format string, args ...any) *Store {
	t.Helper()
	s, err := Load(write(t, fmt.Sprintf(format, args...)))
	rig.Check(t, err)
	s.log.Store(slog.New(slog.DiscardHandler))
	return s
}

func run(t *testing.T, s *Store) {
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() { s.Run(t.Context(), slog.New(slog.DiscardHandler)) })
	}
	t.Cleanup(wg.Wait)
}

// failure returns why the file as last read is not in force.
func (s *Store) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.broken
}

func record(source string, key *keys.Private, at time.Time) *kgo.Record {
	r := &kgo.Record{Topic: "orders.v1", Value: []byte("v"), Headers: []kgo.RecordHeader{{Key: envelope.Source, Value: []byte(source)}}}
	if key != nil {
		sealtest.Sign(key, at, r)
	}
	return r
}

func reasonOf(refusal *Refusal) Reason {
	if refusal == nil {
		return accepted
	}
	return refusal.Reason
}

func overKafka(s *Store, source string, key *keys.Private, at time.Time) Reason {
	_, refusal := s.VerifyRecord(context.Background(), record(source, key, at), "", noon)
	return reasonOf(refusal)
}

func overHTTP(s *Store, source string, key *keys.Private, at time.Time) Reason {
	req := httptest.NewRequest(http.MethodPost, "https://billing.example/events", nil)
	event := httpsig.Event{Meta: envelope.Meta{ID: "e", Source: source, Type: "Placed", Version: 1, Time: at}}
	event.Write(req.Header)
	if key != nil && httpsig.Sign(req, nil, event, key, at) != nil {
		return "cannot sign"
	}
	receiver := Receiver{&url.URL{Scheme: "https", Host: "billing.example"}, 5 * time.Minute, 30 * time.Second}
	_, refusal := s.VerifyRequest(req, nil, receiver, noon)
	return reasonOf(refusal)
}

func TestOnePolicyForBothTransports(t *testing.T) {
	good, retired, early, revoked, listed, others := keys.New("orders"), keys.New("orders"), keys.New("orders"), keys.New("orders"), keys.New("orders"), keys.New("stock")
	impostor := keys.New("orders")
	impostor.ID = good.ID
	jwks := []keys.JWK{good.Public(), retired.Public(), early.Public(), revoked.Public(), listed.Public()}
	jwks[1].NotAfter.Time, jwks[2].NotBefore.Time, jwks[3].Revoked = noon.Add(-time.Minute), noon.Add(time.Second), true
	s := load(t, "producers:\n orders: {types: [Placed], revoked: [%q], %s\n stock: {types: ['*'], keys: [%s]}\n legacy: {types: [], unsigned: true}",
		listed.ID, asJSON(keys.Set{Keys: jwks})[1:], asJSON(others.Public()))

	for name, c := range map[string]struct {
		source      string
		key         *keys.Private
		age         time.Duration
		kafka, http Reason
	}{
		"honest":                 {"orders", good, 0, accepted, accepted},
		"unknown producer":       {"nobody", good, 0, UnknownProducer, UnknownProducer},
		"no signature":           {"orders", nil, 0, NoSignature, NoSignature},
		"unsigned producer":      {"legacy", nil, 0, accepted, accepted},
		"another producer's key": {"orders", others, 0, UnknownKey, UnknownKey},
		"a trusted key's id":     {"orders", impostor, 0, BadSignature, BadSignature},
		"retired, in time":       {"orders", retired, time.Minute, accepted, accepted},
		"retired, too late":      {"orders", retired, 59 * time.Second, KeyNotValid, KeyNotValid},
		"not yet valid":          {"orders", early, 0, KeyNotValid, KeyNotValid},
		"marked as revoked":      {"orders", revoked, time.Minute, RevokedKey, RevokedKey},
		"listed as revoked":      {"orders", listed, time.Minute, RevokedKey, RevokedKey},
		"end of the window":      {"orders", good, 330 * time.Second, accepted, accepted},
		"past the window":        {"orders", good, 331 * time.Second, accepted, Expired},
		"a little ahead":         {"orders", good, -30 * time.Second, accepted, accepted},
		"a minute ahead":         {"orders", good, -time.Minute, accepted, Future},
		"an hour ahead":          {"orders", good, -time.Hour, Future, Future},
	} {
		at := noon.Add(-c.age)
		if kafka, web := overKafka(s, c.source, c.key, at), overHTTP(s, c.source, c.key, at); kafka != c.kafka || web != c.http {
			t.Errorf("%s: got %q and %q, want %q and %q", name, kafka, web, c.kafka, c.http)
		}
	}
	for claim, want := range map[[2]string]Reason{
		{"orders", "Placed"}: accepted, {"orders", "Paid"}: NotPermitted, {"stock", "Paid"}: accepted,
		{"legacy", "Paid"}: NotPermitted, {"nobody", "Paid"}: UnknownProducer,
	} {
		if got := reasonOf(s.Permit(claim[0], claim[1])); got != want {
			t.Errorf("%v: got %q, want %q", claim, got, want)
		}
	}
}

func TestMirroredRecords(t *testing.T) {
	key := keys.New("orders")
	s := load(t, "mirrors: {eu.orders.v1: orders.v1}\nproducers: {orders: {types: [], keys: [%s]}, legacy: {types: [], unsigned: true}}", asJSON(key.Public()))
	r := record("orders", key, noon)
	r.Topic, r.Headers = "eu.orders.v1", append(r.Headers, kgo.RecordHeader{Key: envelope.Source, Value: []byte("legacy")})
	if v, refusal := s.VerifyRecord(t.Context(), r, "", noon); refusal != nil || v.Signer != (Signer{"orders", key.ID}) || len(v.Headers) != 1 {
		t.Errorf("got %+v, %v", v, refusal)
	}
	r.Topic = "us.orders.v1"
	if _, refusal := s.VerifyRecord(t.Context(), r, "", noon); reasonOf(refusal) != BadSignature {
		t.Errorf("on a topic that is not listed: %v", refusal)
	}
}

func TestAFixedProducerOverridesTheRecord(t *testing.T) {
	if v, refusal := Unsigned("legacy").VerifyRecord(t.Context(), record("other", nil, noon), "legacy", noon); refusal != nil || v.Producer != "legacy" {
		t.Errorf("got %+v, %v", v, refusal)
	}
}

func TestEditsApplyAndABrokenOneKeepsTheLastGoodState(t *testing.T) {
	first, second := keys.New("orders"), keys.New("orders")
	s := load(t, "producers: {orders: {types: [Placed], keys: [%s]}}", asJSON(first.Public()))
	run(t, s)
	changed, before := s.Changed(), s.Digests()
	rig.Check(t, Add(s.file, "orders", nil, second.Public()))
	<-changed
	after := s.Digests()
	if old := (Signer{"orders", first.ID}); len(after) != 2 || after[old] != before[old] || overKafka(s, "orders", second, noon) != accepted {
		t.Fatalf("digests went from %v to %v", before, after)
	}

	good, err := os.ReadFile(s.file)
	rig.Check(t, err)
	for _, damage := range []func() error{
		func() error { return os.Remove(s.file) },
		func() error { return os.WriteFile(s.file, []byte("producers: ["), 0o600) },
	} {
		rig.Check(t, damage())
		rig.Eventually(t, "the damage is reported", func() bool { return s.failure() != nil })
		if got := overKafka(s, "orders", second, noon); got != accepted {
			t.Errorf("with a broken file: %s", got)
		}
		rig.Check(t, os.WriteFile(s.file, good, 0o600))
		rig.Eventually(t, "the repair is noticed", func() bool { return s.failure() == nil })
	}
}

func TestRevocationBeatsTheCacheEvenWithoutRun(t *testing.T) {
	key := keys.New("orders")
	s := load(t, "producers: {orders: {types: [Placed], keys: [%s]}}", asJSON(key.Public()))
	if got := overKafka(s, "orders", key, noon); got != accepted {
		t.Fatal(got)
	}
	_, err := Revoke(s.file, key.ID)
	rig.Check(t, err)
	rig.Eventually(t, "the same record is refused", func() bool { return overKafka(s, "orders", key, noon) == RevokedKey })
}

func TestJWKS(t *testing.T) {
	first, second, foreign := keys.New("orders"), keys.New("orders"), keys.New("stock")
	var served atomic.Pointer[string]
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_, _ = fmt.Fprint(w, *served.Load())
	}))
	defer server.Close()
	served.Store(new("down for maintenance"))
	s := load(t, "producers: {orders: {types: [Placed], jwks: %q}}", server.URL)
	run(t, s)
	changed := s.Changed()
	if got := overHTTP(s, "orders", first, noon); got != KeysUnavailable {
		t.Fatalf("while the source is down: %q", got)
	}

	served.Store(new(asJSON(keys.Set{Keys: []keys.JWK{{Type: "RSA", ID: "r"}, first.Public(), foreign.Public()}})))
	<-changed
	start, before := time.Now(), fetches.Load()
	for range 100 {
		if honest, other := overKafka(s, "orders", first, noon), overKafka(s, "orders", foreign, noon); honest != accepted || other != UnknownKey {
			t.Fatalf("got %q and %q", honest, other)
		}
	}
	if n := fetches.Load() - before; n > 1+int32(time.Since(start)/refetchAfter) {
		t.Errorf("unknown keys caused %d fetches", n)
	}

	served.Store(new("down again"))
	rig.Eventually(t, "the outage is noticed", func() bool { return overKafka(s, "orders", second, noon) == KeysUnavailable })
	if got := overKafka(s, "orders", first, noon); got != accepted {
		t.Errorf("a known key during an outage: %s", got)
	}
}

func TestARotatedKeyIsFetchedBeforeItsFirstEventIsJudged(t *testing.T) {
	key := keys.New("orders")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, asJSON(keys.Set{Keys: []keys.JWK{key.Public()}}))
	}))
	defer server.Close()
	s := load(t, "producers: {orders: {types: [Placed], jwks: %q}}", server.URL)
	s.remotes[server.URL].state.Store(&fetched{at: time.Now().Add(-refetchAfter)}) // fetched before the rotation
	if got := overKafka(s, "orders", key, noon); got != accepted {
		t.Error(got)
	}
}

func TestAJWKSIsBoundedAndNotRedirected(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/moved", http.RedirectHandler("/large", http.StatusFound))
	mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, maxJWKSBytes+1)) })
	mux.HandleFunc("/other", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "{}") })
	server := httptest.NewServer(mux)
	defer server.Close()
	for path, want := range map[string]string{"/moved": "status 302", "/large": "larger than", "/other": `no "keys"`} {
		if _, err := download(t.Context(), server.URL+path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func BenchmarkVerifyRecord(b *testing.B) {
	key := keys.New("orders")
	s := newStore(&document{Producers: map[string]entry{"orders": {Keys: []keys.JWK{key.Public()}}}})
	s.runners.Store(1)
	r := record("orders", key, noon)
	b.ReportAllocs()
	for b.Loop() {
		if _, refusal := s.VerifyRecord(b.Context(), r, "", noon); refusal != nil {
			b.Fatal(refusal)
		}
	}
}
