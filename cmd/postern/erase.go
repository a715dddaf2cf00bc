package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/preflight"
	"github.com/postern/postern/relay"
)

type eraseCmd struct {
	parkedStore `embed:""`

	Key       string        `required:"" placeholder:"KEY" help:"The aggregateid whose payloads go."`
	Topic     string        `placeholder:"NAME" help:"Erase parked events of this topic only."`
	Tombstone bool          `help:"Have the relay send a signed tombstone for the key to --topic."`
	Timeout   time.Duration `default:"1m" help:"How long to wait for the relay to deliver the key's rows."`

	actorFlags `embed:""`
}

type erased struct {
	Delivered int64 `json:"delivered"`
	Parked    int64 `json:"parked"`
	Tombstone bool  `json:"tombstone"`
}

func (c *eraseCmd) Run(ctx context.Context, log *slog.Logger, out cli.Output) error {
	if err := contract.CheckTopic(c.Topic); c.Tombstone && err != nil {
		return cli.Usagef("--tombstone needs a --topic: %w", err)
	}
	pool, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	outbox, err := preflight.FindTable(ctx, pool, relay.DefaultTable)
	if err != nil {
		return err
	}
	if c.Tombstone && !outbox.Own {
		return errors.New("a tombstone goes through postern.outbox, which this database does not have")
	}
	report := erased{Tombstone: c.Tombstone}
	// The outbox comes first: once the relay has passed a row, it is in Kafka or parked.
	if outbox.Own {
		if report.Delivered, err = c.eraseDelivered(ctx, log, pool, outbox.Name); err != nil {
			return err
		}
	}
	if report.Parked, err = parked.Erase(ctx, pool, c.Topic, []byte(c.Key), c.actor()); err != nil {
		return err
	}
	if c.Tombstone {
		_, err = pool.Exec(ctx, "INSERT INTO "+outbox.Name+` (aggregatetype, aggregateid, type, payload)
			VALUES ('postern', $1, $2, json_build_object('topic', $3::text))`,
			c.Key, envelope.TombstoneType, c.Topic)
		if err != nil {
			return fmt.Errorf("publish the tombstone: %w", err)
		}
	}
	if c.JSON {
		return out.JSON(report)
	}
	out.Printf("Erased %d delivered and %d parked events.\n", report.Delivered, report.Parked)
	if c.Tombstone {
		out.Printf("The relay sends a tombstone to %s.\n", c.Topic)
	}
	return nil
}

// eraseDelivered waits for the relays, because deleting a row that is still owed could lose it (No loss).
func (c *eraseCmd) eraseDelivered(ctx context.Context, log *slog.Logger, pool *pgxpool.Pool, table string) (int64, error) {
	var found bool
	if err := pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+table+" WHERE aggregateid = $1)", c.Key).Scan(&found); !found {
		return 0, err
	}
	if relays, err := ledger.Relays(ctx, pool); err != nil {
		return 0, err
	} else if len(relays) == 0 {
		return 0, errors.New("no relay has run here, so the key's rows are not delivered; start one, and erase again")
	}
	mark, err := ledger.Now(ctx, pool, table)
	if err != nil {
		return 0, err
	}
	waiting, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var behind []string
	err = cli.Await(waiting, func() (done bool, err error) {
		behind, err = mark.Behind(ctx, pool, table)
		return len(behind) == 0, err
	}, func() { log.Info("waiting for the key's rows to be delivered", "slots", behind) })
	if errors.Is(err, context.DeadlineExceeded) {
		return 0, fmt.Errorf("nothing was erased: the relays on %v have not caught up; see `postern status`", behind)
	}
	if err != nil {
		return 0, err
	}
	return mark.Delete(ctx, pool, table, &c.Key)
}
