package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/wait"
)

const (
	watchInterval = 500 * time.Millisecond
	// countInterval is longer because counting parked rows reads them all.
	countInterval = 5 * time.Second
	pruneInterval = time.Minute
)

// watch picks up what operators ask for, and keeps the gauges and `postern status` current.
func (s *session) watch(ctx context.Context) error {
	var reported, revision string
	var counted time.Time
	var moved movement
	step := func(ctx context.Context) error {
		orders, err := s.term.Orders(ctx, s.pool)
		if err != nil {
			return err
		}
		if orders.Backfill { // it starts once the recorded position has passed it, which on an idle database is slow to move
			if err := s.record(ctx); err != nil {
				return err
			}
			signal(s.asked)
		}
		due, err := s.owner.AnyDue(ctx, s.pool)
		if err != nil {
			return err
		}
		if now := s.config.Mapping.Revision(); due || now != revision {
			revision = now
			signal(s.due)
		}
		if err := s.watchSlot(ctx, &moved); err != nil {
			return err
		}
		if reason := s.waits.describe(); reason != reported {
			reported = reason
			if err := s.term.SetWaiting(ctx, s.pool, reason); err != nil {
				return err
			}
		}
		if time.Since(counted) < countInterval {
			return nil
		}
		counted = time.Now()
		tallies, err := parked.Count(ctx, s.pool, s.owner)
		if err == nil {
			s.observeParked(tallies)
		}
		return err
	}
	return wait.Every(ctx, watchInterval, func() error { return bounded(ctx, step) })
}

// movement is when the stream was last seen not to be stuck.
type movement struct {
	position pgoutput.LSN
	at       time.Time
}

func (s *session) watchSlot(ctx context.Context, moved *movement) error {
	slot, err := ledger.ReadSlot(ctx, s.pool, s.config.Slot)
	if err != nil {
		return err
	}
	_, delivered := s.queue.positions()
	s.observeSlot(slot, delivered)
	// Any commit waits for the standbys a moment; only a slot that stays put is held up by one.
	if slot.WaitEvent != "WaitForStandbyConfirmation" || delivered != moved.position {
		*moved = movement{delivered, time.Now()}
		s.waits.clear(onStandby)
	} else if time.Since(moved.at) > slowAfter {
		s.waits.set(onStandby, errors.New("a standby in synchronized_standby_slots is not receiving WAL; start it, or take it off that list"))
	}
	return nil
}

// prune deletes delivered rows once they are old, and repeats the checks that no catalog row would show to have lapsed.
func (s *session) prune(ctx context.Context) error {
	table, warned := s.own(), false
	return wait.Every(ctx, max(min(s.config.Retention/2, pruneInterval), recordInterval), func() error {
		if err := bounded(ctx, s.checkPublication); err != nil || table == "" {
			return err
		}
		if err := bounded(ctx, func(ctx context.Context) error { return s.term.TakeMark(ctx, s.pool, table) }); err != nil {
			return err
		}
		deleted, behind, err := ledger.Prune(ctx, s.pool, s.config.Slot, table, s.config.Retention)
		s.pruned.Add(float64(deleted))
		if err != nil && ctx.Err() == nil {
			s.log.Warn("cannot prune the outbox now", "cause", err)
		}
		behind = slices.DeleteFunc(behind, func(slot string) bool { return slot == s.config.Slot })
		if len(behind) > 0 && !warned {
			s.log.Warn("pruning waits for other relays of this table; delete the row in postern.relays of one that is retired", "slots", behind)
		}
		warned = len(behind) > 0
		return nil
	})
}
