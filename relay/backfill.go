package relay

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/preflight"
)

const (
	backfillPage = 20_000
	// fromTable stands for a table's OID in rows that were read from it, whose layout is today's and not the log's.
	fromTable = 0
)

// serveBackfills sends the ranges that operators ask for, beside the stream.
func (s *session) serveBackfills(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.asked:
		}
		if err := s.sendOwed(ctx, false); err != nil && !errors.Is(err, errStopping) {
			return err
		}
	}
}

// sendOwed queues the backfills that go before streaming, or else those that streaming has passed.
func (s *session) sendOwed(ctx context.Context, beforeStreaming bool) error {
	open, err := ledger.OpenBackfills(ctx, s.pool, s.config.Slot)
	if err != nil {
		return err
	}
	for _, b := range open {
		if s.queued[b.ID] || (b.NotBefore == 0) != beforeStreaming || b.NotBefore > s.position() {
			continue
		}
		s.waits.clear(onPostgres)
		s.log.Info("sending rows from the table", "reason", b.Reason)
		if err := s.queueBackfill(ctx, b); err != nil {
			return fmt.Errorf("backfill: %w", err)
		}
	}
	return nil
}

func (s *session) queueBackfill(ctx context.Context, b ledger.Backfill) error {
	s.queued[b.ID] = true
	// With stale statistics, the planner would sort all the remaining rows for every page.
	conn, err := s.openBulk(ctx, callSilence, map[string]string{"enable_sort": "off"})
	if err != nil {
		return err
	}
	defer conn.close()
	if s.own() == "" {
		for _, table := range s.tables {
			if _, err := s.queueRows(conn, table, &b, "", nil); err != nil {
				return err
			}
		}
		return s.queue.note(advance{b, true})
	}
	instant := func(t *time.Time) *string {
		if t == nil {
			return nil
		}
		return new(t.Format(time.RFC3339Nano))
	}
	for finished := false; !finished; {
		n, err := s.queueRows(conn, s.tables[0], &b, `
			WHERE seq > $1 AND seq <= $2 AND (created_at >= $3) IS NOT FALSE AND (created_at < $4) IS NOT FALSE
				AND (aggregateid = $5) IS NOT FALSE AND (type = $6) IS NOT FALSE AND pg_visible_in_snapshot(xid, $7) IS NOT TRUE
			ORDER BY seq LIMIT `+strconv.Itoa(backfillPage), []*string{
			new(strconv.FormatInt(b.AfterSeq, 10)), new(strconv.FormatInt(b.LastSeq, 10)),
			instant(b.Since), instant(b.Until), b.Key, b.Type, b.Delivered,
		})
		if err != nil {
			return err
		}
		finished = n < backfillPage
		if err := s.queue.note(advance{b, finished}); err != nil {
			return err
		}
		if s.stopping.Err() != nil {
			return errStopping
		}
	}
	return nil
}

// queueRows queues a table's rows as the messages that the slot would send, and moves b past them.
func (s *session) queueRows(conn *bulkConn, table preflight.Table, b *ledger.Backfill, where string, params []*string) (n int, err error) {
	var message []byte
	seq := -1
	err = conn.query("SELECT * FROM "+table.Name+where, params, pgtype.TextFormatCode, func(row *pgconn.ResultReader) (err error) {
		if n == 0 {
			layout := layoutFrom(table, row.FieldDescriptions())
			if table.Own {
				seq = layout.Index("seq")
			}
			if err := s.queue.push(pgoutput.AppendRelation(nil, layout)); err != nil {
				return err
			}
		}
		if seq >= 0 {
			if b.AfterSeq, err = strconv.ParseInt(string(row.Values()[seq]), 10, 64); err != nil {
				return err
			}
		}
		n++
		b.Sent++
		message = pgoutput.AppendInsert(message[:0], fromTable, row.Values())
		return s.queue.push(message)
	})
	return n, err
}

// layoutOf returns a table's columns as they are today.
func (s *session) layoutOf(ctx context.Context, table preflight.Table) (*pgoutput.Relation, error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	// Describing a statement needs no privilege on the table.
	description, err := conn.Conn().PgConn().Prepare(ctx, "", "SELECT * FROM "+table.Name, nil)
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", table.Name, err)
	}
	return layoutFrom(table, description.Fields), nil
}

func layoutFrom(table preflight.Table, fields []pgconn.FieldDescription) *pgoutput.Relation {
	layout := &pgoutput.Relation{OID: fromTable, Schema: table.Schema, Name: table.Relation}
	for _, field := range fields {
		layout.Columns = append(layout.Columns, pgoutput.Column{Name: field.Name, Type: field.DataTypeOID, Modifier: field.TypeModifier})
	}
	return layout
}
