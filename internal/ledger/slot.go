package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/pgoutput"
)

// Slot is what Postgres says of a replication slot.
type Slot struct {
	Exists       bool         `json:"exists"`
	Here         bool         `json:"-"` // a pgoutput slot of this database
	Lost         bool         `json:"lost"`
	Confirmed    pgoutput.LSN `json:"confirmed"`
	Restart      pgoutput.LSN `json:"restart"`
	Current      pgoutput.LSN `json:"current"`                // the server's flushed position
	SafeWALBytes *int64       `json:"safeWalBytes,omitempty"` // until max_slot_wal_keep_size invalidates it
	Reader       string       `json:"reader,omitempty"`       // the process that holds it
	WaitEvent    string       `json:"waitEvent,omitempty"`    // what that process waits for
}

// RetainedBytes is the WAL that the slot keeps on disk.
func (s Slot) RetainedBytes() uint64 {
	if s.Restart == 0 {
		return 0
	}
	return s.Current.Since(s.Restart)
}

// ReadSlot describes the named slot.
func ReadSlot(ctx context.Context, db DB, name string) (Slot, error) {
	// Columns that came with later versions are read through JSON.
	rows, _ := db.Query(ctx, `
		SELECT true, coalesce(database = current_database() AND plugin = 'pgoutput', false),
			coalesce(wal_status = 'lost', false) OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
			confirmed_flush_lsn, restart_lsn, pg_current_wal_flush_lsn(), safe_wal_size,
			coalesce('process ' || active_pid || ' (' || coalesce(a.application_name, '') || ')', ''), coalesce(a.wait_event, '')
		FROM pg_replication_slots s LEFT JOIN LATERAL pg_stat_get_activity(active_pid) a ON a.pid = active_pid
		WHERE slot_name = $1`, name)
	slot, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Slot])
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return slot, fmt.Errorf("read slot %s: %w", name, err)
	}
	return slot, nil
}

// Member identifies a table and the catalog rows that publish it. Leaving the publication and
// joining it again changes those rows, so an absence is noticed however short it was.
type Member struct {
	OID       uint32 `json:"oid"`
	Published string `json:"published"`
}

// ReadMembership describes the tables, given as SQL names, within the publication.
func ReadMembership(ctx context.Context, db DB, serverVersion int, publication string, tables []string) (map[string]Member, error) {
	bySchema := "NULL::oid"
	if serverVersion >= 150000 {
		bySchema = "(SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = c.relnamespace)"
	}
	var members map[string]Member
	err := db.QueryRow(ctx, `
		SELECT coalesce(jsonb_object_agg(t, jsonb_build_object('oid', coalesce(c.oid, 0)::bigint, 'published', concat_ws('/',
			p.oid, p.xmin, c.relpersistence, (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid), `+bySchema+`))), '{}')
		FROM unnest($2::text[]) t LEFT JOIN pg_class c ON c.oid = to_regclass(t) LEFT JOIN pg_publication p ON p.pubname = $1`,
		publication, tables).Scan(&members)
	if err != nil {
		return nil, fmt.Errorf("read publication %s: %w", publication, err)
	}
	return members, nil
}
