package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/postern/postern/internal/pgoutput"
)

// Sizes in bytes of WAL. A count of messages would bound nothing, as a call returns whole transactions.
const (
	leastBacklog = 8 << 20 // below this, streaming catches up as soon
	caughtUp     = 1 << 20
	firstChunk   = 4 << 20 // small, so that sending starts early
	largestChunk = 64 << 20
	// mostReread bounds what each call decodes again, from the start of the oldest open transaction.
	mostReread = 512 << 20

	callSilence     = 5 * time.Minute
	advanceInterval = 10 * time.Second
)

// survey is where a slot stands.
type survey struct {
	restart, confirmed pgoutput.LSN
	limit              pgoutput.LSN // how far reading ahead may go
}

func (v survey) worthReading(from pgoutput.LSN) bool {
	return v.limit.Since(from) > max(leastBacklog, from.Since(v.restart)/2) && from.Since(v.restart) < mostReread/2
}

func (s *session) survey(ctx context.Context, slot string) (v survey, err error) {
	// A copy is no failover slot, so Postgres would let it send what a promotion erases. The limit
	// stays behind the standbys instead, with a margin for the one record that a call reads past it.
	err = bounded(ctx, func(ctx context.Context) error {
		return s.pool.QueryRow(ctx, `
			SELECT restart_lsn, confirmed_flush_lsn, least(pg_current_wal_flush_lsn(), (
				SELECT min(coalesce(standby.restart_lsn - 1048576, '0/1'))
				FROM string_to_table(current_setting('synchronized_standby_slots', true), ',') AS listed
					LEFT JOIN pg_replication_slots standby ON standby.slot_name = lower(btrim(listed, ' "'))))
			FROM pg_replication_slots WHERE slot_name = $1`, slot).Scan(&v.restart, &v.confirmed, &v.limit)
	})
	return v, err
}

// readAhead catches up through SQL, which sends messages in bulk where a WAL sender writes each to the
// socket by itself. Those calls confirm what they return, so they read a temporary copy of the slot.
func (s *session) readAhead(ctx context.Context) error {
	conn, err := s.openBulk(ctx, callSilence, map[string]string{"work_mem": "64MB"})
	if err != nil {
		return err
	}
	defer conn.close()
	exec := func(sql string, params ...*string) error {
		return conn.query(sql, params, pgtype.TextFormatCode, func(*pgconn.ResultReader) error { return nil })
	}
	_ = exec("SET temp_file_limit = '4GB'") // where the role may: results spill to the server's disk
	slot := fmt.Sprintf("postern_ahead_%d", conn.PID())
	if err := exec("SELECT pg_copy_logical_replication_slot($1, $2, true)", &s.config.Slot, &slot); err != nil {
		return err
	}
	from, _ := s.queue.positions()
	if err := exec(advanceSQL, &slot, new(from.String())); err != nil {
		return err
	}
	s.log.Info("far behind: reading ahead through SQL", "from", from)
	s.readAheads.Inc()

	// Nothing else confirms the real slot meanwhile.
	var advancing sync.WaitGroup
	defer advancing.Wait()
	until, stop := context.WithCancel(ctx)
	defer stop()
	advancing.Go(func() {
		for pause(until, advanceInterval) == nil {
			if err := s.advanceSlot(ctx); err != nil && ctx.Err() == nil {
				s.log.Warn("cannot advance the slot yet", "cause", err)
			}
		}
	})
	return s.readChunks(ctx, conn, slot, from)
}

func (s *session) readChunks(ctx context.Context, conn *bulkConn, slot string, from pgoutput.LSN) error {
	// Begin messages say nothing that the relay needs, and are a third of a backlog of one-row transactions.
	sql, params := "SELECT data FROM pg_logical_slot_get_binary_changes($1, $2, NULL", []*string{&slot, nil}
	for _, option := range s.pluginOptions() {
		sql += fmt.Sprintf(", '%s', $%d", option[0], len(params)+1)
		params = append(params, &option[1])
	}
	sql += fmt.Sprintf(") WHERE get_byte(data, 0) <> %d", pgoutput.KindBegin)

	for size := uint64(firstChunk); ; size = min(2*size, largestChunk) {
		v, err := s.survey(ctx, slot)
		if err != nil {
			return err
		}
		if size == firstChunk && v.confirmed != from {
			return fmt.Errorf("the slot's copy stands at %s, not %s", v.confirmed, from)
		}
		if err := s.reach(v.confirmed, time.Time{}); err != nil {
			return err
		}
		reread := v.confirmed.Since(v.restart)
		switch {
		case v.limit.Since(v.confirmed) < caughtUp:
			s.log.Info("caught up: streaming again", "from", v.confirmed)
			return nil
		case reread > mostReread:
			return errors.New("a long transaction makes every call decode too much again")
		}
		// Chunks that grow with what is decoded again keep the whole linear in the backlog.
		upTo := v.confirmed + pgoutput.LSN(max(size, reread))
		if v.limit.Since(upTo) < leastBacklog {
			upTo = v.limit
		}
		params[1] = new(upTo.String())
		err = conn.query(sql, params, pgtype.BinaryFormatCode, func(row *pgconn.ResultReader) error { return s.feed(row.Values()[0]) })
		if err != nil {
			return err
		}
	}
}
