package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

var quiet = slog.New(slog.DiscardHandler)

// benchWorld has a durable Postgres of its own, whose inbox has 5 million rows if the run is long.
func benchWorld(b *testing.B) *world {
	w := newWorldAt(b, rig.NewPostgres(b, rig.PostgresConfig{Settings: []string{"fsync=on", "max_wal_size=4GB"}}).Database(b))
	rows := 100_000
	if rig.Long() {
		rows = 5_000_000
	}
	w.exec(`INSERT INTO postern.inbox (consumer, producer, id, version, fingerprint, event_time)
		SELECT 'bench', $1, lpad(n::text, 36, '0'), 1, decode(md5(n::text), 'hex'), now() FROM generate_series(1, $2::int) n`, source, rows)
	w.exec("CREATE TABLE counters (key text PRIMARY KEY, n bigint NOT NULL)")
	w.exec("VACUUM ANALYZE")
	w.exec("CHECKPOINT")
	return w
}

func (w *world) backlog(b *testing.B) {
	w.TB = b
	w.withTopic(6)
	events := make([]schemas.Event, b.N)
	for i := range events {
		events[i] = booking(uuid.Must(uuid.NewV7()).String(), fmt.Sprint("r-", i%100_000))
	}
	for chunk := range slices.Chunk(events, 5000) {
		w.publish(chunk...)
	}
}

func awaitRate(b *testing.B, w *world, c *consumer.Consumer) {
	w.awaitStats(c, "all are applied", func(s consumer.Stats) bool { return s.Applied == int64(b.N) })
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
}

func count(ctx context.Context, tx pgx.Tx, m booked) error {
	_, err := tx.Exec(ctx, "INSERT INTO counters AS c VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET n = c.n + 1", m.Event.ReservaID)
	return err
}

func countAll(ctx context.Context, tx pgx.Tx, ms []booked) error {
	keys := make([]string, len(ms))
	for i, m := range ms {
		keys[i] = m.Event.ReservaID
	}
	_, err := tx.Exec(ctx, `INSERT INTO counters AS c SELECT key, count(*) FROM unnest($1::text[]) key GROUP BY key
		ON CONFLICT (key) DO UPDATE SET n = c.n + excluded.n`, keys)
	return err
}

// BenchmarkDrain times a signed backlog from Run to its last commit. Give it a size, such as -benchtime 200000x.
func BenchmarkDrain(b *testing.B) {
	w := benchWorld(b)
	for _, form := range []string{"set-based", "plain", "transaction-per-event"} {
		b.Run(form, func(b *testing.B) {
			w.backlog(b)
			config := consumer.Config{Name: "bench", Logger: quiet}
			if form == "transaction-per-event" {
				config.BatchSize = 1
			}
			c := w.consumer(config)
			if form == "set-based" {
				consumer.HandleBatch(c, countAll)
			} else {
				consumer.Handle(c, count)
			}
			b.ReportAllocs()
			b.ResetTimer()
			w.run(c)
			awaitRate(b, w, c)
		})
	}
}

// BenchmarkRetry times the release of events that wait behind one failure for each of 50 keys.
func BenchmarkRetry(b *testing.B) {
	w := newWorld(b).withTopic(6)
	for chunk := range slices.Chunk(bookings(0, b.N, 50), 5000) {
		w.publish(chunk...)
	}
	refusing := w.consumer(consumer.Config{Logger: quiet})
	consumer.Handle(refusing, func(context.Context, pgx.Tx, booked) error { return consumer.Permanent(context.Canceled) })
	start := time.Now()
	stop := w.run(refusing)
	w.settled()
	parking := time.Since(start)
	stop()
	w.mark(parked.MarkRetry, "")
	c := w.recorder(consumer.Config{Logger: quiet})
	b.ResetTimer()
	w.run(c)
	awaitRate(b, w, c)
	b.ReportMetric(float64(b.N)/parking.Seconds(), "parked/s")
}

func BenchmarkCallbacks(b *testing.B) {
	w := benchWorld(b)
	c := w.consumer(consumer.Config{Name: "bench"})
	consumer.Handle(c, effect[campus.AulaReservada])
	handler, requests := handlerOf(c), make(chan *http.Request, b.N)
	for _, event := range bookings(0, b.N, b.N) {
		requests <- w.callback(event)
	}
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if got := answer(handler, <-requests); got != "204" {
				b.Error(got)
			}
		}
	})
	awaitRate(b, w, c)
}
