package consumer_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

const publicURL = "https://doors.test/hooks/events"

// callback is a request in the making.
type callback struct {
	httpsig.Event
	body     []byte
	url      string
	key      *keys.Private
	signedAt time.Time
	header   http.Header
}

func (w *world) callback(event schemas.Event, changes ...func(*callback)) *http.Request {
	_, payload, meta, key := w.describe(event)
	cb := callback{httpsig.Event{Meta: meta, Key: key}, payload, publicURL, w.key, time.Now(), http.Header{}}
	for _, change := range changes {
		change(&cb)
	}
	signed := httptest.NewRequest(http.MethodPost, cb.url, nil)
	signed.Header = cb.header
	rig.Check(w, httpsig.Sign(signed, cb.body, cb.Event, cb.key, cb.signedAt))
	// As a proxy that ends TLS passes it on: another scheme, host and path.
	proxied := httptest.NewRequest(http.MethodPost, "http://backend.test:8080/events", bytes.NewReader(cb.body))
	proxied.Header = signed.Header
	return proxied
}

func handlerOf(c *consumer.Consumer) http.Handler {
	return c.Callbacks(consumer.CallbackConfig{PublicURL: publicURL, MaxBodyBytes: 1000})
}

// answer returns "status body", or "status code" for a problem.
func answer(h http.Handler, req *http.Request) string {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, req)
	text := response.Body.String()
	var problem struct{ Code string }
	if response.Header().Get("Content-Type") == "application/problem+json" && json.Unmarshal(response.Body.Bytes(), &problem) == nil {
		text = problem.Code
	}
	return strings.TrimSpace(fmt.Sprint(response.Code, " ", text))
}

func TestConcurrentDuplicatesWaitAndGetTheStoredReply(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.consumerOn(rig.Pool(t, w.url), consumer.Config{})
	release := make(chan struct{})
	var runs int
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		<-release
		runs++
		m.Reply(http.StatusCreated, fmt.Appendf(nil, `{"run":%d}`, runs))
		if err := effect(ctx, tx, m); err != nil || runs == 1 { // a waiter takes over from one that fails
			return errors.New("secret detail")
		}
		return nil
	})
	answers := make([]string, 50)
	var senders sync.WaitGroup
	for i := range answers {
		req := w.callback(booking("e-1", "a"))
		senders.Go(func() { answers[i] = answer(handlerOf(c), req) })
	}
	w.awaitRival(release)
	senders.Wait()
	all := strings.Join(answers, "\n")
	if strings.Count(all, `201 {"run":2}`) != 49 || strings.Count(all, "500 handler-failed") != 1 {
		t.Errorf("the answers are\n%s", all)
	}
	// Another process, as after a crash between the commit and the answer.
	w.expect([]string{answer(handlerOf(w.recorder(consumer.Config{})), w.callback(booking("e-1", "a")))}, `201 {"run":2}`)
	w.expect(w.effects(), "e-1")
}

