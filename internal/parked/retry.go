package parked

import (
	"context"
	"fmt"
)

// dueBytes bounds the payloads that one call of Due returns, beyond the first.
const dueBytes = 4 << 20

// overlaps is true where the event e could hold back the event p.
const overlaps = `e.owner = p.owner AND e.holds AND e.key_hash = p.key_hash AND e.seq < p.seq
	AND (e.topic IN (p.topic, '') OR p.topic = '')`

// AnyDue reports whether an event is marked Retry or Discard.
func (o Owner) AnyDue(ctx context.Context, db DB) (due bool, err error) {
	err = db.QueryRow(ctx, "SELECT EXISTS (SELECT FROM postern.parked WHERE owner = $1 AND state IN ('retry', 'discard'))",
		string(o)).Scan(&due)
	return due, err
}

// Due returns up to limit marked events, oldest first, and locks them until the transaction ends.
// One that is marked Retry but stands behind an unmarked event of its key is put back to Waiting and
// left out, so an empty result does not mean that nothing is due: ask AnyDue.
func (o Owner) Due(ctx context.Context, db DB, limit int) ([]Event, error) {
	events, err := queryEvents(ctx, db, `
		WITH marked AS (
			(SELECT seq FROM postern.parked WHERE owner = $1 AND state = 'retry' ORDER BY seq LIMIT $2)
			UNION ALL
			(SELECT seq FROM postern.parked WHERE owner = $1 AND state = 'discard' ORDER BY seq LIMIT $2)
			ORDER BY seq LIMIT $2
		), locked AS (
			SELECT seq, coalesce(octet_length(payload), 0) AS bytes, state = 'retry' AND holds AND (
				SELECT true FROM postern.parked e WHERE `+overlaps+` AND e.state IN ('failed', 'waiting') LIMIT 1
			) IS NOT NULL AS blocked
			FROM postern.parked p WHERE seq = ANY (ARRAY(SELECT seq FROM marked)) FOR UPDATE OF p
		), put_back AS (
			UPDATE postern.parked SET state = 'waiting' WHERE seq = ANY (ARRAY(SELECT seq FROM locked WHERE blocked))
		), sized AS (
			SELECT seq, sum(bytes) OVER (ORDER BY seq) - bytes AS before FROM locked WHERE NOT blocked
		)
		SELECT `+whole+` FROM postern.parked
		WHERE seq = ANY (ARRAY(SELECT seq FROM sized WHERE before < $3)) ORDER BY seq FOR UPDATE`, string(o), limit, dueBytes)
	if err != nil {
		return nil, fmt.Errorf("read events to retry: %w", err)
	}
	return events, nil
}

// Gone is the state to Settle an event with when nothing need be remembered of it.
const Gone State = ""

// Settle records what became of events from Due, by their State: Gone, Discarded or Corrected;
// Waiting, behind one that failed in the same pass; or Failed, with a new Topic, Holds, Code, Reason and
// Revision. Events that no longer wait behind anything are marked Retry.
func (o Owner) Settle(ctx context.Context, db DB, events []Event) error {
	var gone []int64
	var kept []Event
	for _, e := range events {
		if e.State == Gone {
			gone = append(gone, e.Seq)
		} else {
			kept = append(kept, e)
		}
	}
	_, err := db.Exec(ctx, `
		WITH gone AS (DELETE FROM postern.parked WHERE owner = $1 AND seq = ANY($2::bigint[]))
		UPDATE postern.parked p SET state = e.state, holds = e.holds, topic = e.topic, code = e.code, reason = e.reason,
			revision = e.revision, attempts = attempts + (e.state = 'failed')::int, changed_at = now()
		FROM unnest($3::bigint[], $4::text[], $5::bool[], $6::text[], $7::text[], $8::text[], $9::text[])
			AS e(seq, state, holds, topic, code, reason, revision)
		WHERE p.seq = ANY($3::bigint[]) AND p.seq = e.seq AND p.owner = $1`, string(o), gone,
		column(kept, func(e *Event) int64 { return e.Seq }),
		column(kept, func(e *Event) string { return string(e.State) }),
		column(kept, func(e *Event) bool { return e.Holds && e.Key != nil }),
		column(kept, func(e *Event) string { return storable(e.Topic) }),
		column(kept, func(e *Event) string { return e.Code }),
		column(kept, func(e *Event) string { return storable(e.Reason) }),
		column(kept, func(e *Event) string { return e.Revision }))
	if err == nil {
		err = o.release(ctx, db, column(events, func(e *Event) []byte { return e.Key }))
	}
	if err != nil {
		return fmt.Errorf("record %d retried events: %w", len(events), err)
	}
	return nil
}

func (o Owner) release(ctx context.Context, db DB, keys [][]byte) error {
	// OFFSET 0 keeps the planner to index probes by key: this table's statistics are usually stale.
	_, err := db.Exec(ctx, `
		UPDATE postern.parked SET state = 'retry' WHERE state = 'waiting' AND seq = ANY (ARRAY(
			SELECT free.seq FROM (SELECT DISTINCT key FROM unnest($2::bytea[]) AS key) k, LATERAL (
				SELECT seq FROM postern.parked p
				WHERE owner = $1 AND holds AND key_hash = sha256(k.key) AND state = 'waiting'
					AND (SELECT true FROM postern.parked e WHERE `+overlaps+` AND e.state = 'failed' LIMIT 1) IS NULL
				OFFSET 0) free))`, string(o), keys)
	return err
}

// RetryRevised marks the events that failed under other contracts than these, and returns their number.
func (o Owner) RetryRevised(ctx context.Context, db DB, revision string) (int64, error) {
	tag, err := db.Exec(ctx, `
		UPDATE postern.parked SET state = 'retry', changed_at = now()
		WHERE owner = $1 AND state = 'failed' AND revision NOT IN ('', $2)`, string(o), revision)
	if err != nil {
		return 0, fmt.Errorf("retry events under new contracts: %w", err)
	}
	return tag.RowsAffected(), nil
}
