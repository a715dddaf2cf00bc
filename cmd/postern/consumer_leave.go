package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/inbox"
)

type consumerLeaveCmd struct {
	consumerFlags `embed:""`

	Topic string `required:"" placeholder:"NAME" help:"The topic that it no longer reads."`
}

// Run keeps the inbox, so a consumer that comes back reads the topic again and applies nothing twice (Once).
func (c *consumerLeaveCmd) Run(ctx context.Context, out cli.Output) error {
	err := c.transact(ctx, func(tx pgx.Tx, admin *kadm.Client) error {
		positions, err := consumerPositions(ctx, tx, c.Name)
		if err != nil {
			return err
		}
		var left kadm.TopicsSet
		for _, p := range positions {
			if p.Topic == c.Topic {
				left.Add(p.Topic, p.Partition)
			}
		}
		if len(left) == 0 {
			return fmt.Errorf("this database has no offsets of a consumer named %q in topic %q; `postern status` lists both", c.Name, c.Topic)
		}
		deleted, err := admin.DeleteOffsets(ctx, c.Name, left)
		if err == nil {
			err = deleted.Error()
		}
		switch {
		case errors.Is(err, kerr.GroupSubscribedToTopic):
			return fmt.Errorf("%s still reads %s, so nothing was changed; stop the processes that do", c.Name, c.Topic)
		case err != nil && !errors.Is(err, kerr.GroupIDNotFound) && !errors.Is(err, kerr.UnknownTopicOrPartition):
			return fmt.Errorf("delete the offsets in Kafka: %w", err)
		}
		return inbox.Inbox(c.Name).Leave(ctx, tx, c.Topic)
	})
	if err == nil {
		out.Printf("%s has left %s. Its inbox is kept.\n", c.Name, c.Topic)
	}
	return err
}
