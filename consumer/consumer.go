// Package consumer applies events to a service's Postgres database, each once.
//
// Register typed handlers with [Handle] or [HandleBatch], then feed them from Kafka with
// [Consumer.Run], over HTTP with [Consumer.Callbacks], or both. An event is checked against the
// [Trust] first. Its handler then runs in the transaction that records the event in the inbox and
// moves the consumer's offset, so that all three happen or none does.
//
// A handler may run more than once for an event, because a transaction that fails is run again.
// Only what it does in that transaction happens once.
package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/parked"
)

// Config describes a consumer. Name and Trust are required; any other field takes its default when zero.
type Config struct {
	// Name identifies the consumer in the inbox and is its Kafka group. Processes that share a name
	// share the work, and must have the same handlers.
	Name string
	// Trust says whose events to accept.
	Trust *Trust

	// BatchSize is the most events in one transaction. The default is 1,000. Slow handlers get fewer,
	// so that a transaction takes about a second at most.
	BatchSize int
	// Workers is the most partitions that have a transaction open at once. The default is one less
	// than the pool's size.
	Workers int
	// Timeout ends a transaction, which is then tried again. The default is 30 seconds.
	Timeout time.Duration
	// Attempts is how often a handler may fail on an event alone, with an error that is neither
	// [Permanent] nor [Transient], before the event is parked. The default is 3.
	Attempts int
	// PauseAfter is how many keys may fail in a row, with no event applied between them, before the
	// consumer pauses instead of parking more, until an event applies or `postern parked resume` is run.
	// The default is 100. A negative number parks them all.
	PauseAfter int

	// Retention is how long the inbox remembers an event. It should exceed the time in which the event
	// can arrive again: the outbox's retention plus the topic's. The default is 14 days.
	Retention time.Duration
	// ClockTolerance is how far the clock of a callback's sender may be from this one. The default is a
	// minute. An event's own time may lie that far in the future, or 5 minutes if that is more.
	ClockTolerance time.Duration

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Consumer is a set of handlers and their inbox. Register every handler before it gets events.
type Consumer struct {
	config  Config
	pool    *pgxpool.Pool
	log     *slog.Logger
	inbox   inbox.Inbox
	parked  parked.Owner
	routes  routes
	workers chan struct{}
	stats   stats
	sampler sampler
}

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._:-]*$`)

// New returns a consumer that keeps its inbox in pool's database, where
// `postern migrate --for consumer` has made the tables. It does not connect yet.
func New(pool *pgxpool.Pool, config Config) (*Consumer, error) {
	switch {
	case pool == nil:
		return nil, errors.New("consumer: the pool is nil")
	case !validName.MatchString(config.Name) || utf8.RuneCountInString(config.Name) > 200:
		return nil, fmt.Errorf("consumer: Config.Name %q must be 1 to 200 letters, digits and . _ : -, such as \"billing\"", config.Name)
	case config.Trust == nil:
		return nil, errors.New("consumer: Config.Trust is required; use LoadTrust, or TrustUnsigned for producers that do not sign")
	case min(config.BatchSize, config.Workers, config.Attempts) < 0 || min(config.Timeout, config.Retention, config.ClockTolerance) < 0:
		return nil, errors.New("consumer: of Config's numbers, only PauseAfter may be negative")
	}
	config.BatchSize = cmp.Or(config.BatchSize, 1000)
	config.Workers = cmp.Or(config.Workers, max(1, int(pool.Config().MaxConns)-1))
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	config.Attempts = cmp.Or(config.Attempts, 3)
	config.PauseAfter = cmp.Or(config.PauseAfter, 100)
	config.Retention = cmp.Or(config.Retention, 14*24*time.Hour)
	config.ClockTolerance = cmp.Or(config.ClockTolerance, time.Minute)
	return &Consumer{
		config:  config,
		pool:    pool,
		log:     cmp.Or(config.Logger, slog.Default()).With("consumer", config.Name),
		inbox:   inbox.Inbox(config.Name),
		parked:  parked.Consumer(config.Name),
		routes:  routes{byName: map[string][]*handler{}, topics: map[string]*topicRoute{}},
		stats:   stats{counts: Stats{Refused: map[string]int64{}}, skips: map[typeVersion]bool{}},
		workers: make(chan struct{}, config.Workers),
	}, nil
}
