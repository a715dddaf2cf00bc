package webhook

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/monitor"
)

type message = consumer.Message[consumer.Raw]

type endpoint struct {
	name, url string
	config    *Config
	client    *http.Client
	pool      *pgxpool.Pool
	consumer  *consumer.Consumer
	slots     chan struct{} // one for each key that is being sent

	resumeAt atomic.Pointer[time.Time] // from the latest Retry-After
	stopped  atomic.Pointer[string]

	// answered holds, for each partition, the offsets that the endpoint accepted in a batch that then
	// failed. The consumer runs such a batch again event by event, and these need not be sent twice.
	mu       sync.Mutex
	answered map[partition]map[int64]bool
}

type partition struct {
	topic  string
	number int32
}

func newEndpoint(ctx context.Context, database *pgxpool.Config, config *Config, target Endpoint, client *http.Client) (*endpoint, error) {
	pool, err := pgxpool.NewWithConfig(ctx, database)
	if err != nil {
		return nil, err
	}
	e := &endpoint{
		name: target.Name, url: target.URL, config: config, client: client, pool: pool,
		slots: make(chan struct{}, config.Concurrency), answered: map[partition]map[int64]bool{},
	}
	e.consumer, err = consumer.New(pool, consumer.Config{
		Name: e.consumerName(), Trust: config.Trust, Attempts: config.Attempts, Logger: config.Log,
		Timeout: max(3*config.Timeout, 30*time.Second),
	})
	if err != nil {
		pool.Close()
		return nil, err
	}
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(config.Topics))) {
		consumer.HandleRawBatch(e.consumer, topic, e.handle)
	}
	return e, nil
}

func (e *endpoint) consumerName() string { return "webhook." + e.config.Source + "." + e.name }

func (e *endpoint) monitor() monitor.Consumer {
	return monitor.Consumer{Name: e.consumerName(), DB: e.pool, Stats: func() consumer.Stats {
		stats := e.consumer.Stats()
		if reason := e.stopped.Load(); reason != nil {
			stats.Paused = *reason
		}
		return stats
	}}
}

// handle sends a batch: keys side by side, and each key's events one after another (Ordered).
// The inbox records them only after the endpoint has answered, so a crash repeats and never loses.
func (e *endpoint) handle(ctx context.Context, _ pgx.Tx, ms []message) error {
	var (
		sending  sync.WaitGroup
		mu       sync.Mutex
		first    error
		accepted []*message
		failures atomic.Int64
	)
	for _, run := range e.byKey(ms) {
		e.slots <- struct{}{}
		if failures.Load() >= int64(cap(e.slots)) { // the endpoint is down; do not try every key on it
			<-e.slots
			break
		}
		sending.Go(func() {
			defer func() { <-e.slots }()
			n, err := e.sendInOrder(ctx, run)
			if err != nil {
				failures.Add(1)
			}
			mu.Lock()
			defer mu.Unlock()
			first, accepted = cmp.Or(first, err), append(accepted, run[:n]...)
		})
	}
	sending.Wait()
	if first != nil && len(ms) > 1 {
		e.remember(accepted)
	}
	return first
}

// byKey groups the events that are to be sent. One without a key has no order to keep.
func (e *endpoint) byKey(ms []message) (runs [][]*message) {
	index := map[string]int{}
	for i := range ms {
		m := &ms[i]
		// Its key vouches for one producer, so it never lends that name to another's event (Authentic).
		if m.Producer != e.config.Source || len(e.config.Types) > 0 && !slices.Contains(e.config.Types, m.Type) {
			continue
		}
		at, seen := index[m.Key]
		if !seen || m.Event.Key == nil {
			at, runs = len(runs), append(runs, nil)
			index[m.Key] = at
		}
		runs[at] = append(runs[at], m)
	}
	return runs
}

// sendInOrder returns how many of the events were accepted before the first failure.
func (e *endpoint) sendInOrder(ctx context.Context, run []*message) (int, error) {
	for i, m := range run {
		if e.recall(m) {
			continue
		}
		if err := e.send(ctx, m); err != nil {
			return i, err
		}
	}
	return len(run), nil
}

// remember replaces what was known of these events' partitions, which bounds it by a batch each.
func (e *endpoint) remember(accepted []*message) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, m := range accepted {
		e.answered[partition{m.Topic, m.Partition}] = map[int64]bool{}
	}
	for _, m := range accepted {
		e.answered[partition{m.Topic, m.Partition}][m.Offset] = true
	}
}

func (e *endpoint) recall(m *message) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	offsets := e.answered[partition{m.Topic, m.Partition}]
	defer delete(offsets, m.Offset)
	return offsets[m.Offset]
}
