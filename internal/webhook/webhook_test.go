package webhook

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
)

func expectIDs(t *testing.T, r *receiver, key, want string) {
	t.Helper()
	if got := strings.Join(r.ids(key), " "); got != want {
		t.Errorf("key %s: got requests %q, want %q", key, got, want)
	}
}

func TestSendsOnlyItsOwnProducersVerifiedEvents(t *testing.T) {
	t.Parallel()
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	f := newFixture(t)
	f.config.Types = []string{f.contract.Type}
	r := f.receive("a", accept)
	f.publishAs(keys.New("forger"), f.record("k", 1))
	f.publishAs(f.signers["other"], f.record("k", 2, envelope.Source, "other"))
	f.publish(f.record("k", 3, envelope.Type, "Unwanted"), f.record("k", 4, "traceparent", "00-"+traceID+"-00f067aa0ba902b7-01"), f.record("k", 5))
	w, _ := f.start()
	f.awaitDone(w, 4)
	expectIDs(t, r, "k", "k-4 k-5")

	traced, plain := r.all()[0], r.all()[1]
	want := httpsig.Event{Key: "k", Meta: envelope.Meta{
		ID: "k-4", Source: f.config.Source, Type: "ReservaCancelada", Version: 1, Fingerprint: "print of k-4", Time: time.Date(2026, 9, 24, 8, 0, 0, 5e8, time.UTC),
	}}
	if traced.Event != want || string(traced.body) != `{"tipo":"ReservaCancelada","version":1,"eventId":"k-4","reservaId":"k"}` {
		t.Errorf("got %+v with %s", traced.Event, traced.body)
	}
	if !strings.Contains(traced.req.Header.Get("Traceparent"), traceID) || plain.req.Header.Get("Traceparent") != "" {
		t.Errorf("traces: %v and %v", traced.req.Header, plain.req.Header)
	}
	signature, err := httpsig.Parse(traced.req.Header)
	rig.Check(t, err)
	public, _ := f.config.Key().Public().PublicKey()
	target, _ := url.Parse(f.config.Endpoints[0].URL)
	rig.Check(t, signature.Verify(public, traced.req, target, traced.body))
}

func TestKeysGoSideBySideAndEachInOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config.Concurrency = 4
	var open, most atomic.Int32
	together := make(chan struct{})
	r := f.receive("a", func(w http.ResponseWriter, c call) {
		n := open.Add(1)
		defer open.Add(-1)
		if n > 4 {
			t.Errorf("%d requests at once", n)
		}
		if n == 4 && most.Swap(n) == 0 {
			close(together)
		}
		select { // nobody is answered until four wait together
		case <-together:
		case <-t.Context().Done():
		}
		if c.ID == "c-1" && c.try == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	var records []*kgo.Record
	for n := range 3 {
		for _, key := range "abcdef" {
			records = append(records, f.record(string(key), n))
		}
	}
	f.publish(records...)
	w, _ := f.start()
	f.awaitDone(w, 18)
	expectIDs(t, r, "c", "c-0 c-1 c-1 c-2")
	for _, key := range "abdef" { // the failure repeats none of these
		expectIDs(t, r, string(key), fmt.Sprintf("%c-0 %[1]c-1 %[1]c-2", key))
	}
}

func TestOutagesAreWaitedOutAndEachAttemptIsSignedAfresh(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config.Attempts = 1
	r := f.receive("a", func(w http.ResponseWriter, c call) {
		switch c.try {
		case 1:
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			http.Redirect(w, c.req, "/elsewhere", http.StatusTemporaryRedirect)
		}
	})
	f.publish(f.record("k", 1))
	w, _ := f.start()
	f.awaitDone(w, 1)
	calls := r.all()
	first, _ := httpsig.Parse(calls[0].req.Header)
	second, _ := httpsig.Parse(calls[1].req.Header)
	if wait := calls[1].at.Sub(calls[0].at); wait < 3*time.Second || !second.Created.After(first.Created) {
		t.Errorf("tried again after %v, signed at %v and %v", wait, first.Created, second.Created)
	}
	if stats := w.endpoints[0].consumer.Stats(); calls[2].req.URL.Path != "/events" || stats.Parked != 0 || len(calls) != 3 {
		t.Errorf("the last request went to %s; %+v", calls[2].req.URL, stats)
	}
}

func TestARefusalIsParkedHoldsItsKeyAndCanBeRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config.Attempts = 2
	var mended atomic.Bool
	r := f.receive("a", func(w http.ResponseWriter, c call) {
		if status := map[string]int{"bad-1": 422, "broken-1": 500}[c.ID]; status != 0 && !mended.Load() {
			http.Error(w, "no such\x1b[0m booking", status)
		}
	})
	f.publish(f.record("bad", 1), f.record("bad", 2), f.record("broken", 1), f.record("good", 1))
	w, _ := f.start()
	f.awaitDone(w, 1)
	rows, err := parked.List(t.Context(), f.pool, parked.Filter{Owner: parked.Consumer(w.endpoints[0].consumerName())}, 10)
	rig.Check(t, err)
	if len(rows) != 3 || !strings.Contains(rows[0].Reason, `422 "no such\x1b[0m booking"`) || rows[1].State != parked.Waiting || slices.Contains(r.ids("bad"), "bad-2") {
		t.Fatalf("parked %+v after %v", rows, r.ids("bad"))
	}

	mended.Store(true)
	_, err = parked.MarkRetry(t.Context(), f.pool, parked.Filter{}, parked.Actor{Name: "test"})
	rig.Check(t, err)
	f.awaitDone(w, 4)
	if ids := r.ids("bad"); !slices.Equal(ids[len(ids)-2:], []string{"bad-1", "bad-2"}) {
		t.Errorf("got %v", ids)
	}
	expectIDs(t, r, "good", "good-1")
}

