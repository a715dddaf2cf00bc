package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/trust"
)

// checker runs the checks that need no database, in order: producer, signature, freshness,
// permission, schema (Authentic). What fails one gets a refusal; an error is an outage.
type checker struct {
	*Consumer
	registry *subjects.Client
}

// refresh checks the events that have not been checked under the trust that is now in force.
func (c checker) refresh(ctx context.Context, events []*event) error {
	now := time.Now()
	for _, e := range events {
		for !e.trustAt.current() {
			state := c.config.Trust.state()
			if err := c.checkRecord(ctx, e, state, now); err != nil {
				return err
			}
			e.trustAt = state
		}
	}
	return nil
}

func newEvents(records []*kgo.Record) []*event {
	block, events := make([]event, len(records)), make([]*event, len(records))
	for i, r := range records {
		block[i].received, events[i] = r, &block[i]
	}
	return events
}

func (c checker) checkRecord(ctx context.Context, e *event, state *trustState, now time.Time) error {
	r := e.received
	if r.Attrs.IsControl() {
		return nil
	}
	var subscription Subscription
	if route := c.routes.topics[r.Topic]; route != nil {
		subscription = route.Subscription
	}
	verdict, distrust := c.config.Trust.store.VerifyRecord(ctx, r, subscription.Producer, now)
	var claimed envelope.Meta
	var malformed error
	for _, header := range verdict.Headers {
		malformed = cmp.Or(malformed, claimed.Set(header.Key, header.Value))
	}
	*e = event{raw: Raw{Record: r, registry: c.registry}, received: r, sidePass: e.sidePass, row: e.row, Meta: Meta{
		Producer: verdict.Producer, ID: claimed.ID, Type: claimed.Type, Version: claimed.Version, Key: string(r.Key),
		Time: claimed.Time, Fingerprint: claimed.Fingerprint, Headers: verdict.Headers,
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
	}}
	if distrust != nil && !distrust.Reason.Authentic() {
		e.refusal = refusalOf(distrust)
		return nil
	}
	if e.raw.signed = verdict.KeyID != ""; e.raw.signed {
		e.raw.Record = covered(r, verdict.Headers)
	}
	e.verified, e.grant = true, state.grants[verdict.Signer]
	if err := c.complete(ctx, e, &subscription, now); isTransient(err) {
		return err
	} else if err != nil {
		malformed = cmp.Or(malformed, err)
	}
	return c.checkEvent(ctx, e, distrust, malformed, now)
}

// covered returns r without the headers that follow its signature, which anyone may have added.
func covered(r *kgo.Record, headers []kgo.RecordHeader) *kgo.Record {
	if len(r.Headers) == len(headers)+1 {
		return r
	}
	clean := *r
	clean.Headers = r.Headers[:len(headers)+1]
	return &clean
}

// complete fills in what the headers of another team's record leave out.
func (c checker) complete(ctx context.Context, e *event, s *Subscription, now time.Time) (err error) {
	r := e.raw.Record
	if e.Time.IsZero() {
		if e.Time = r.Timestamp; e.Time.Unix() <= 0 || e.Time.After(now) {
			e.Time = now
		}
	}
	if e.Fingerprint == "" {
		e.Fingerprint = string(envelope.AppendFingerprint(nil, "", 0, r.Key, r.Value))
	}
	switch {
	case e.Type != "":
	case r.Value == nil:
		e.Type = envelope.TombstoneType
	case s.Type != "":
		e.Type = s.Type
	case c.registry != nil:
		if e.Type, e.Version, err = c.typeOfSchema(ctx, e); err != nil {
			return err
		}
	}
	if s.ID != nil {
		e.ID, err = findID(ctx, s, e.raw)
	} else if e.ID == "" {
		e.ID = e.Header(envelope.ID)
	}
	if e.ID == "" && r.Value == nil && !isTransient(err) { // a tombstone has nowhere to put one
		e.ID, err = fmt.Sprintf("%s/%d/%d", r.Topic, r.Partition, r.Offset), nil
	}
	return err
}

func (c checker) typeOfSchema(ctx context.Context, e *event) (string, int, error) {
	writer, _, err := e.raw.open(ctx)
	if err != nil {
		if isPermanent(err) && c.routes.find(e.Topic, "", 0) != nil {
			err = nil // another format, for the raw handler
		}
		return "", e.Version, err
	}
	if h := cmp.Or(c.routes.named(writer.FullName(), e.Version), c.routes.named(writer.Name, e.Version)); h != nil {
		return h.contract.Type, h.contract.Version, nil
	}
	return writer.Label(), e.Version, nil
}

func findID(ctx context.Context, s *Subscription, record Raw) (id string, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("the subscription's ID panicked: %v", recovered)
		}
	}()
	if id, err = s.ID(ctx, record); err != nil {
		return "", fmt.Errorf("find its id: %w", err)
	}
	return id, nil
}

// checkEvent runs the checks after the signature's, which are the same for every transport.
func (c *Consumer) checkEvent(ctx context.Context, e *event, early *trust.Refusal, malformed error, now time.Time) error {
	h := c.routes.find(e.Topic, e.Type, e.Version)
	// A topic carries types that are meant for others. A callback is meant for this consumer, so its
	// sender hears of a missing permission even where there is no handler.
	if h == nil && (e.fromKafka() && e.Type != "" || e.Type == envelope.TombstoneType) {
		return nil
	}
	if h != nil && h.contract != nil {
		e.Type, e.Version = h.contract.Type, h.contract.Version
	}
	unusable := e.validate()
	if unusable != nil {
		e.ID = "" // so it claims nothing
	}
	forbidden := c.config.Trust.store.Permit(e.Producer, e.Type)
	switch {
	case early != nil:
		e.refusal = refusalOf(early)
	case e.Time.After(now.Add(max(c.config.ClockTolerance, trust.RecordTolerance))):
		e.refusal = &refusal{code: string(trust.Future), reason: fmt.Sprintf("its time is %s, but it is %s: check both clocks",
			e.Time.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))}
	case forbidden != nil && (e.Type != "" || malformed == nil):
		e.verified, e.refusal = false, refusalOf(forbidden)
	case h == nil && e.Type != "":
	case malformed != nil || unusable != nil:
		e.refusal = &refusal{code: parked.CodeMalformed, reason: cmp.Or(malformed, unusable).Error(), holds: true}
	case h == nil:
		e.refusal = &refusal{code: parked.CodeMalformed, reason: "it names no type", holds: true}
	default:
		e.handler = h
		if err := h.decode(ctx, e); isTransient(err) {
			return err
		} else if err != nil {
			e.refusal = &refusal{code: parked.CodeSchema, reason: err.Error(), holds: true}
		}
	}
	return nil
}

// validate checks what the inbox must be able to store.
func (e *event) validate() error {
	switch {
	case e.ID == "":
		return errors.New("it has no event id; for another team's topic, set Subscription.ID")
	case len(e.ID) > envelope.MaxIDBytes || !utf8.ValidString(e.ID) || strings.ContainsRune(e.ID, 0):
		return fmt.Errorf("its id must be at most %d bytes of UTF-8 text with no NUL", envelope.MaxIDBytes)
	case e.Version < 0 || e.Version > math.MaxInt32:
		return fmt.Errorf("its version %d is out of range", e.Version)
	}
	return nil
}

func refusalOf(r *trust.Refusal) *refusal { return &refusal{code: string(r.Reason), reason: r.Detail} }
