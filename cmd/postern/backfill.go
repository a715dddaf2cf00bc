package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/ledger"
)

type backfillCmd struct {
	Database connect.Database `embed:""`
	Slot     string           `placeholder:"NAME" help:"The relay's slot, if the database has several."`
	Since    *time.Time       `type:"when" placeholder:"WHEN" help:"Rows written at or after an RFC 3339 time, or this long ago (10m)."`
	Until    *time.Time       `type:"when" placeholder:"WHEN" help:"Rows written before an RFC 3339 time, or this long ago."`
	Key      *string          `placeholder:"KEY" help:"Rows with this aggregateid."`
	Type     *string          `placeholder:"TYPE" help:"Rows with this type."`
	All      bool             `help:"Every row that the outbox still has."`
	NoWait   bool             `help:"Return once the relay has been asked."`
	JSON     bool             `help:"Print JSON."`
}

func (c *backfillCmd) Run(ctx context.Context, log *slog.Logger, out cli.Output) error {
	rows := ledger.Range{Since: c.Since, Until: c.Until, Key: c.Key, Type: c.Type}
	if c.All != (rows == ledger.Range{}) {
		return cli.Usagef("choose rows with --since, --until, --key or --type, or else give --all")
	}
	if c.Since != nil && c.Until != nil && !c.Since.Before(*c.Until) {
		return cli.Usagef("--since must be before --until")
	}
	pool, err := c.Database.Pool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	relay, err := ledger.OwnRelay(ctx, pool, c.Slot)
	if err != nil {
		return err
	}
	backfill, err := ledger.Request(ctx, pool, relay.Slot, relay.Tables[0], "requested", rows)
	if err != nil {
		return err
	}
	if !c.NoWait {
		err = cli.Await(ctx, func() (done bool, err error) {
			backfill, err = ledger.ReadBackfill(ctx, pool, backfill.ID)
			return backfill.FinishedAt != nil, err
		}, func() { log.Info("waiting for the relay", "slot", relay.Slot, "sent", backfill.Sent) })
	}
	switch {
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("stopped waiting; the relay on slot %s will still carry out the backfill", relay.Slot)
	case err != nil:
		return err
	case c.JSON:
		return out.JSON(backfill)
	case c.NoWait:
		out.Printf("Asked the relay on slot %s. `postern status` shows its progress.\n", relay.Slot)
	default:
		out.Printf("Rows sent again: %d.\n", backfill.Sent)
	}
	return nil
}
