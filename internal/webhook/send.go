package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/wait"
)

const (
	tracerName = "github.com/postern/postern/internal/webhook"

	maxAnswerBytes = 64 << 10 // read so that the connection can be used again
	maxRetryAfter  = time.Hour
	// maxHeldWait is the longest Retry-After that is waited out with the transaction open.
	maxHeldWait = 2 * time.Second
)

// send makes one attempt. Its error tells the consumer whether to wait, try again or park.
func (e *endpoint) send(ctx context.Context, m *message) error {
	body, err := m.Event.JSON(ctx)
	if err != nil {
		return err
	}
	if err := e.awaitTurn(ctx); err != nil {
		return consumer.Transient(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return consumer.Transient(errors.New("the endpoint's URL is not valid"))
	}
	req.Header.Set("User-Agent", "postern")
	event := httpsig.Event{Key: m.Key, Meta: envelope.Meta{
		ID: m.ID, Source: m.Producer, Type: m.Type, Version: m.Version, Time: m.Time, Fingerprint: m.Fingerprint,
	}}
	if err := httpsig.Sign(req, body, event, e.config.Key(), time.Now()); err != nil {
		return err
	}
	span := e.continueTrace(req, m)
	defer span.End()
	if err = e.post(req); err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}

// continueTrace makes the request a part of its own event's trace, whichever others share its batch.
func (e *endpoint) continueTrace(req *http.Request, m *message) trace.Span {
	var format propagation.TraceContext
	carrier := propagation.MapCarrier{}
	for _, name := range format.Fields() {
		carrier[name] = m.Header(name)
	}
	parent := format.Extract(trace.ContextWithSpanContext(req.Context(), trace.SpanContext{}), carrier)
	if !trace.SpanContextFromContext(parent).IsValid() {
		return trace.SpanFromContext(parent) // does nothing
	}
	ctx, span := otel.Tracer(tracerName).Start(parent, "POST "+e.name, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("messaging.message.id", m.ID)))
	format.Inject(ctx, propagation.HeaderCarrier(req.Header))
	return span
}

// awaitTurn honours the endpoint's last Retry-After, for every key.
func (e *endpoint) awaitTurn(ctx context.Context) error {
	at := e.resumeAt.Load()
	if at == nil || time.Until(*at) <= 0 {
		return nil
	}
	if time.Until(*at) > maxHeldWait {
		return fmt.Errorf("the endpoint asked for a pause until %s", at.UTC().Format(time.RFC3339))
	}
	return wait.For(ctx, time.Until(*at))
}

func (e *endpoint) post(req *http.Request) error {
	resp, err := e.client.Do(req)
	if err != nil {
		return consumer.Transient(fmt.Errorf("reach the endpoint: %w", errors.Unwrap(err))) // without its URL, which may hold a secret
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes)) // the status alone decides
	status := resp.StatusCode
	if status/100 == 2 {
		return nil
	}
	err = fmt.Errorf("the endpoint answered %d %.300q", status, bytes.TrimSpace(answer))
	if status/100 == 4 && status != http.StatusNotFound && !isOutage(status) {
		return consumer.Permanent(err)
	}
	if pause := retryAfter(resp.Header.Get("Retry-After"), time.Now()); pause > 0 {
		e.resumeAt.Store(new(time.Now().Add(pause)))
		return consumer.Transient(err)
	}
	if isOutage(status) {
		return consumer.Transient(err)
	}
	return err // the event or the endpoint may be at fault, so it gets a number of tries
}

// isOutage reports whether a status is about the endpoint, or the sender's key, and not about the event.
func isOutage(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired, http.StatusRequestTimeout,
		http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return status/100 == 3 || status > http.StatusInternalServerError
}

// retryAfter reads seconds or a date, and gives zero for anything else.
func retryAfter(text string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(0, min(at.Sub(now), maxRetryAfter))
	}
	return 0
}
