package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pgoutput"
)

// Mark is a snapshot and a WAL position read just after it. Every row that the snapshot sees committed
// before that position. No id or time can say so much, since neither follows commit order.
type Mark struct {
	Position pgoutput.LSN
	Snapshot string
	LastSeq  int64
}

const pruneStep = 5000

// Now returns a mark of this moment.
func Now(ctx context.Context, db DB, table string) (m Mark, err error) {
	err = db.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn(), pg_current_snapshot()::text, coalesce(max(seq), 0) FROM "+table).
		Scan(&m.Position, &m.Snapshot, &m.LastSeq)
	return m, err
}

// owed is true while the relay r still has to deliver something before the position $2.
const owed = `(r.progress IS NULL OR r.progress < $2
	OR EXISTS (SELECT FROM postern.backfills b WHERE b.slot = r.slot AND finished_at IS NULL))`

// Behind returns the slots of the relays on a table that have not delivered all that the mark sees.
func (m Mark) Behind(ctx context.Context, db DB, table string) ([]string, error) {
	rows, _ := db.Query(ctx, "SELECT slot FROM postern.relays r WHERE $1 = ANY(tables) AND "+owed+" ORDER BY slot", table, m.Position)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// Delete removes the mark's rows, or only those of one key, in small steps. Each step does nothing
// unless every relay on the table has passed the mark and owes no backfill (No loss).
func (m Mark) Delete(ctx context.Context, pool *pgxpool.Pool, table string, key *string) (deleted int64, err error) {
	// A committed row whose transaction lies in the future was restored from another cluster.
	const selected = `seq > $3 AND seq <= $4 AND ($6::text IS NULL OR aggregateid = $6)
		AND (pg_visible_in_snapshot(xid, $5::text::pg_snapshot) OR xid >= (SELECT pg_snapshot_xmax(pg_current_snapshot())))`
	sql := fmt.Sprintf(`
		WITH gone AS (
			DELETE FROM %[1]s WHERE seq = ANY (ARRAY(SELECT seq FROM %[1]s WHERE %[2]s ORDER BY seq LIMIT %[3]d)) AND %[2]s
				AND NOT EXISTS (SELECT FROM postern.relays r WHERE $1 = ANY(tables) AND %[4]s)
			RETURNING seq)
		SELECT count(*), coalesce(max(seq), 0) FROM gone`, table, selected, pruneStep, owed)
	for after, n := int64(0), int64(pruneStep); n >= pruneStep; deleted += n {
		err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			// The first setting tells the table's trigger that this leaves no gap uncovered. The others keep a
			// step to the index, in order, however stale the statistics are.
			if _, err := tx.Exec(ctx, `SET LOCAL postern.delivered = on;
				SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off`); err != nil {
				return err
			}
			return tx.QueryRow(ctx, sql, table, m.Position, after, m.LastSeq, m.Snapshot, key).Scan(&n, &after)
		})
		if err != nil {
			return deleted, fmt.Errorf("delete delivered rows of %s: %w", table, err)
		}
	}
	return deleted, nil
}

// TakeMark stores a mark of this moment, and stamps those that progress has passed.
func (t Term) TakeMark(ctx context.Context, db DB, table string) error {
	m, err := Now(ctx, db, table)
	if err != nil {
		return err
	}
	_, err = db.Exec(ctx, `
		WITH relay AS (SELECT slot, progress FROM postern.relays WHERE slot = $1 AND term = $2),
		taken AS (
			INSERT INTO postern.marks (slot, position, snapshot, last_seq)
			SELECT slot, $3, $4::text::pg_snapshot, $5 FROM relay ON CONFLICT DO NOTHING)
		UPDATE postern.marks m SET passed_at = now() FROM relay
		WHERE m.slot = relay.slot AND passed_at IS NULL AND position <= progress`, t.Slot, t.Number, m.Position, m.Snapshot, m.LastSeq)
	return err
}

func newestMark(ctx context.Context, db DB, slot, where string, args ...any) (*Mark, error) {
	rows, _ := db.Query(ctx, `SELECT position, snapshot::text, last_seq FROM postern.marks JOIN postern.relays USING (slot)
		WHERE slot = $1 AND position <= progress AND `+where+" ORDER BY position DESC LIMIT 1", append([]any{slot}, args...)...)
	m, err := pgx.CollectOneRow(rows, pgx.RowToAddrOfStructByPos[Mark])
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return m, err
}

// Delivered returns the newest snapshot whose rows the slot has all delivered, or nil.
func Delivered(ctx context.Context, db DB, slot string) (*string, error) {
	m, err := newestMark(ctx, db, slot, "true")
	if m == nil {
		return nil, err
	}
	return &m.Snapshot, nil
}

// Removed reports whether someone else deleted outbox rows after the snapshot, or ever if it is nil.
func Removed(ctx context.Context, db DB, since *string) (removed bool, err error) {
	err = db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM postern.removals
		WHERE pg_visible_in_snapshot(xid, $1::text::pg_snapshot) IS NOT TRUE)`, since).Scan(&removed)
	return removed, err
}

// ForgetMarks drops a slot's marks, whose positions and transaction ids mean nothing in another history.
func ForgetMarks(ctx context.Context, db DB, slot string) error {
	_, err := db.Exec(ctx, "DELETE FROM postern.marks WHERE slot = $1", slot)
	return err
}

// Prune deletes the rows that were delivered at least retention ago, and what was kept on their
// account. It returns their number, and the other relays that hold pruning back.
func Prune(ctx context.Context, pool *pgxpool.Pool, slot, table string, retention time.Duration) (deleted int64, behind []string, err error) {
	m, err := newestMark(ctx, pool, slot, "passed_at <= now() - $2::interval", retention)
	if m == nil {
		return 0, nil, err
	}
	if behind, err = m.Behind(ctx, pool, table); err != nil || len(behind) > 0 {
		return 0, behind, err
	}
	if deleted, err = m.Delete(ctx, pool, table, nil); err != nil {
		return deleted, nil, err
	}
	_, err = pool.Exec(ctx, `
		WITH marks AS (DELETE FROM postern.marks WHERE slot = $1 AND position < $2),
		backfills AS (DELETE FROM postern.backfills WHERE slot = $1 AND finished_at < now() - greatest($4::interval, '1 day')),
		removals AS (
			DELETE FROM postern.removals WHERE NOT EXISTS (SELECT FROM postern.relays r WHERE `+owed+`)
				AND (pg_visible_in_snapshot(xid, $3::text::pg_snapshot) OR xid >= pg_snapshot_xmax(pg_current_snapshot())))
		DELETE FROM postern.parked p WHERE owner = $5 AND state IN ('discarded', 'corrected') AND changed_at < now() - $4::interval
			AND NOT EXISTS (SELECT FROM `+table+` o WHERE o.id = p.event_id AND o.version = p.version)`,
		slot, m.Position, m.Snapshot, retention, string(parked.Relay(slot)))
	return deleted, nil, err
}