func TestADeadEndpointDelaysNoOtherAndCatchesUpAfterARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	release := make(chan struct{})
	live, back := f.receive("live", accept), f.receive("gone", accept)
	hung := f.receive("hung", func(http.ResponseWriter, call) {
		select {
		case <-release:
		case <-t.Context().Done():
		}
	})
	address := f.config.Endpoints[1].URL
	f.config.Endpoints[1].URL = "http://" + rig.FreeAddr(t) + "/?token=s3cret"
	f.publish(f.record("k", 1))
	w, stop := f.start()
	rig.Eventually(t, "two endpoints are stuck", func() bool { return len(hung.all()) == 1 && w.endpoints[1].consumer.Stats().Paused != "" })
	f.publish(f.record("k", 2))
	f.awaitDone(w, 2)
	if reason := w.endpoints[1].consumer.Stats().Paused; !strings.Contains(reason, "refused") || strings.Contains(reason, "s3cret") {
		t.Errorf("paused for %q", reason)
	}
	rig.Check(t, w.ready())
	close(release)
	stop()

	f.config.Endpoints[1].URL = address
	f.publish(f.record("k", 3))
	f.start()
	for _, r := range []*receiver{live, back, hung} {
		rig.Eventually(t, "the last event arrives", func() bool { return slices.Contains(r.ids("k"), "k-3") })
		expectIDs(t, r, "k", "k-1 k-2 k-3")
	}
}

func TestAnEndpointThatMissedDeletedEventsStopsAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	live, behind := f.receive("live", accept), f.receive("behind", accept)
	both := f.config.Endpoints
	for n, endpoints := range [][]Endpoint{both, both[:1]} {
		f.config.Endpoints = endpoints
		f.publish(f.record("k", n))
		w, stop := f.start()
		rig.Eventually(t, "each has the event", func() bool {
			return !slices.ContainsFunc(w.endpoints, func(e *endpoint) bool { return e.consumer.Stats().Applied == 0 })
		})
		stop()
	}
	admin := kadm.NewClient(f.kafka)
	ends, err := admin.ListEndOffsets(t.Context(), f.config.Topics...)
	rig.Check(t, err)
	_, err = admin.DeleteRecords(t.Context(), ends.Offsets())
	rig.Check(t, err)

	f.config.Endpoints, f.wantErr = both, consumer.ErrGap
	w, _ := f.start()
	rig.Eventually(t, "one endpoint stops", func() bool { return w.endpoints[1].stopped.Load() != nil })
	f.publish(f.record("k", 2))
	f.awaitDone(w, 1)
	expectIDs(t, live, "k", "k-0 k-1 k-2")
	expectIDs(t, behind, "k", "k-0")
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"7": 7 * time.Second, "Thu, 24 Sep 2026 08:02:00 GMT": 2 * time.Minute, "4000000000": time.Hour,
		"Thu, 24 Sep 2026 07:00:00 GMT": 0, "-1": 0, "soon": 0, "": 0,
	} {
		if got := retryAfter(text, now); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

// BenchmarkSend drains a backlog of distinct keys to a receiver that takes a given time.
func BenchmarkSend(b *testing.B) {
	for _, delay := range []time.Duration{0, 20 * time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			f := newFixture(b)
			f.receive("a", func(http.ResponseWriter, call) { time.Sleep(delay) })
			w, _ := f.start()
			f.publish(f.record("first", 0))
			f.awaitDone(w, 1)
			records := make([]*kgo.Record, b.N)
			for i := range records {
				records[i] = f.record(fmt.Sprint(i), 0)
			}
			b.ResetTimer()
			f.publish(records...)
			f.awaitDone(w, int64(b.N+1))
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
			b.StopTimer()
		})
	}
}
