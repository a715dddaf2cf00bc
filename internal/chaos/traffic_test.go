package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/chaos/counter"
	"github.com/postern/postern/producer"
	"github.com/postern/postern/schemas"
)

const (
	keyCount = 1000
	writers  = 4
	// moreThanABatch rows cannot all reach Kafka together.
	moreThanABatch = 5000
)

// traffic is the writers' own record.
type traffic struct {
	numbers   atomic.Int64
	committed atomic.Int64 // events
	wanted    atomic.Int64 // below this many, the writers hurry

	mu           sync.Mutex
	transactions []*transaction
	poison       map[string]Write
}

// transaction is one attempt to publish.
type transaction struct {
	pgx.Tx
	number  int64
	writes  []Write
	undone  []Write // in a savepoint that was rolled back
	outcome Outcome
}

// bump is an event to be.
type bump struct {
	key    string
	poison Poison
	late   bool // for the topic that does not exist at first
}

func (w *world) randomKey() string { return fmt.Sprintf("k-%03d", w.rand.IntN(keyCount)) }

func (w *world) randomBumps(n int) []bump {
	bumps := make([]bump, n)
	for i := range bumps {
		bumps[i].key = w.randomKey()
	}
	return bumps
}

// begin bumps the counters and publishes an event for each bump. The caller must end the transaction.
func (w *world) begin(ctx context.Context, bumps []bump) (tx *transaction, err error) {
	tx = &transaction{number: w.traffic.numbers.Add(1), outcome: RolledBack}
	w.traffic.mu.Lock()
	w.traffic.transactions = append(w.traffic.transactions, tx)
	w.traffic.mu.Unlock()
	if tx.Tx, err = w.source.Begin(ctx); err != nil {
		return nil, err
	}
	before, err := tx.lock(ctx, bumps)
	if err == nil {
		err = w.publish(ctx, tx, bumps, before)
	}
	if err != nil {
		return nil, errors.Join(err, tx.Rollback(ctx))
	}
	return tx, nil
}

// lock raises the counters, in key order so that writers cannot deadlock, and returns their old values.
func (tx *transaction) lock(ctx context.Context, bumps []bump) (map[string]int64, error) {
	keys := make([]string, len(bumps))
	for i, b := range bumps {
		keys[i] = b.key
	}
	rows, _ := tx.Query(ctx, `
		WITH noted AS (INSERT INTO transactions VALUES ($2))
		INSERT INTO counters SELECT key, count(*) FROM unnest($1::text[]) key GROUP BY key ORDER BY key
		ON CONFLICT (key) DO UPDATE SET n = counters.n + excluded.n RETURNING key, n`, keys, tx.number)
	values := map[string]int64{}
	var key string
	var n int64
	_, err := pgx.ForEachRow(rows, []any{&key, &n}, func() error { values[key] = n; return nil })
	for _, key := range keys {
		values[key]--
	}
	return values, err
}

func (w *world) publish(ctx context.Context, tx *transaction, bumps []bump, counters map[string]int64) error {
	var pending []schemas.Event
	for i, b := range bumps {
		counters[b.key]++
		write := Write{Poison: b.poison, Event: Event{fmt.Sprintf("e-%d-%d", tx.number, i), counter.Bumped{
			Key: b.key, N: counters[b.key], Amount: w.rand.Int64() | 1, Note: notes[w.rand.IntN(len(notes))], Cursed: b.poison == Cursed,
		}}}
		tx.writes = append(tx.writes, write)
		meta := producer.Meta{ID: write.ID, AggregateType: w.name}
		if b.late {
			meta.AggregateType = w.late()
		}
		if b.poison == "" || b.poison == Cursed {
			pending = append(pending, producer.With(write.Bumped, meta))
			continue
		}
		if err := producer.Publish(ctx, tx.Tx, pending...); err != nil {
			return err
		}
		pending = nil
		if err := w.insertPoison(ctx, tx, write); err != nil {
			return err
		}
	}
	return producer.Publish(ctx, tx.Tx, pending...)
}

var notes = []string{"", "plain", `"quoted" \ and	tabbed`, "añejo 🚪", "two\nlines"}

