package consumer

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/parked"
)

// retrier carries out the retries and discards that operators have marked.
type retrier struct {
	checker
	pacer *pacer
	alone *event // the last event that ran alone, which remembers its failures
}

// drain works until nothing is marked or ctx is done.
func (r *retrier) drain(ctx context.Context) error {
	for {
		var due bool
		err := r.outlast(ctx, func(ctx context.Context) (err error) {
			due, err = r.parked.AnyDue(ctx, r.pool)
			return err
		})
		if err != nil || !due {
			return err
		}
		if _, err := r.pacer.commit(ctx, r.attempt); err != nil {
			return err
		}
		r.alone = nil
	}
}

func (r *retrier) attempt(ctx context.Context, tx pgx.Tx, opening *pgx.Batch, limit int) ([]*event, error) {
	if err := tx.SendBatch(ctx, opening).Close(); err != nil {
		return nil, err
	}
	if err := r.parked.Exclude(ctx, tx); err != nil {
		return nil, err
	}
	rows, err := r.parked.Due(ctx, tx, limit)
	if err != nil {
		return nil, err
	}
	events := make([]*event, len(rows))
	for i := range rows {
		if events[i], err = r.revive(ctx, &rows[i]); err != nil {
			return nil, err
		}
	}
	if len(events) == 1 {
		r.alone = events[0]
	}
	// Due has left out what an unmarked event holds back.
	return events, r.apply(ctx, tx, &pgx.Batch{}, events, new(false))
}

// revive runs a parked event through the checks again, since trust and contracts may have changed.
func (r *retrier) revive(ctx context.Context, row *parked.Event) (*event, error) {
	e := &event{received: recordOf(row), row: row}
	wasVerified := !isPowerless(row.Code)
	var err error
	switch {
	case e.isDiscard():
		e.Meta, e.verified = storedMeta(row, e), wasVerified && row.Code != parked.CodeDistrust
		return e, nil
	case e.fromKafka():
		err = r.refresh(ctx, []*event{e})
	default: // a callback, whose signature was good when it came
		e.Meta, e.raw, e.verified = storedMeta(row, e), Raw{Record: e.received}, true
		err = r.checkEvent(ctx, e, nil, nil, time.Now())
	}
	switch {
	case err != nil:
		return nil, err
	case wasVerified && !e.verified && e.refusal != nil: // it is no sample, to be trimmed: its offset has passed
		e.refusal = &refusal{code: parked.CodeDistrust, reason: e.refusal.code + ": " + e.refusal.reason, holds: row.Holds}
	case e.refusal == nil && e.handler == nil:
		e.refusal = &refusal{code: parked.CodeNoHandler, reason: "the consumer has no handler for its type and version", holds: row.Holds}
	case e.refusal == nil && r.alone != nil && r.alone.row.Seq == row.Seq:
		e.tries, e.refusal = r.alone.tries, r.alone.refusal
	}
	return e, nil
}

// storedMeta describes an event that was verified when it was parked.
func storedMeta(row *parked.Event, e *event) Meta {
	claimed := envelope.Meta{Time: row.ParkedAt}
	meta := Meta{Producer: row.Producer, ID: row.ID, Type: row.Type, Version: int(row.Version), Key: string(row.Key), Topic: row.Topic}
	if !e.isDiscard() { // whatever else comes under a discarded id is dropped too
		meta.Headers = e.received.Headers
		for _, header := range meta.Headers {
			_ = claimed.Set(header.Key, header.Value) // callbackEvent wrote them
		}
	}
	meta.Time, meta.Fingerprint = claimed.Time, claimed.Fingerprint
	return meta
}
