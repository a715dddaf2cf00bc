// Package ledger is what a relay keeps in Postgres beside its slot: its progress, the backfills that
// it owes, and the marks that say which outbox rows are delivered.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pgoutput"
)

// DB is a pool, a connection or a transaction.
type DB = parked.DB

// Relay is the row of one slot.
type Relay struct {
	Slot        string            `json:"slot"`
	Term        int64             `json:"term"`
	Source      string            `json:"source"`
	Tables      []string          `json:"tables"`
	Publication string            `json:"publication"`
	Installing  bool              `json:"-"`
	Progress    pgoutput.LSN      `json:"progress"` // zero before the first start is complete
	ProgressAt  *time.Time        `json:"progressAt"`
	Cluster     string            `json:"-"`
	Timeline    int64             `json:"timeline"`
	Membership  map[string]Member `json:"-"`
	Sent        int64             `json:"sent"`
	WaitingFor  string            `json:"waitingFor,omitempty"`
	HaltedOn    *string           `json:"-"`
	ParkAll     bool              `json:"-"`
	Partitions  map[string]int32  `json:"partitions"`
}

const relayColumns = `slot, term, source, tables, publication, installing, progress, progress_at, cluster, timeline,
	membership, sent, waiting_for, halted_on, park_all, partitions`

// Relays returns every relay that has run on this database.
func Relays(ctx context.Context, db DB) ([]Relay, error) {
	rows, _ := db.Query(ctx, "SELECT "+relayColumns+" FROM postern.relays ORDER BY slot")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Relay])
}

// Installed reports whether the ledger's tables exist.
func Installed(ctx context.Context, db DB) (installed bool, err error) {
	err = db.QueryRow(ctx, "SELECT to_regclass('postern.relays') IS NOT NULL").Scan(&installed)
	return installed, err
}

// Term is one leader's right to write a relay's row.
type Term struct {
	Slot   string
	Number int64
}

// ErrDeposed says that another process has begun a later term.
var ErrDeposed = errors.New("another relay has taken over this slot")

// BeginTerm fences every earlier leader of the slot, and returns its row.
func BeginTerm(ctx context.Context, db DB, slot, source, publication string, tables []string) (Relay, error) {
	rows, _ := db.Query(ctx, `
		INSERT INTO postern.relays AS r (slot, source, publication, tables) VALUES ($1, $2, $3, $4)
		ON CONFLICT (slot) DO UPDATE SET term = r.term + 1, source = $2, publication = $3, waiting_for = ''
		RETURNING `+relayColumns, slot, source, publication, tables)
	relay, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Relay])
	if err != nil {
		return relay, fmt.Errorf("write postern.relays: %w", err)
	}
	return relay, nil
}

func (t Term) update(ctx context.Context, db DB, set string, args ...any) error {
	return t.exec(ctx, db, "UPDATE postern.relays SET "+set+" WHERE slot = $1 AND term = $2", args...)
}

func (t Term) exec(ctx context.Context, db DB, sql string, args ...any) error {
	tag, err := db.Exec(ctx, sql, append([]any{t.Slot, t.Number}, args...)...)
	if err == nil && tag.RowsAffected() == 0 {
		return ErrDeposed
	}
	return err
}

// Fence fails if the term is over, and otherwise keeps it from ending before the transaction does.
func (t Term) Fence(ctx context.Context, tx pgx.Tx) error {
	return t.exec(ctx, tx, "SELECT FROM postern.relays WHERE slot = $1 AND term = $2 FOR SHARE")
}

// SetInstalling notes, before the slot is made, that the table's rows are still owed.
func (t Term) SetInstalling(ctx context.Context, db DB) error {
	return t.update(ctx, db, "installing = true")
}

// Anchor records where streaming starts, and the server and publication for which that position holds.
func (t Term) Anchor(ctx context.Context, db DB, r Relay) error {
	return t.update(ctx, db, `installing = false, progress = $3, progress_at = now(), cluster = $4, timeline = $5,
		membership = $6, tables = $7`, r.Progress, r.Cluster, r.Timeline, r.Membership, r.Tables)
}

// Record notes that everything before position is in Kafka or parked (No loss).
func (t Term) Record(ctx context.Context, db DB, position pgoutput.LSN, sent int64) error {
	return t.update(ctx, db, "progress = greatest(progress, $3), progress_at = now(), sent = sent + $4", position, sent)
}

// SetWaiting tells `postern status` what holds the relay up.
func (t Term) SetWaiting(ctx context.Context, db DB, reason string) error {
	return t.update(ctx, db, "waiting_for = $3", reason)
}

// SetPartitions remembers a topic's partition count, so that a change is noticed across restarts.
func (t Term) SetPartitions(ctx context.Context, db DB, topic string, count int32) error {
	return t.update(ctx, db, "partitions = partitions || jsonb_build_object($3::text, $4::int)", topic, count)
}

// SetHalted records the contracts under which too many rows failed, or with nil that the halt is over.
func (t Term) SetHalted(ctx context.Context, db DB, revision *string) error {
	return t.update(ctx, db, "halted_on = $3, park_all = false", revision)
}

// ParkAll tells the halted relays, or the one on slot, to park the failing rows and go on. It returns their slots.
func ParkAll(ctx context.Context, db DB, slot string) ([]string, error) {
	rows, _ := db.Query(ctx, `UPDATE postern.relays SET park_all = true
		WHERE halted_on IS NOT NULL AND $1::text IN ('', slot) RETURNING slot`, slot)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// Orders is what operators have asked of a relay.
type Orders struct{ Backfill, ParkAll bool }

// Orders returns what is asked now.
func (t Term) Orders(ctx context.Context, db DB) (o Orders, err error) {
	err = db.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM postern.backfills b WHERE b.slot = r.slot AND finished_at IS NULL), park_all
		FROM postern.relays r WHERE slot = $1 AND term = $2`, t.Slot, t.Number).Scan(&o.Backfill, &o.ParkAll)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrDeposed
	}
	return o, err
}
