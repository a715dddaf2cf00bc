package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/broker"
	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/parked"
)

type consumerCmd struct {
	Reset consumerResetCmd `cmd:"" help:"Move a stopped consumer, to replay events or to pass a gap."`
	Leave consumerLeaveCmd `cmd:"" help:"Delete a consumer's offsets in a topic that it no longer reads."`
}

// consumerFlags name a consumer, and the two places that hold its offsets.
type consumerFlags struct {
	Name     string           `arg:"" help:"The consumer's name, which is also its Kafka group."`
	Database connect.Database `embed:""`
	Kafka    connect.Kafka    `embed:""`
}

func (c *consumerFlags) transact(ctx context.Context, do func(pgx.Tx, *kadm.Client) error) error {
	options, err := c.Kafka.Options(ctx)
	if err != nil {
		return err
	}
	admin, err := kadm.NewOptClient(append(options, kgo.RetryTimeout(10*time.Second))...)
	if err != nil {
		return err
	}
	defer admin.Close()
	pool, err := c.Database.Pool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	return broker.Explain(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return do(tx, admin) }))
}

func consumerPositions(ctx context.Context, db inbox.DB, name string) ([]inbox.Position, error) {
	positions, err := inbox.Inbox(name).Positions(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("%w; is this the consumer's database, and has `postern migrate --for consumer` run?", err)
	}
	return positions, nil
}

type consumerResetCmd struct {
	consumerFlags `embed:""`

	To     string   `required:"" placeholder:"earliest|TIME" help:"Where to go on from: the earliest record, or the first sent at an RFC 3339 time."`
	Forget bool     `help:"Also forget the events since then, so that their effects happen again."`
	Topic  []string `help:"Topics to move in. By default, all that the consumer has read."`
	JSON   bool     `help:"Print JSON."`
}

type resetReport struct {
	Consumer   string       `json:"consumer"`
	Partitions []offsetMove `json:"partitions"`
	Forgotten  int64        `json:"forgotten"`
}

type offsetMove struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      *int64 `json:"from"` // null if the consumer had not read it
	To        int64  `json:"to"`
}

func (c *consumerResetCmd) Run(ctx context.Context, out cli.Output) error {
	var since time.Time
	if c.To != "earliest" && since.UnmarshalText([]byte(c.To)) != nil {
		return cli.Usagef("--to must be earliest, or a time with its zone such as 2026-09-24T08:00:00Z, not %q", c.To)
	}
	if since.After(time.Now()) {
		return cli.Usagef("--to %s is in the future", c.To)
	}
	if c.Forget && len(c.Topic) > 0 {
		return cli.Usagef("--forget covers all of a consumer's topics, so it cannot go with --topic")
	}
	report := resetReport{Consumer: c.Name}
	err := c.transact(ctx, func(tx pgx.Tx, admin *kadm.Client) (err error) {
		if report.Partitions, err = c.plan(ctx, tx, admin, since); err != nil {
			return err
		}
		if c.Forget {
			if report.Forgotten, err = c.forget(ctx, tx, since); err != nil {
				return err
			}
		}
		return c.move(ctx, tx, admin, report.Partitions)
	})
	if err != nil {
		return err
	}
	if c.JSON {
		return out.JSON(report)
	}
	report.print(out, c.Forget)
	return nil
}

func (c *consumerResetCmd) plan(ctx context.Context, tx pgx.Tx, admin *kadm.Client, since time.Time) ([]offsetMove, error) {
	positions, err := consumerPositions(ctx, tx, c.Name)
	if err != nil {
		return nil, err
	}
	topics := c.Topic
	if len(topics) == 0 {
		for _, p := range positions {
			topics = append(topics, p.Topic)
		}
	}
	if len(topics) == 0 {
		return nil, fmt.Errorf("this database has no offsets of a consumer named %q; for one that has never run, give --topic", c.Name)
	}
	var targets kadm.ListedOffsets
	if topics = slices.Compact(topics); since.Unix() <= 0 {
		targets, err = admin.ListStartOffsets(ctx, topics...)
	} else {
		targets, err = admin.ListOffsetsAfterMilli(ctx, since.UnixMilli(), topics...)
	}
	var moves []offsetMove
	targets.Each(func(target kadm.ListedOffset) {
		if target.Err != nil {
			err = fmt.Errorf("topic %s: %w", target.Topic, target.Err)
		}
		move := offsetMove{Topic: target.Topic, Partition: target.Partition, To: target.Offset}
		if i := slices.IndexFunc(positions, func(p inbox.Position) bool { return p.Topic == move.Topic && p.Partition == move.Partition }); i >= 0 {
			move.From = &positions[i].Next
		}
		moves = append(moves, move)
	})
	if err != nil {
		return nil, fmt.Errorf("find the offsets in Kafka: %w", err)
	}
	slices.SortFunc(moves, func(a, b offsetMove) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return moves, nil
}

func (c *consumerResetCmd) forget(ctx context.Context, tx pgx.Tx, since time.Time) (int64, error) {
	var holding bool
	batch := &pgx.Batch{}
	parked.Consumer(c.Name).Share(batch, &holding)
	if err := tx.SendBatch(ctx, batch).Close(); err != nil {
		return 0, err
	}
	if holding { // their keys' earlier events would be replayed behind them (Ordered)
		return 0, fmt.Errorf("%s has parked events that hold back keys; retry or discard them before --forget (see `postern parked list`)", c.Name)
	}
	return inbox.Inbox(c.Name).Forget(ctx, tx, since)
}

// move also commits to Kafka, which refuses while the group has members, and so undoes the transaction.
func (c *consumerResetCmd) move(ctx context.Context, tx pgx.Tx, admin *kadm.Client, moves []offsetMove) error {
	var offsets kadm.Offsets
	for _, m := range moves {
		if err := inbox.Inbox(c.Name).Move(ctx, tx, m.Topic, m.Partition, m.To); err != nil {
			return err
		}
		offsets.AddOffset(m.Topic, m.Partition, m.To, -1)
	}
	committed, err := admin.CommitOffsets(ctx, c.Name, offsets)
	switch err = cmp.Or(err, committed.Error()); {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.RebalanceInProgress):
		return fmt.Errorf("%s is running, so nothing was changed; stop all its processes first (Kafka takes about 10 seconds to notice a killed one)", c.Name)
	case err != nil:
		return fmt.Errorf("commit the offsets to Kafka: %w", err)
	}
	return nil
}

func (r resetReport) print(out cli.Output, forget bool) {
	for _, m := range r.Partitions {
		switch {
		case m.From == nil:
			out.Printf("%s/%d: starts at %d\n", m.Topic, m.Partition, m.To)
		case m.To > *m.From:
			out.Printf("%s/%d: from %d to %d, passing %d unread\n", m.Topic, m.Partition, *m.From, m.To, m.To-*m.From)
		default:
			out.Printf("%s/%d: from %d to %d\n", m.Topic, m.Partition, *m.From, m.To)
		}
	}
	if forget {
		out.Printf("Forgot %d events; their effects will happen again.\n", r.Forgotten)
	} else {
		out.Printf("Events that %s has applied will count as duplicates.\n", r.Consumer)
	}
}
