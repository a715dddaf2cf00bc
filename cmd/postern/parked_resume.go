package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pipeline"
)

type parkedResumeCmd struct {
	parkedStore
	Slot     string `placeholder:"NAME" help:"Only the relay on this slot."`
	Consumer string `placeholder:"NAME" help:"Tell this consumer, and no relay."`
	actorFlags
	parkedWait
}

func (c *parkedResumeCmd) Run(ctx context.Context, log *slog.Logger, out cli.Output) error {
	if c.Consumer != "" && c.Wait {
		return cli.Usagef("--wait follows only a relay; a consumer logs that it has resumed")
	}
	pool, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	if c.Consumer != "" {
		return c.resumeConsumer(ctx, out, pool)
	}
	slots, err := pipeline.Resume(ctx, pool, c.Slot, c.actor())
	if err != nil {
		return err
	}
	if c.Wait {
		err = c.await(ctx, log, func() (int64, error) {
			relays, err := ledger.Relays(ctx, pool)
			return int64(len(slices.DeleteFunc(relays, func(r ledger.Relay) bool { return !r.ParkAll || !slices.Contains(slots, r.Slot) }))), err
		})
		if err != nil {
			return err
		}
	}
	if c.JSON {
		return out.JSON(map[string][]string{"slots": slots})
	}
	for _, slot := range slots {
		out.Printf("The relay on slot %s is told to park the failing rows and go on.\n", slot)
	}
	return nil
}

// resumeConsumer cannot tell whether the consumer is paused, which only its processes know.
func (c *parkedResumeCmd) resumeConsumer(ctx context.Context, out cli.Output, pool *pgxpool.Pool) error {
	positions, err := consumerPositions(ctx, pool, c.Consumer)
	if err != nil {
		return err
	}
	if len(positions) == 0 {
		return fmt.Errorf("this database has no offsets of a consumer named %q; `postern status` lists the names", c.Consumer)
	}
	if err := parked.Consumer(c.Consumer).Resume(ctx, pool, c.actor()); err != nil {
		return err
	}
	if c.JSON {
		return out.JSON(map[string]string{"consumer": c.Consumer})
	}
	out.Printf("If %s is paused on failing events, it will park them and go on within seconds.\n", c.Consumer)
	return nil
}
