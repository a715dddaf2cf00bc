package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/preflight"
)

// Range selects outbox rows. Nil fields select everything.
type Range struct {
	Since *time.Time `json:"since,omitempty"`
	Until *time.Time `json:"until,omitempty"`
	Key   *string    `json:"key,omitempty"`
	Type  *string    `json:"type,omitempty"`
}

// Backfill is a range of rows that a relay owes from its table.
type Backfill struct {
	ID        int64        `json:"id"`
	Slot      string       `json:"slot"`
	Reason    string       `json:"reason"`
	NotBefore pgoutput.LSN `json:"-"` // zero: before anything is streamed
	AfterSeq  int64        `json:"afterSeq"`
	LastSeq   int64        `json:"lastSeq"`
	Range
	Delivered  *string    `json:"-"` // a snapshot whose rows are left out
	Sent       int64      `json:"sent"`
	FinishedAt *time.Time `json:"finishedAt,omitempty"`
}

const backfillColumns = "id, slot, reason, not_before, after_seq, last_seq, since, until, key, type, delivered::text, sent, finished_at"

// Owe records that the rows now in a table, less those of the delivered snapshot, go before anything
// is streamed. Call it once the slot exists. A row that is still uncommitted may then be passed over:
// the slot has it, and a writer that locks its aggregate numbers that key's next row past the range.
// Another tool's table, which has no such numbers, is given as "" and read whole.
func Owe(ctx context.Context, db DB, slot, table, reason string, delivered *string) error {
	bounds := "SELECT 1, 0"
	if table != "" {
		bounds = "SELECT min(seq), max(seq) FROM " + table
	}
	_, err := db.Exec(ctx, `INSERT INTO postern.backfills (slot, reason, delivered, after_seq, last_seq)
		SELECT $1, $2, $3::text::pg_snapshot, first - 1, last FROM (`+bounds+`) b(first, last) WHERE last IS NOT NULL`,
		slot, reason, delivered)
	return err
}

// Request asks for a range of a table to be sent again. It starts when streaming has passed this
// moment, so that it can overtake nothing (Ordered).
func Request(ctx context.Context, db DB, slot, table, reason string, r Range) (Backfill, error) {
	rows, _ := db.Query(ctx, `INSERT INTO postern.backfills (slot, reason, since, until, key, type, not_before, after_seq, last_seq)
		SELECT $1, $2, $3, $4, $5, $6, pg_current_wal_insert_lsn(), coalesce(min(seq) - 1, 0), coalesce(max(seq), 0) FROM `+table+`
		RETURNING `+backfillColumns, slot, reason, r.Since, r.Until, r.Key, r.Type)
	backfill, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Backfill])
	if err != nil {
		return backfill, fmt.Errorf("request a backfill: %w", err)
	}
	return backfill, nil
}

// OpenBackfills returns a slot's unfinished backfills, oldest first.
func OpenBackfills(ctx context.Context, db DB, slot string) ([]Backfill, error) {
	rows, _ := db.Query(ctx, "SELECT "+backfillColumns+" FROM postern.backfills WHERE slot = $1 AND finished_at IS NULL ORDER BY id", slot)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Backfill])
}

// ReadBackfill returns one backfill.
func ReadBackfill(ctx context.Context, db DB, id int64) (Backfill, error) {
	rows, _ := db.Query(ctx, "SELECT "+backfillColumns+" FROM postern.backfills WHERE id = $1", id)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Backfill])
}

// Advance records how far a backfill has been delivered.
func (t Term) Advance(ctx context.Context, db DB, b Backfill, finished bool) error {
	return t.exec(ctx, db, `
		UPDATE postern.backfills b SET after_seq = $4, sent = $5, finished_at = CASE WHEN $6 THEN now() END
		FROM postern.relays r WHERE r.slot = $1 AND r.term = $2 AND b.id = $3`, b.ID, b.AfterSeq, b.Sent, finished)
}

// OwnRelay returns the relay on slot, or the only one if slot is "", provided that its table can be sent again.
func OwnRelay(ctx context.Context, db DB, slot string) (Relay, error) {
	var relays []Relay
	installed, err := Installed(ctx, db)
	if installed {
		relays, err = Relays(ctx, db)
	}
	if err != nil {
		return Relay{}, err
	}
	var slots []string
	for _, relay := range relays {
		if slots = append(slots, relay.Slot); relay.Slot != slot && (slot != "" || len(relays) > 1) {
			continue
		}
		var table preflight.Table
		if len(relay.Tables) == 1 {
			table, err = preflight.FindTable(ctx, db, relay.Tables[0])
		}
		if err == nil && !table.Own {
			err = fmt.Errorf("slot %s reads another tool's outbox, which Postern cannot send again; insert the rows anew", relay.Slot)
		}
		return relay, err
	}
	if len(slots) == 0 {
		return Relay{}, errors.New("no relay has run on this database; its first start sends every row")
	}
	return Relay{}, fmt.Errorf("choose a relay with --slot: this database has %s", strings.Join(slots, ", "))
}
