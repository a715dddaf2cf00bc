package relay

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/parked"
)

// noteRevision has rows retried that failed under contracts which were being replaced just then.
func (s *sender) noteRevision(revision string) {
	if revision != s.revised {
		s.revised = ""
		signal(s.due)
	}
}

// retry takes one batch of marked rows, in turn with the stream's.
func (s *sender) retry(ctx context.Context) error {
	if revision := s.config.Mapping.Revision(); revision != s.revised {
		if _, err := s.owner.RetryRevised(ctx, s.pool, revision); err != nil {
			return err
		}
		s.revised = revision
	}
	due, err := s.owner.AnyDue(ctx, s.pool)
	if !due || err != nil {
		return err
	}
	if s.retried == nil {
		s.retried = &batch{}
		s.topics.refreshAll(ctx) // a raised size limit is a usual reason to retry
	}
	if err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return s.retryDue(ctx, tx) }); err != nil {
		return err
	}
	if due, err = s.owner.AnyDue(ctx, s.pool); due || err != nil {
		signal(s.due)
		return err
	}
	s.retried = nil
	return s.parkedKeys.load(ctx, s.session)
}

func (s *sender) retryDue(ctx context.Context, tx pgx.Tx) error {
	events, err := s.owner.Due(ctx, tx, blockMessages)
	if err != nil {
		return err
	}
	b := s.retried
	b.reset(s.config.Mapping.Revision())
	var tried []*parked.Event
	for i := range events {
		event := &events[i]
		if event.State == parked.Discard {
			event.State = parked.Discarded
			continue
		}
		it, err := s.encoder.restore(b, *event)
		if err == nil {
			err = s.encoder.encode(ctx, b, it, event.Correction)
		}
		if err != nil {
			return err
		}
		tried = append(tried, event)
	}
	s.encoder.sign(b)
	if err := s.send(ctx, b.items); err != nil {
		return err
	}
	unsent := 0
	for i, event := range tried {
		switch it := &b.items[i]; {
		case it.failure != nil || it.waiting:
			it.outcome(event, b.revision)
			unsent++
		case event.Correction != nil:
			event.State = parked.Corrected
		default:
			event.State = parked.Gone
		}
	}
	if err := s.owner.Settle(ctx, tx, events); err != nil {
		return err
	}
	s.log.Info("retried parked rows", "sent", len(tried)-unsent, "parkedAgain", unsent, "discarded", len(events)-len(tried))
	s.noteRevision(b.revision)
	return s.term.Fence(ctx, tx)
}
