// Package consumertest delivers events to a consumer's handlers through its real inbox, with no
// Kafka, registry or keys. It needs only the consumer's database.
package consumertest

import (
	"cmp"
	"testing"
	"time"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/inbox/direct"
	"github.com/postern/postern/schemas"
)

// Inbox delivers events to one consumer.
type Inbox struct {
	t        testing.TB
	entrance direct.Entrance
}

// New returns the inbox of c, and makes its tables if the database has none.
func New(t testing.TB, c *consumer.Consumer) *Inbox {
	t.Helper()
	entrance := direct.Open(c)
	var exists bool
	err := entrance.Pool.QueryRow(t.Context(), "SELECT to_regclass('postern.inbox') IS NOT NULL").Scan(&exists)
	if err == nil && !exists {
		_, err = entrance.Pool.Exec(t.Context(), ddl.Script(ddl.Consumer...))
	}
	if err != nil {
		t.Fatalf("consumertest: make the inbox's tables: %v", err)
	}
	return &Inbox{t, entrance}
}

// Result is what became of an event.
type Result struct {
	Duplicate bool
	// Status and Body are what its handler gave to Reply, now or the first time. Status is 0 if nothing.
	Status int
	Body   []byte
}

// Deliver applies events in one transaction. It fails the test if a handler fails, or if an event
// has no handler or is refused.
func (in *Inbox) Deliver(events ...schemas.Event) []Result {
	in.t.Helper()
	results, err := in.Try(events...)
	if err != nil {
		in.t.Fatalf("consumertest: %v", err)
	}
	return results
}

// Try is Deliver for a test that expects an error. A handler's error is wrapped, and undoes all the events.
func (in *Inbox) Try(events ...schemas.Event) ([]Result, error) {
	given := make([]direct.Event, len(events))
	for i, event := range events {
		described, ok := event.(withMeta)
		if !ok {
			described.Event = event
		}
		m := described.meta
		given[i] = direct.Event{
			Value: described.Event, Producer: cmp.Or(m.Producer, "test"), ID: m.ID, Key: m.Key, Time: m.Time, Headers: m.Headers,
		}
	}
	delivered, err := in.entrance.Deliver(in.t.Context(), given)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(delivered))
	for i, d := range delivered {
		results[i] = Result{Duplicate: d.Duplicate, Status: d.Reply.Status, Body: d.Reply.Body}
	}
	return results, nil
}

// Meta is what a test may say of an event beside its fields.
type Meta struct {
	Producer string    // by default "test"
	ID       string    // by default the contract's id field, or else a new one
	Key      string    // by default the contract's key field
	Time     time.Time // by default now
	Headers  map[string]string
}

type withMeta struct {
	schemas.Event
	meta Meta
}

// With returns event with meta, for Deliver and Try.
func With(event schemas.Event, meta Meta) schemas.Event { return withMeta{event, meta} }

// Tombstone returns a tombstone of key, for Deliver and Try.
func Tombstone(key string) schemas.Event { return withMeta{meta: Meta{Key: key}} }
