package inbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// DB is a pool, a connection or a transaction.
type DB interface {
	Begin(ctx context.Context) (pgx.Tx, error)
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// ErrMoved says that a stored position is not the one that its reader had: another member or a
// reset moved it, the database was restored, or a commit that seemed to fail did not.
var ErrMoved = errors.New("the position stored in the database has moved")

// Position is where a consumer stands in a partition.
type Position struct {
	Topic      string
	Partition  int32
	Next       int64  // the first offset that has not reached the database
	Epoch      int32  // the leader epoch of the record before Next, or -1
	TopicID    []byte // tells a recreated topic from the old one; nil if unknown
	Unverified *Unverified
}

// Unverified says where to read again once more is trusted. Nil means that nothing was refused.
type Unverified struct {
	From  int64    // the first offset that was refused
	Trust []string // sorted digests of what was trusted at every refusal since
}

// Merge returns what covers the refusals of both. It changes neither.
func (u *Unverified) Merge(other *Unverified) *Unverified {
	if u == nil {
		return other
	}
	if other == nil {
		return u
	}
	both := slices.DeleteFunc(slices.Clone(u.Trust), func(digest string) bool { return !other.Trusted(digest) })
	return &Unverified{From: min(u.From, other.From), Trust: both}
}

// Trusted reports whether digest was trusted at every refusal.
func (u *Unverified) Trusted(digest string) bool {
	_, found := slices.BinarySearch(u.Trust, digest)
	return found
}

// Positions returns the consumer's positions, by topic and partition.
func (in Inbox) Positions(ctx context.Context, db DB) ([]Position, error) {
	rows, _ := db.Query(ctx, `
		SELECT topic, partition, next_offset, leader_epoch, topic_id, unverified_from, unverified_trust
		FROM postern.inbox_offset WHERE consumer = $1 ORDER BY topic, partition`, string(in))
	positions, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (Position, error) {
		var (
			p     Position
			from  *int64
			trust []string
		)
		err := row.Scan(&p.Topic, &p.Partition, &p.Next, &p.Epoch, &p.TopicID, &from, &trust)
		if from != nil {
			p.Unverified = &Unverified{From: *from, Trust: trust}
		}
		return p, err
	})
	if err != nil {
		return nil, fmt.Errorf("read the stored offsets: %w", err)
	}
	return positions, nil
}

// Start gives a position to each partition of topic that has none. offsets is indexed by partition.
func (in Inbox) Start(ctx context.Context, db DB, topic string, offsets []int64) error {
	_, err := db.Exec(ctx, `
		INSERT INTO postern.inbox_offset (consumer, topic, partition, next_offset)
		SELECT $1, $2, n - 1, next FROM unnest($3::bigint[]) WITH ORDINALITY o (next, n)
		ON CONFLICT DO NOTHING`, string(in), topic, offsets)
	if err != nil {
		return fmt.Errorf("store the first offsets of %s: %w", topic, err)
	}
	return nil
}

// Advance adds to batch the move of a position from the offset from. The batch fails with ErrMoved
// if it stands elsewhere. The row's lock lets one transaction at a time work on a partition, which
// fences a member that has lost it.
func (in Inbox) Advance(batch *pgx.Batch, from int64, to Position) {
	var (
		unverifiedFrom *int64
		trust          []string
	)
	if to.Unverified != nil {
		unverifiedFrom, trust = &to.Unverified.From, to.Unverified.Trust
	}
	batch.Queue(`
		UPDATE postern.inbox_offset
		SET next_offset = $5, leader_epoch = $6, topic_id = $7, unverified_from = $8, unverified_trust = $9
		WHERE consumer = $1 AND topic = $2 AND partition = $3 AND next_offset = $4`,
		string(in), to.Topic, to.Partition, from, to.Next, to.Epoch, to.TopicID, unverifiedFrom, trust,
	).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() == 0 {
			return ErrMoved
		}
		return nil
	})
}
