package console

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/subjects"
)

const (
	// patience is how long a page waits for a reading of the registry before it shows what there is.
	patience = 400 * time.Millisecond
	// A reading is good for a second, and for ten times as long as it took, which spares a large registry.
	leastFreshness  = time.Second
	freshnessFactor = 10
)

// listing is one reading of the registry.
type listing struct {
	entries []entry // by subject
	partial bool    // only the names are known yet
	err     error   // of the last attempt; the entries are then older
	expires time.Time
}

// catalogue reads the registry in the background, when a page asks and the last reading has expired. Some registries
// give their schemas only one by one, so the first reading publishes the names ahead of the rest.
type catalogue struct {
	registry *subjects.Client
	wanted   chan struct{}
	mu       sync.Mutex
	current  listing
	finished chan struct{} // closed when the reading under way, or the next, ends
}

func newCatalogue(registry *subjects.Client) *catalogue {
	return &catalogue{registry: registry, wanted: make(chan struct{}, 1), finished: make(chan struct{}), current: listing{partial: registry != nil}}
}

func (c *catalogue) state() (listing, chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current, c.finished
}

func (c *catalogue) read(ctx context.Context) listing {
	current, finished := c.state()
	if c.registry == nil || time.Now().Before(current.expires) {
		return current
	}
	select {
	case c.wanted <- struct{}{}:
	default:
	}
	select {
	case <-finished:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	current, _ = c.state()
	return current
}

func (c *catalogue) run(ctx context.Context) {
	for c.registry != nil && ctx.Err() == nil {
		if current, _ := c.state(); time.Now().After(current.expires) {
			c.refresh(ctx, current)
		}
		select {
		case <-ctx.Done():
		case <-c.wanted:
		}
	}
}

func (c *catalogue) refresh(ctx context.Context, last listing) {
	began := time.Now()
	if last.partial {
		names, _ := c.registry.Names(ctx) // the whole reading reports an outage
		last.entries = make([]entry, len(names))
		for i, name := range names {
			last.entries[i] = newEntry(name, nil)
		}
		c.mu.Lock()
		c.current = last
		c.mu.Unlock()
	}
	next := last
	all, err := c.registry.Catalogue(ctx)
	if next.err, next.expires = err, time.Now().Add(leastFreshness); err == nil {
		next.entries, next.partial = c.describe(ctx, all, last.entries), false
		next.expires = next.expires.Add(freshnessFactor * time.Since(began))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.finished)
	c.current, c.finished = next, make(chan struct{})
}

// describe parses only the schemas that have changed.
func (c *catalogue) describe(ctx context.Context, all subjects.Catalogue, earlier []entry) []entry {
	known := map[string]*avro.Schema{}
	for _, e := range earlier {
		known[e.text] = e.Schema
	}
	entries := make([]entry, 0, len(all))
	for _, subject := range slices.Sorted(maps.Keys(all)) {
		latest := all[subject][len(all[subject])-1]
		schema := known[latest.Schema.Schema]
		if schema == nil || len(latest.References) > 0 {
			schema, _ = c.registry.Parse(ctx, latest) // the subject's own page says why it has no fields
		}
		e := newEntry(subject, schema)
		e.Revisions, e.Format, e.text = len(all[subject]), latest.Type.String(), latest.Schema.Schema
		entries = append(entries, e)
	}
	return entries
}