// insertPoison goes past Publish, which would refuse the event.
func (w *world) insertPoison(ctx context.Context, tx *transaction, write Write) error {
	w.traffic.mu.Lock()
	if w.traffic.poison == nil {
		w.traffic.poison = map[string]Write{}
	}
	w.traffic.poison[write.ID] = write
	w.traffic.mu.Unlock()

	eventType, row := "Bumped", struct {
		counter.Bumped
		Secret string `json:"secret,omitempty"`
	}{Bumped: write.Bumped}
	switch write.Poison {
	case Leaky:
		row.Secret = "must not leave"
	case Oversized:
		row.Note = strings.Repeat("x", 2<<20)
	default:
		eventType = "Unheard"
	}
	payload, err := json.Marshal(row)
	if err == nil {
		_, err = tx.Exec(ctx, "INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload) VALUES ($1, $2, $3, $4, $5)",
			write.ID, w.name, write.Key, eventType, payload)
	}
	return err
}

// publishAndUndo publishes one more event in a savepoint, and rolls that back.
func (w *world) publishAndUndo(ctx context.Context, tx *transaction) error {
	savepoint, err := tx.Begin(ctx)
	if err != nil {
		return err
	}
	write := Write{Event: Event{fmt.Sprintf("e-%d-undone", tx.number), tx.writes[0].Bumped}, Outcome: RolledBack}
	tx.undone = append(tx.undone, write)
	err = producer.Publish(ctx, savepoint, producer.With(write.Bumped, producer.Meta{ID: write.ID, AggregateType: w.name}))
	return errors.Join(err, savepoint.Rollback(ctx))
}

func (w *world) commit(ctx context.Context, tx *transaction) error {
	tx.outcome = Unknown
	if err := tx.Commit(ctx); err != nil {
		return err
	}
	tx.outcome = Committed
	w.traffic.committed.Add(int64(len(tx.writes)))
	return nil
}

// write tries until one transaction with these bumps is known to have committed.
func (w *world) write(bumps ...bump) {
	w.t.Helper()
	w.outlast("a transaction commits", func(ctx context.Context) error {
		tx, err := w.begin(ctx, bumps)
		if err != nil {
			return err
		}
		return w.commit(ctx, tx)
	})
}

// fill writes until this many events have committed.
func (w *world) fill(events int64) {
	for left := events - w.traffic.committed.Load(); left > 0; left = events - w.traffic.committed.Load() {
		w.write(w.randomBumps(int(min(left, 1+w.rand.Int64N(500))))...)
	}
}

// startWriters keeps transactions of all sizes and outcomes coming, until stop.
func (w *world) startWriters() (stop func()) {
	var running sync.WaitGroup
	var stopped atomic.Bool
	for i := range uint64(writers) {
		writer := w.fork(w.t, 100+i)
		running.Go(func() {
			for ctx := context.Background(); !stopped.Load(); writer.linger(40 * time.Millisecond) {
				_ = writer.attempt(ctx) // its outcome is on record
			}
		})
	}
	stop = func() { stopped.Store(true); running.Wait() }
	w.t.Cleanup(stop)
	return stop
}

func (w *world) attempt(ctx context.Context) error {
	size := 1
	if w.traffic.committed.Load() < w.traffic.wanted.Load() {
		size = 1 + w.rand.IntN([]int{1, 10, 50, 200}[w.rand.IntN(4)])
	}
	tx, err := w.begin(ctx, w.randomBumps(size))
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	switch w.rand.IntN(10) {
	case 0:
		return nil
	case 1:
		if err := w.publishAndUndo(ctx, tx); err != nil {
			return err
		}
	case 2: // later transactions commit first
		w.linger(30 * time.Millisecond)
	}
	return w.commit(ctx, tx)
}

// writes joins the record with the sorted numbers of the transactions that the source database kept.
// No writer may be running.
func (t *traffic) writes(stored []int64) (all []Write) {
	for _, tx := range t.transactions {
		_, kept := slices.BinarySearch(stored, tx.number)
		for _, write := range tx.writes {
			write.Outcome, write.Stored = tx.outcome, kept
			all = append(all, write)
		}
		all = append(all, tx.undone...)
	}
	return all
}

// pad writes WAL that holds no event, and returns a position within it.
func (w *world) pad(bytes int) string {
	return value[string](w, w.source, "SELECT pg_logical_emit_message(true, 'padding', repeat('x', $1))::text", bytes)
}
