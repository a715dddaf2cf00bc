// Package direct is the way into a consumer that skips the trust checks. It is internal so that
// only consumertest can take it.
package direct

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/schemas"
)

// Event is an event to deliver. An empty ID or Key comes from the field that the contract names.
type Event struct {
	Value    schemas.Event // nil for a tombstone
	Producer string
	ID       string
	Key      string
	Time     time.Time
	Headers  map[string]string
}

// Result is what became of an event that was not refused.
type Result struct {
	Duplicate bool
	Reply     inbox.Reply
}

// Entrance leads into one consumer.
type Entrance struct {
	Pool    *pgxpool.Pool
	Deliver func(ctx context.Context, events []Event) ([]Result, error)
}

// Open returns the entrance of a *consumer.Consumer, a type that cannot be named here. That package sets it.
var Open func(consumer any) Entrance
