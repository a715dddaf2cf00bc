package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	pagesPerStep       = 128 // 1 MB, about 8,000 rows
	sweepsPerRetention = 50  // so the inbox holds 2% more than its retention
)

// A row goes when both its times are old: the claim's, so that a backlog is remembered for as long
// as fresh events are, and the event's, so that the horizon stays in the past. IS NOT DISTINCT FROM
// keeps the planner off the primary key.
const prunePages = `
WITH pruned AS (
	DELETE FROM postern.inbox
	WHERE ctid >= format('(%s,0)', $2::bigint)::tid AND ctid < format('(%s,0)', $3::bigint)::tid
	AND consumer IS NOT DISTINCT FROM $1 AND greatest(claimed_at, event_time) < now() - make_interval(secs => $4)
	RETURNING producer, event_time
), horizon AS (
	INSERT INTO postern.inbox_horizon AS h (consumer, producer, pruned_through)
	SELECT $1, producer, max(event_time) FROM pruned GROUP BY producer
	ON CONFLICT (consumer, producer) DO UPDATE SET pruned_through = greatest(h.pruned_through, excluded.pruned_through)
), sweep AS (
	UPDATE postern.inbox_sweep SET stepped_at = now(), next_page = CASE
		WHEN $3 * current_setting('block_size')::bigint < pg_relation_size('postern.inbox') THEN $3 ELSE 0 END
	WHERE consumer = $1 RETURNING next_page
)
SELECT (SELECT count(*) FROM pruned), next_page > 0 FROM sweep`

// Prune takes one small step of a sweep that forgets what is older than retention, if a sweep is due
// or under way. It returns how many events it forgot and whether the sweep has more steps. The
// members of a consumer share one sweep, which survives their restarts.
func (in Inbox) Prune(ctx context.Context, db DB, retention time.Duration) (pruned int64, more bool, err error) {
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO postern.inbox_sweep (consumer) VALUES ($1) ON CONFLICT DO NOTHING`, string(in)); err != nil {
			return err
		}
		var page int64
		err := tx.QueryRow(ctx, `
			SELECT next_page FROM postern.inbox_sweep
			WHERE consumer = $1 AND (next_page > 0 OR stepped_at < now() - make_interval(secs => $2))
			FOR UPDATE SKIP LOCKED`, string(in), retention.Seconds()/sweepsPerRetention).Scan(&page)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		return tx.QueryRow(ctx, prunePages, string(in), page, page+pagesPerStep, retention.Seconds()).Scan(&pruned, &more)
	})
	if err != nil {
		return 0, false, fmt.Errorf("prune the inbox: %w", err)
	}
	return pruned, more, nil
}
