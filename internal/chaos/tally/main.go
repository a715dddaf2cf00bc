// Tally is the fault test's consumer. It uses only the public API, and its effect is not idempotent:
// it appends each event to a list and adds one to its key's total.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/chaos/counter"
)

var (
	name      = flag.String("name", "", "the consumer's name")
	database  = flag.String("database", "", "its database's URL")
	brokers   = flag.String("brokers", "", "host:port,...")
	registry  = flag.String("registry", "", "the registry's URL")
	topics    = flag.String("topics", "", "topic,...")
	trustFile = flag.String("trust", "", "the trust file")
	instance  = flag.String("instance", "", "a fixed identity in the group, with which a successor takes over at once")
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, *database)
	if err != nil {
		return err
	}
	defer pool.Close()
	trust, err := consumer.LoadTrust(*trustFile)
	if err != nil {
		return err
	}
	c, err := consumer.New(pool, consumer.Config{Name: *name, Trust: trust})
	if err != nil {
		return err
	}
	consumer.HandleBatch(c, apply)

	// Short enough that a frozen member loses its partitions before it wakes.
	options := []kgo.Opt{kgo.SessionTimeout(1500 * time.Millisecond), kgo.HeartbeatInterval(250 * time.Millisecond)}
	if *instance != "" {
		options = append(options, kgo.InstanceID(*instance))
	}
	log.Print("starting")
	return c.Run(ctx, consumer.KafkaConfig{
		Brokers: strings.Split(*brokers, ","), Registry: *registry, Topics: strings.Split(*topics, ","), Options: options,
	})
}

const record = `
WITH event AS (SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::text[], $6::bool[])
	WITH ORDINALITY AS e (id, key, n, amount, note, cursed, place)),
listed AS (INSERT INTO effects (id, key, n, amount, note, cursed) SELECT id, key, n, amount, note, cursed FROM event ORDER BY place)
INSERT INTO totals SELECT key, count(*) FROM event GROUP BY key ORDER BY key
ON CONFLICT (key) DO UPDATE SET n = totals.n + excluded.n`

func apply(ctx context.Context, tx pgx.Tx, ms []consumer.Message[counter.Bumped]) error {
	var (
		ids, keys, notes []string
		ns, amounts      []int64
		cursed           []bool
	)
	for _, m := range ms {
		ids, keys, notes = append(ids, m.ID), append(keys, m.Event.Key), append(notes, m.Event.Note)
		ns, amounts, cursed = append(ns, m.Event.N), append(amounts, m.Event.Amount), append(cursed, m.Event.Cursed)
	}
	// The effect comes first, so that a failure has something to undo.
	if _, err := tx.Exec(ctx, record, ids, keys, ns, amounts, notes, cursed); err != nil {
		return err
	}
	for _, m := range ms {
		if m.Event.Cursed {
			if err := requireCure(ctx, tx, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// requireCure fails in one of a handler's three ways, unless the event is cured.
func requireCure(ctx context.Context, tx pgx.Tx, m consumer.Message[counter.Bumped]) error {
	var cured bool
	if err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM cured WHERE id = $1)", m.ID).Scan(&cured); err != nil || cured {
		return err
	}
	err := errors.New("the event is cursed")
	switch m.Event.N % 3 {
	case 0:
		panic(err)
	case 1:
		return consumer.Permanent(err)
	}
	return err
}
