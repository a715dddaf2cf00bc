package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/wait"
)

const (
	recordInterval = 200 * time.Millisecond
	// Recording writes WAL, which is itself progress to record. So with no events it waits for this much, or this long.
	idleBytes    = 256 << 10
	idleInterval = 5 * time.Second
)

// position is the recorded one.
func (s *session) position() pgoutput.LSN { return pgoutput.LSN(s.recorded.Load()) }

func (s *session) keepRecord(ctx context.Context) error {
	last := time.Now()
	return wait.Every(ctx, recordInterval, func() error {
		_, delivered := s.queue.positions()
		if s.unrecorded.Load() == 0 && delivered.Since(s.position()) < idleBytes && time.Since(last) < idleInterval {
			return nil
		}
		last = time.Now()
		return bounded(ctx, s.record)
	})
}

// record writes the delivered position to the ledger, and only then lets it be confirmed (No loss).
func (s *session) record(ctx context.Context) error {
	s.recording.Lock()
	defer s.recording.Unlock()
	sent := s.unrecorded.Swap(0)
	_, delivered := s.queue.positions()
	// A table outside its publication looks idle. Asking after the position is read, and before it is
	// recorded, means that progress never passes a row that was left out.
	membership, err := ledger.ReadMembership(ctx, s.pool, s.version, s.config.Publication, s.row.Tables)
	if err != nil {
		return err
	}
	if change := membershipChange(s.row.Membership, membership); change != "" {
		return fmt.Errorf("%w: %s", errRestart, change)
	}
	if err := s.term.Record(ctx, s.pool, delivered, sent); err != nil {
		return fmt.Errorf("record progress: %w", err)
	}
	s.recorded.Store(uint64(delivered))
	signal(s.confirm)
	return nil
}

const advanceSQL = `SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots
	WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn`

// advanceSlot confirms the recorded position while no stream is open, once the last one's backend has gone.
func (s *session) advanceSlot(ctx context.Context) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		_, err := s.pool.Exec(ctx, advanceSQL, s.config.Slot, s.position())
		if err != nil && !hasCode(err, codeObjectInUse) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(newBackOff()), backoff.WithMaxElapsedTime(slowAfter))
	return err
}
