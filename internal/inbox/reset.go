package inbox

import (
	"context"
	"fmt"
	"time"
)

// Move puts a partition's position at next, whatever it was. Refusals from there on will be met again.
func (in Inbox) Move(ctx context.Context, db DB, topic string, partition int32, next int64) error {
	_, err := db.Exec(ctx, `
		INSERT INTO postern.inbox_offset AS o (consumer, topic, partition, next_offset) VALUES ($1, $2, $3, $4)
		ON CONFLICT (consumer, topic, partition) DO UPDATE SET next_offset = $4, leader_epoch = -1, topic_id = NULL,
			unverified_from = CASE WHEN o.unverified_from < $4 THEN o.unverified_from END`,
		string(in), topic, partition, next)
	if err != nil {
		return fmt.Errorf("move the offset of %s/%d: %w", topic, partition, err)
	}
	return nil
}

// Leave removes the positions in a topic.
func (in Inbox) Leave(ctx context.Context, db DB, topic string) error {
	if _, err := db.Exec(ctx, "DELETE FROM postern.inbox_offset WHERE consumer = $1 AND topic = $2", string(in), topic); err != nil {
		return fmt.Errorf("remove the offsets in %s: %w", topic, err)
	}
	return nil
}

// Forget makes the events that happened at or after since unknown, so that they apply again,
// and returns their number. Discarded events stay discarded.
func (in Inbox) Forget(ctx context.Context, db DB, since time.Time) (int64, error) {
	tag, err := db.Exec(ctx, `
		WITH horizon AS (
			UPDATE postern.inbox_horizon SET pruned_through = $2::timestamptz - interval '1 microsecond'
			WHERE consumer = $1 AND pruned_through >= $2
		)
		DELETE FROM postern.inbox WHERE consumer = $1 AND event_time >= $2 AND fingerprint <> ''`, string(in), since)
	if err != nil {
		return 0, fmt.Errorf("forget the applied events: %w", err)
	}
	return tag.RowsAffected(), nil
}
