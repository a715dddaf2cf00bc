package relay

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/pgoutput"
)

// read feeds the queue from the slot. It streams, which has the least latency, and reads ahead
// through SQL while far behind, which has the most throughput. Both give the same messages.
func (s *session) read(ctx context.Context) error {
	var notBefore time.Time
	for first := true; s.stopping.Err() == nil; first = false {
		err := s.stream(ctx, first, notBefore)
		if errors.Is(err, errBehind) {
			err = s.readAhead(ctx)
			if canStream(ctx, err) {
				s.log.Info("cannot read ahead, so catching up by streaming", "cause", err)
				notBefore, err = time.Now().Add(time.Minute), nil
			}
		}
		if hasCode(err, codeUndefinedObject) {
			return s.explainUndefined(ctx, err)
		}
		if err != nil {
			return err
		}
	}
	return errStopping
}

// canStream is true for a failure of reading ahead. Streaming is always right, and meets the failure itself if it is real.
func canStream(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, errStopping)
}

// explainUndefined tells a missing publication from a missing slot, which the next session will find.
func (s *session) explainUndefined(ctx context.Context, cause error) error {
	var exists bool
	err := s.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)", s.config.Slot).Scan(&exists)
	if err == nil && exists {
		return unreadableError{cause}
	}
	return cause
}

// feed queues one message of the slot. It returns errStopping only between transactions.
func (s *session) feed(message []byte) error {
	switch message[0] {
	case pgoutput.KindInsert, pgoutput.KindRelation, pgoutput.KindUpdate, pgoutput.KindMessage:
		return s.queue.push(message)
	case pgoutput.KindCommit:
		end, at, err := pgoutput.ParseCommit(message)
		if err != nil {
			return err
		}
		return s.reach(end, at)
	}
	return nil
}

func (s *session) reach(position pgoutput.LSN, committed time.Time) error {
	s.queue.reach(position, committed)
	if s.stopping.Err() != nil {
		return errStopping
	}
	return nil
}

// pluginOptions are pgoutput's, as names and values. Streaming of open transactions stays off, since it
// sends rows that are later rolled back (Atomic).
func (s *session) pluginOptions() [][2]string {
	options := [][2]string{{"proto_version", "1"}, {"publication_names", pgx.Identifier{s.config.Publication}.Sanitize()}}
	if s.config.Messages {
		options = append(options, [2]string{"messages", "true"})
	}
	return options
}
