package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/schemas/campus"
)

type booked = consumer.Message[campus.AulaReservada]

func count(ctx context.Context, tx pgx.Tx, m booked) error {
	_, err := tx.Exec(ctx, "INSERT INTO counters AS c VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET n = c.n + 1", m.Event.ReservaID)
	return err
}

func countAll(ctx context.Context, tx pgx.Tx, ms []booked) error {
	keys := make([]string, len(ms))
	for i := range ms {
		keys[i] = ms[i].Event.ReservaID
	}
	_, err := tx.Exec(ctx, `INSERT INTO counters AS c SELECT key, count(*) FROM unnest($1::text[]) key GROUP BY key
		ON CONFLICT (key) DO UPDATE SET n = c.n + excluded.n`, keys)
	return err
}

// form is one way to consume.
type form struct {
	name     string
	events   int
	config   consumer.Config
	setBased bool
	unsigned bool
}

// consumers times each form on backlogs that the relay sent, from Run to the last commit.
func (w *world) consumers() {
	defer w.scope()()
	url, pool := w.database()
	w.run("migrate", "--database", url, "--for", "consumer")
	inbox := w.scaled(5_000_000)
	w.exec(pool, `INSERT INTO postern.inbox (consumer, producer, id, version, fingerprint, event_time)
		SELECT 'bench', $1, `+idOf+`, 1, decode(md5(n::text), 'hex'), now() FROM generate_series(1, $2::int) n`, source, inbox)
	w.exec(pool, "CREATE TABLE counters (key text PRIMARY KEY, n bigint NOT NULL)")
	w.exec(pool, "INSERT INTO counters SELECT 'r-' || n, 0 FROM generate_series(0, $1::int) n", manyRows.keys)
	relays := map[bool]*contender{false: w.contender(posternSigned), true: w.contender(posternUnsigned)}
	for _, c := range relays {
		c.start()
	}
	forms := []form{
		{name: "A transaction per event, one at a time", events: 15_000, config: consumer.Config{BatchSize: 1, Workers: 1}},
		{name: "A transaction per event, partitions in parallel", events: 20_000, config: consumer.Config{BatchSize: 1}},
		{name: "Plain handlers", events: 100_000},
		{name: "Set-based", events: 200_000, setBased: true},
		{name: "Set-based, not verifying", events: 200_000, setBased: true, unsigned: true},
	}
	rates := make([][]float64, len(forms))
	for range w.Runs {
		for i, f := range forms {
			c, events := relays[f.unsigned], w.scaled(f.events)
			c.newTopic(manyRows.partitions)
			c.written = inbox
			c.write(manyRows, events)
			c.awaitRecords(events)
			inbox += events
			w.exec(pool, "VACUUM ANALYZE counters")
			w.exec(pool, "CHECKPOINT")
			rates[i] = append(rates[i], w.consume(pool, f, c.topic, events))
			w.log.Info("consumed", "form", f.name, "rate", rate(rates[i][len(rates[i])-1]))
		}
	}
	w.table(fmt.Sprintf("Consumer, verifying, with an inbox of %d rows", w.scaled(5_000_000)), "Form", "Events", "Beside the first", "Beside the second")
	for i, f := range forms {
		w.row(f.name, rate(median(rates[i])), ratio(median(rates[i]), median(rates[0])), ratio(median(rates[i]), median(rates[1])))
	}
}

func (w *world) consume(pool *pgxpool.Pool, f form, topic string, events int) float64 {
	effects := func() (sum int) {
		check(pool.QueryRow(w.ctx, "SELECT sum(n) FROM counters").Scan(&sum))
		return sum
	}
	f.config.Name, f.config.Logger, f.config.Trust = "bench", slog.New(slog.DiscardHandler), consumer.TrustUnsigned(source)
	if !f.unsigned {
		f.config.Trust = must(consumer.LoadTrust(w.path("trust.yaml")))
	}
	c := must(consumer.New(pool, f.config))
	if f.setBased {
		consumer.HandleBatch(c, countAll)
	} else {
		consumer.Handle(c, count)
	}
	before := effects()
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	ended := make(chan error, 1)
	began := time.Now()
	go func() {
		ended <- c.Run(ctx, consumer.KafkaConfig{Brokers: w.kafka.Addrs(), Registry: w.registry, Topics: []string{topic}})
	}()
	w.await("the consumer has applied its backlog", func() bool { return c.Stats().Applied >= int64(events) || len(ended) > 0 })
	took := time.Since(began)
	stop()
	check(<-ended)
	if applied := effects() - before; applied != events {
		failf("%s: %d effects of %d events", f.name, applied, events)
	}
	return float64(events) / took.Seconds()
}
