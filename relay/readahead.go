package relay

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/wait"
)

// Sizes in bytes of WAL. A count of messages would bound nothing, as a call returns whole transactions.
const (
	leastBacklog = 8 << 20 // below this, streaming catches up as soon
	caughtUp     = 1 << 20
	largestChunk = 128 << 20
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

// nearEnd is true where what is left is not worth a call, which first decodes again from the restart point.
// Under steady writes, what arrives during that would otherwise keep the relay from ever streaming again.
func (v survey) nearEnd(from pgoutput.LSN, least uint64) bool {
	return v.limit.Since(from) < max(least, from.Since(v.restart)/8)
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
// socket by itself. Those calls confirm what they return, so they read temporary copies of the slot.
// A call sends nothing until it has decoded its whole chunk, so two take turns.
func (s *session) readAhead(ctx context.Context) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	group, reading := errgroup.WithContext(reading)
	first, err := s.copySlot(reading)
	if err != nil {
		return err
	}
	from, _ := s.queue.positions()
	s.log.Info("far behind: reading ahead through SQL", "from", from)
	s.readAheads.Inc()

	// Nothing else confirms the real slot meanwhile.
	var advancing sync.WaitGroup
	defer advancing.Wait()
	advancing.Go(func() {
		for wait.For(reading, advanceInterval) == nil {
			if err := s.advanceSlot(ctx); err != nil && ctx.Err() == nil {
				s.log.Warn("cannot advance the slot yet", "cause", err)
			}
		}
	})
	chunks := newChunker(from)
	group.Go(func() error { return first.read(reading, chunks) })
	group.Go(func() error {
		second, err := s.copySlot(reading)
		if err != nil {
			s.log.Debug("reading ahead with one copy of the slot", "cause", err)
			return nil
		}
		return second.read(reading, chunks)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	s.log.Info("caught up: streaming again", "from", chunks.planned)
	return nil
}

// slotCopy is a temporary copy of the slot, and the connection that it lasts as long as.
type slotCopy struct {
	*session
	conn *bulkConn
	name string
}

func (s *session) copySlot(ctx context.Context) (*slotCopy, error) {
	conn, err := s.openBulk(ctx, callSilence, nil)
	if err != nil {
		return nil, err
	}
	c := &slotCopy{session: s, conn: conn, name: fmt.Sprintf("postern_ahead_%d", conn.PID())}
	_ = c.exec("SET temp_file_limit = '4GB'") // where the role may: results spill to the server's disk
	if err := c.exec("SELECT pg_copy_logical_replication_slot($1, $2, true)", &s.config.Slot, &c.name); err != nil {
		conn.close()
		return nil, err
	}
	return c, nil
}

func (c *slotCopy) exec(sql string, params ...*string) error {
	return c.conn.query(sql, params, pgtype.TextFormatCode, func(*pgconn.ResultReader) error { return nil })
}

// moveTo has the copy's next call begin with the first commit at or after from.
func (c *slotCopy) moveTo(ctx context.Context, from pgoutput.LSN) (survey, error) {
	if err := c.exec(advanceSQL, &c.name, new(from.String())); err != nil {
		return survey{}, err
	}
	v, err := c.survey(ctx, c.name)
	if err == nil && v.confirmed < from {
		err = fmt.Errorf("the slot's copy stands at %s, before %s", v.confirmed, from)
	}
	return v, err
}

func (c *slotCopy) read(ctx context.Context, chunks *chunker) error {
	defer c.conn.close()
	// Begin messages say nothing that the relay needs, and are a third of a backlog of one-row transactions.
	sql, params := "SELECT data FROM pg_logical_slot_get_binary_changes($1, $2, NULL", []*string{&c.name, nil}
	for _, option := range c.pluginOptions() {
		sql += fmt.Sprintf(", '%s', $%d", option[0], len(params)+1)
		params = append(params, &option[1])
	}
	sql += fmt.Sprintf(") WHERE get_byte(data, 0) <> %d", pgoutput.KindBegin)
	for {
		next, err := chunks.next(ctx, c)
		if next == nil {
			return err
		}
		params[1] = new(next.upTo.String())
		err = c.conn.query(sql, params, pgtype.BinaryFormatCode, func(row *pgconn.ResultReader) error {
			if err := next.awaitTurn(ctx); err != nil {
				return err
			}
			return c.feed(row.Values()[0])
		})
		if err == nil {
			err = next.awaitTurn(ctx)
		}
		if err == nil {
			err = c.reach(next.upTo, time.Time{})
		}
		if err != nil {
			return err
		}
		close(next.done)
	}
}
