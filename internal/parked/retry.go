package parked

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// dueBytes bounds the size of the events that one call of Due returns, beyond the first.
const dueBytes = 4 << 20

const eventBytes = `coalesce(octet_length(payload), 0) + coalesce(octet_length(correction), 0) +
	coalesce(octet_length(key), 0) + coalesce(octet_length(origin), 0)`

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
	var marked []Event
	err := indexed(ctx, db, func(rows pgx.Rows) (err error) {
		marked, err = pgx.CollectRows(rows, scanEvent)
		return err
	}, `
		WITH marked AS (
			SELECT seq, sum(bytes) OVER (ORDER BY seq) - bytes AS before
			FROM unnest('{retry,discard}'::text[]) AS mark, LATERAL (
				SELECT seq, `+eventBytes+` AS bytes FROM postern.parked
				WHERE owner = $1 AND state BETWEEN mark AND mark AND `+isOpen+` ORDER BY state, seq LIMIT $2) p
			ORDER BY seq LIMIT $2)
		SELECT `+whole+` FROM postern.parked
		WHERE seq = ANY (ARRAY(SELECT seq FROM marked WHERE before < $3)) ORDER BY seq FOR UPDATE`, string(o), limit, dueBytes)
	if err != nil {
		return nil, fmt.Errorf("read events to retry: %w", err)
	}
	first, err := o.firstHolders(ctx, db, column(marked, (*Event).holdKey), Failed, Waiting)
	if err != nil {
		return nil, err
	}
	var blocked []int64
	due := slices.DeleteFunc(marked, func(e Event) bool {
		holder, held := first[e.holdKey()]
		if held = held && holder < e.Seq && e.Holds && e.State == Retry; held {
			blocked = append(blocked, e.Seq)
		}
		return held
	})
	if len(blocked) > 0 {
		err = indexed(ctx, db, nil, "UPDATE postern.parked SET state = 'waiting' WHERE seq = ANY($1::bigint[])", blocked)
	}
	return due, err
}

func (e *Event) holdKey() Key { return Key{e.Topic, string(e.Key)} }

// Gone is the state to Settle an event with when nothing need be remembered of it.
const Gone State = ""

// Settle records what became of events from Due, by their State: Gone, Discarded or Corrected;
// Waiting, behind one that failed in the same pass; or Failed, with a new Topic, Holds, Code, Reason and
// Revision. The next events that no longer wait behind anything are marked Retry.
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
	err := indexed(ctx, db, nil, `
		WITH gone AS (DELETE FROM postern.parked WHERE seq = ANY($1::bigint[]))
		UPDATE postern.parked p SET state = e.state, holds = e.holds, topic = e.topic, code = e.code, reason = e.reason,
			revision = e.revision, attempts = attempts + (e.state = 'failed')::int, changed_at = now()
		FROM unnest($2::bigint[], $3::text[], $4::bool[], $5::text[], $6::text[], $7::text[], $8::text[])
			AS e(seq, state, holds, topic, code, reason, revision)
		WHERE p.seq = e.seq`, gone,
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

// release marks the first of the waiting events of these keys that no failed one stands before. Each
// marks more when it is settled in turn, so the work of a transaction grows only with its own events.
func (o Owner) release(ctx context.Context, db DB, keys [][]byte) error {
	return indexed(ctx, db, nil, `
		UPDATE postern.parked SET state = CASE state WHEN 'waiting' THEN 'retry' ELSE state END WHERE seq = ANY (ARRAY(
			SELECT p.seq FROM (SELECT key, count(*) AS settled FROM unnest($2::bytea[]) AS key GROUP BY key) k, LATERAL (
				SELECT seq FROM (SELECT seq, topic `+ofKey+` AND state = 'waiting' `+inKeyOrder+` OFFSET 0) w
				WHERE (w.seq > (SELECT seq `+ofKey+` AND state = 'failed' AND `+sharesTopic("w")+` `+inKeyOrder+` LIMIT 1)) IS NOT TRUE
				LIMIT 8 + 2 * k.settled) p))`, string(o), keys)
}

// RetryRevised marks the events that failed under other contracts than these, and returns their number.
// It goes in steps, so that a call that runs out of time leaves less for the next.
func (o Owner) RetryRevised(ctx context.Context, db DB, revision string) (total int64, err error) {
	const step = 5000
	for n, after := int64(step), int64(0); n == step; total += n {
		err := indexed(ctx, db, each(func() {}, &n, &after), `
			WITH next AS (
				SELECT seq FROM postern.parked WHERE owner = $1 AND state BETWEEN 'failed' AND 'failed' AND `+isOpen+`
				AND seq > $3 AND revision NOT IN ('', $2) ORDER BY state, seq LIMIT $4
			), marked AS (
				UPDATE postern.parked SET state = CASE state WHEN 'failed' THEN 'retry' ELSE state END, changed_at = now()
				WHERE seq = ANY (ARRAY(TABLE next)))
			SELECT count(*), coalesce(max(seq), 0) FROM next`, string(o), revision, after, step)
		if err != nil {
			return total, fmt.Errorf("retry events under new contracts: %w", err)
		}
	}
	return total, nil
}
