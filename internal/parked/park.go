package parked

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Park stores events in the order given, as Failed or Waiting, and returns how many were new.
func (o Owner) Park(ctx context.Context, db DB, events []Event) (int64, error) {
	if len(events) == 0 {
		return 0, nil
	}
	tag, err := db.Exec(ctx, `
		INSERT INTO postern.parked
			(owner, ref, state, holds, topic, key, producer, event_id, type, version, code, reason, revision, payload, origin)
		SELECT $1, ref, state, holds, topic, key, producer, id, type, version, code, reason, revision, payload, origin
		FROM unnest($2::bytea[], $3::text[], $4::bool[], $5::text[], $6::bytea[], $7::text[], $8::text[], $9::text[],
			$10::bigint[], $11::text[], $12::text[], $13::text[], $14::bytea[], $15::bytea[]) WITH ORDINALITY
			AS e(ref, state, holds, topic, key, producer, id, type, version, code, reason, revision, payload, origin, n)
		ORDER BY n
		ON CONFLICT (ref, owner) DO NOTHING`, string(o),
		column(events, func(e *Event) []byte { return e.Ref[:] }),
		column(events, func(e *Event) string { return string(e.State) }),
		column(events, func(e *Event) bool { return e.Holds && e.Key != nil }),
		column(events, func(e *Event) string { return storable(e.Topic) }),
		column(events, func(e *Event) []byte { return e.Key }),
		column(events, func(e *Event) string { return storable(e.Producer) }),
		column(events, func(e *Event) string { return storable(e.ID) }),
		column(events, func(e *Event) string { return storable(e.Type) }),
		column(events, func(e *Event) int64 { return e.Version }),
		column(events, func(e *Event) string { return e.Code }),
		column(events, func(e *Event) string { return storable(e.Reason) }),
		column(events, func(e *Event) string { return e.Revision }),
		column(events, func(e *Event) []byte { return e.Payload }),
		column(events, func(e *Event) []byte { return e.Origin }))
	if err != nil {
		return 0, fmt.Errorf("park %d events: %w", len(events), err)
	}
	return tag.RowsAffected(), nil
}

// Share queues the lock that a transaction needs between Held and Park, and the question whether
// the owner holds any key at all. If it does not, Held can be left out.
func (o Owner) Share(batch *pgx.Batch, holding *bool) {
	batch.Queue("SELECT pg_advisory_xact_lock_shared(hashtextextended($1, 0))", string(o))
	batch.Queue("SELECT EXISTS (SELECT FROM postern.parked WHERE owner = $1 AND holds AND "+isOpen+")", string(o)).
		QueryRow(func(row pgx.Row) error { return row.Scan(holding) })
}

// Exclude takes the lock that a transaction needs between Due and Settle.
func (o Owner) Exclude(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", string(o))
	return err
}

// Held returns those of the keys that an open event holds back.
func (o Owner) Held(ctx context.Context, db DB, keys []Key) (map[Key]bool, error) {
	first, err := o.firstHolders(ctx, db, keys, Failed, Waiting, Retry, Discard)
	held := make(map[Key]bool, len(first))
	for key := range first {
		held[key] = true
	}
	return held, err
}

// Holders returns, for each of the keys that is held, the Origin of the first event that holds it.
func (o Owner) Holders(ctx context.Context, db DB, keys []Key) (map[Key][]byte, error) {
	first, err := o.firstHolders(ctx, db, keys, Failed, Waiting, Retry, Discard)
	if err != nil || len(first) == 0 {
		return nil, err
	}
	origins := map[int64][]byte{}
	var seq int64
	var origin []byte
	err = indexed(ctx, db, each(func() { origins[seq] = origin }, &seq, &origin),
		"SELECT seq, origin FROM postern.parked WHERE seq = ANY($1::bigint[])", slices.Collect(maps.Values(first)))
	holders := make(map[Key][]byte, len(first))
	for key, seq := range first {
		holders[key] = origins[seq]
	}
	return holders, err
}

// Memory is what the store knows of an event that arrives again.
type Memory struct {
	State      State
	Correction []byte // only in state Corrected
}

// Recall returns what is stored under each of the refs that is known.
func (o Owner) Recall(ctx context.Context, db DB, refs []Ref) (map[Ref]Memory, error) {
	known := map[Ref]Memory{}
	var ref []byte
	var memory Memory
	err := indexed(ctx, db, each(func() { known[Ref(ref)] = memory }, &ref, &memory.State, &memory.Correction), `
		SELECT r.ref, p.* FROM unnest($2::bytea[]) AS r(ref), LATERAL (
			SELECT state, CASE state WHEN 'corrected' THEN correction END FROM postern.parked
			WHERE owner = $1 AND ref = r.ref LIMIT 1) p`, string(o), column(refs, func(r *Ref) []byte { return r[:] }))
	if err != nil {
		return nil, fmt.Errorf("look up parked events: %w", err)
	}
	return known, nil
}

// EachKey calls visit with the key of every stored event, open or remembered.
func (o Owner) EachKey(ctx context.Context, db DB, visit func(key []byte)) error {
	rows, _ := db.Query(ctx, "SELECT key FROM postern.parked WHERE owner = $1", string(o))
	var key []byte
	_, err := pgx.ForEachRow(rows, []any{&key}, func() error {
		visit(key)
		return nil
	})
	return err
}

// Trim keeps only the newest few failed events with the given codes. It is for samples of records
// that have no power, and never removes one that holds a key.
func (o Owner) Trim(ctx context.Context, db DB, codes []string, keep int) error {
	_, err := db.Exec(ctx, `
		DELETE FROM postern.parked WHERE seq IN (
			SELECT seq FROM postern.parked WHERE owner = $1 AND state = 'failed' AND NOT holds AND code = ANY($2::text[])
			ORDER BY seq DESC OFFSET $3)`, string(o), codes, keep)
	return err
}

// DropSamples removes the failed events under refs that hold no key: samples of refused records
// that have since been taken.
func (o Owner) DropSamples(ctx context.Context, db DB, refs []Ref) error {
	_, err := db.Exec(ctx, `
		DELETE FROM postern.parked WHERE owner = $1 AND ref = ANY($2::bytea[]) AND state = 'failed' AND NOT holds`,
		string(o), column(refs, func(r *Ref) []byte { return r[:] }))
	if err != nil {
		return fmt.Errorf("drop samples of refused records: %w", err)
	}
	return nil
}