func TestCallbacksAreAnsweredWithTheirReason(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.consumer(consumer.Config{})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		switch m.ID {
		case "permanent":
			return consumer.Permanent(errors.New("no"))
		case "transient":
			return consumer.Transient(errors.New("later"))
		case "panic":
			m.Reply(42, nil)
		}
		return effect(ctx, tx, m)
	})
	w.exec("INSERT INTO postern.inbox_horizon VALUES ($1, $2, now() - interval '20 days')", w.name, source)
	type change = func(*callback)
	replace := func(old, new string) change {
		return func(cb *callback) { cb.body, cb.Fingerprint = bytes.Replace(cb.body, []byte(old), []byte(new), 1), "" }
	}
	same := func(*callback) {}
	for _, step := range []struct {
		id, want string
		change   change
	}{
		{"e-1", "401 unknown-key", func(cb *callback) { cb.key = keys.New(source) }},
		{"e-1", "401 bad-signature", func(cb *callback) { cb.url = "https://other.test/hooks/events" }},
		{"e-1", "401 expired", func(cb *callback) { cb.signedAt = time.Now().Add(-7 * time.Minute) }},
		{"e-1", "401 future", func(cb *callback) { cb.signedAt = time.Now().Add(10 * time.Minute) }},
		{"e-1", "403 not-permitted", func(cb *callback) { cb.Type = "aviso.entregado" }},
		{"e-1", "204", func(cb *callback) { cb.Type = "ReservaCancelada" }},
		{"e-1", "413 too-large", replace("a-12", strings.Repeat("x", 1000))},
		{"e-1", "422 schema", replace("aulaId", "aula")},
		{"e-1", "422 schema", replace("{", "")},
		{"e-1", "400 malformed", func(cb *callback) { cb.ID = "a\x00" }},
		{"e-1", "204", same},
		{"e-1", "204", func(cb *callback) { cb.body = append(cb.body, ' ') }}, // the fingerprint decides
		{"e-1", "409 conflict", func(cb *callback) { cb.Fingerprint = "other" }},
		{"e-2", "204", replace("{", `{"newField": [1],`)},
		{"e-2", "204", replace("{", `{"newField": [1],`)},
		{"e-2", "409 conflict", replace("a-12", "a-13")}, // with none, the body does
		{"stale", "422 stale", func(cb *callback) { cb.Time = time.Now().AddDate(0, -1, 0) }},
		{"future", "422 future", func(cb *callback) { cb.Time = time.Now().Add(time.Hour) }},
		{"permanent", "422 handler-failed", same},
		{"transient", "503 unavailable", same},
		{"panic", "500 handler-failed", same},
	} {
		if got := answer(handlerOf(c), w.callback(booking(step.id, "a"), step.change)); got != step.want {
			t.Errorf("%s: got %s, want %s", step.id, got, step.want)
		}
	}
	w.expect([]string{answer(handlerOf(c), httptest.NewRequest(http.MethodGet, publicURL, nil))}, "405 method")
	w.expect(w.effects(), "e-1", "e-2")
	w.expect(w.parked(), "e-1 failed conflict", "e-2 failed conflict", "stale failed stale", "future failed future")

	w.background(c.Maintain)
	w.mark(parked.MarkRetry, "")
	w.await(w.parked, "e-1 failed conflict", "e-2 failed conflict", "future failed future")
	w.expect(w.effects(), "e-1", "e-2", "stale")
}

func TestBothTransportsShareTheInboxAndContinueTheTrace(t *testing.T) {
	w := newTopic(t, 1)
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	traceID := func(n int) string { return fmt.Sprintf("%032d", n) }
	parent := func(n int) string { return "00-" + traceID(n) + "-00f067aa0ba902b7-01" }
	c := w.consumer(consumer.Config{})
	consumer.HandleBatch(c, func(ctx context.Context, tx pgx.Tx, ms []booked) error {
		ms[0].Reply(http.StatusOK, []byte(trace.SpanContextFromContext(ctx).TraceID().String()))
		return effectsOf(ctx, tx, ms)
	})
	consumer.Handle(c, effect[campus.ReservaCancelada])

	traced := func(cb *callback) { cb.header.Set("traceparent", parent(1)) }
	w.expect([]string{answer(handlerOf(c), w.callback(booking("e-1", "a"), traced))}, "200 "+traceID(1))
	w.send(w.record(booking("e-1", "a")), with(w.record(booking("e-2", "a")), "traceparent", parent(2)),
		with(w.record(booking("e-3", "a")), "traceparent", parent(3)), with(w.record(cancellation("e-4", "a")), "traceparent", parent(4)))
	w.run(c)
	w.settled()
	w.expect([]string{answer(handlerOf(c), w.callback(booking("e-2", "a")))}, "200 "+traceID(2))
	w.expect(w.effects(), "e-1", "e-2", "e-3", "e-4")

	var got []string
	for _, span := range spans.Ended() {
		text := span.Name() + " " + span.Parent().TraceID().String()
		for _, link := range span.Links() {
			text += " " + link.SpanContext.TraceID().String()
		}
		got = append(got, text)
	}
	w.expect(got, "process AulaReservada "+traceID(1), "process AulaReservada "+traceID(2)+" "+traceID(3), "process ReservaCancelada "+traceID(4))
}

func TestAParkedCallbackThatFailsItsRetryHoldsNoKey(t *testing.T) {
	w := newTopic(t, 1)
	c := w.failing(consumer.Config{}, broken())
	w.exec("INSERT INTO postern.inbox_horizon VALUES ($1, $2, now() - interval '20 days')", w.name, source)
	old := func(cb *callback) { cb.Time = time.Now().AddDate(0, -1, 0) }
	w.expect([]string{answer(handlerOf(c), w.callback(booking("bad-1", "a"), old))}, "422 stale")
	w.run(c)
	w.mark(parked.MarkRetry, "bad-1")
	w.await(w.parked, "bad-1 failed handler-failed")
	w.publish(booking("e-2", "a"))
	w.settled()
	w.expect(w.effects(), "e-2")
}
