package consumer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/trust"
)

// CallbackConfig describes where callbacks are taken.
type CallbackConfig struct {
	// PublicURL is the address as senders write it, such as https://doors.example/events. Signatures
	// cover it, so behind a proxy it is the proxy's. Without a path, the request's own is used. Required.
	PublicURL string
	// Window is how long a signature is good for, beyond Config.ClockTolerance. The default is 5 minutes.
	Window time.Duration
	// MaxBodyBytes defaults to 4 MiB.
	MaxBodyBytes int64
}

// Callbacks returns a handler for events that are POSTed as signed JSON, by `postern webhook` or any
// other sender. They pass the same checks, inbox and handlers as records from Kafka. A duplicate gets
// the first delivery's answer, and a refusal gets application/problem+json with a "code".
//
// It panics if config is invalid. A consumer that does not call [Consumer.Run] calls [Consumer.Maintain].
func (c *Consumer) Callbacks(config CallbackConfig) http.Handler {
	public, err := url.Parse(config.PublicURL)
	if err != nil || public.Host == "" || public.Scheme != "http" && public.Scheme != "https" {
		panic("consumer: CallbackConfig.PublicURL must be the http or https address that senders use")
	}
	if config.Window < 0 || config.MaxBodyBytes < 0 {
		panic("consumer: CallbackConfig has a negative limit")
	}
	return &callbacks{
		c:        c,
		receiver: trust.Receiver{PublicURL: public, Window: cmp.Or(config.Window, 5*time.Minute), Tolerance: c.config.ClockTolerance},
		maxBytes: cmp.Or(config.MaxBodyBytes, 4<<20),
	}
}

type callbacks struct {
	c        *Consumer
	receiver trust.Receiver
	maxBytes int64
}

func (h *callbacks) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		writeProblem(w, http.StatusMethodNotAllowed, "method", "a callback is a POST")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, h.maxBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		writeProblem(w, http.StatusRequestEntityTooLarge, "too-large", fmt.Sprintf("the body has more than %d bytes", h.maxBytes))
		return
	} else if err != nil {
		writeProblem(w, http.StatusRequestTimeout, "incomplete", "the body did not arrive whole")
		return
	}
	e, err := h.receive(req, body)
	switch {
	case err != nil:
		h.answerFailure(w, e, err)
	case e.outcome == refused:
		writeProblem(w, statusOf(e), e.verdict.code, e.verdict.reason)
	case e.outcome == skipped || e.reply.Status == 0:
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if json.Valid(e.reply.Body) {
			w.Header().Set("Content-Type", "application/json")
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.WriteHeader(e.reply.Status)
		_, _ = w.Write(e.reply.Body) // a sender that misses it asks again
	}
}

func (h *callbacks) receive(req *http.Request, body []byte) (*event, error) {
	c, now := h.c, time.Now()
	claimed, distrust := c.config.Trust.store.VerifyRequest(req, body, h.receiver, now)
	var traces []kgo.RecordHeader
	for _, name := range []string{traceParent, traceState} {
		if value := req.Header.Get(name); value != "" {
			traces = append(traces, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
	}
	e := callbackEvent(claimed, traces, body, now)
	if distrust != nil { // anyone can replay an expired request, so it has no power either
		e.refusal = refusalOf(distrust)
	} else {
		e.verified = true
		if err := c.checkEvent(req.Context(), e, nil, nil, now); err != nil {
			return e, err
		}
	}
	if !e.claimsID() {
		e.outcome, e.verdict = e.judge(inbox.New, false)
		c.report([]*event{e})
		return e, nil
	}
	return e, c.deliver(req.Context(), []*event{e})
}

// callbackEvent gives a callback the form of a record, so that it can be parked whole.
func callbackEvent(claimed httpsig.Event, headers []kgo.RecordHeader, body []byte, now time.Time) *event {
	if claimed.Fingerprint == "" {
		claimed.Fingerprint = string(envelope.AppendFingerprint(nil, claimed.Type, claimed.Version, []byte(claimed.Key), body))
	}
	if claimed.Time.IsZero() {
		claimed.Time = now
	}
	record := &kgo.Record{Key: []byte(claimed.Key), Value: body, Timestamp: now, Headers: append(headers,
		kgo.RecordHeader{Key: envelope.Time, Value: claimed.Time.AppendFormat(nil, time.RFC3339Nano)},
		kgo.RecordHeader{Key: envelope.Fingerprint, Value: []byte(claimed.Fingerprint)})}
	return &event{received: record, raw: Raw{Record: record}, Meta: Meta{
		Producer: claimed.Source, ID: claimed.ID, Type: claimed.Type, Version: claimed.Version, Key: claimed.Key,
		Time: claimed.Time, Fingerprint: claimed.Fingerprint, Headers: record.Headers,
	}}
}

// deliver applies checked events in one transaction. Trying again is left to whoever sent them.
func (c *Consumer) deliver(ctx context.Context, events []*event) error {
	err := c.transact(ctx, func(ctx context.Context, tx pgx.Tx, opening *pgx.Batch) error {
		return c.apply(ctx, tx, opening, events, new(false))
	})
	if err == nil {
		c.report(events)
	}
	return err
}

// answerFailure logs the error, which may tell of the database, and gives the sender only its kind.
func (h *callbacks) answerFailure(w http.ResponseWriter, e *event, err error) {
	h.c.log.Warn("a callback failed", "producer", e.Producer, "id", e.ID, "type", e.Type, "error", err)
	if isTransient(err) || !errors.As(err, new(handlerError)) {
		w.Header().Set("Retry-After", "1")
		writeProblem(w, http.StatusServiceUnavailable, "unavailable", "the event cannot be applied now; send it again")
		return
	}
	e.outcome, e.verdict = refused, &refusal{code: parked.CodeHandler, holds: true}
	h.c.stats.count(e)
	if isPermanent(err) {
		writeProblem(w, http.StatusUnprocessableEntity, parked.CodeHandler, "the handler refused the event")
	} else {
		writeProblem(w, http.StatusInternalServerError, parked.CodeHandler, "the handler failed; send the event again")
	}
}

func statusOf(e *event) int {
	switch e.verdict.code {
	case parked.CodeConflict:
		return http.StatusConflict
	case parked.CodeMalformed:
		return http.StatusBadRequest
	case string(trust.NotPermitted):
		return http.StatusForbidden
	case string(trust.KeysUnavailable):
		return http.StatusServiceUnavailable
	}
	if e.verified { // signing it afresh would not help
		return http.StatusUnprocessableEntity
	}
	return http.StatusUnauthorized
}

func writeProblem(w http.ResponseWriter, status int, code, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // the sender may have gone
		Title  string `json:"title"`
		Status int    `json:"status"`
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, code, detail})
}
