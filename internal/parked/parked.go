// Package parked is the one store of events that a relay or a consumer could not take.
//
// An owner parks an event as Failed. If the event holds its key, the owner parks that key's later
// events as Waiting (Ordered). Operators only mark events, as Retry or Discard. The running owner
// takes the marked ones with Due, acts, and reports with Settle, which marks what waited behind them.
//
// Where one owner runs in several processes, each transaction that asks Held and then parks takes
// Share first, and each that calls Due and Settle takes Exclude. Otherwise an event could be parked
// behind one that has just left, and wait for ever.
package parked

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// DB is a pool, a connection or a transaction.
type DB interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

// State is where a parked event stands.
type State string

// The first four states are open. The last two are memories, kept while the event could arrive again.
const (
	Failed    State = "failed"    // needs an operator, or other contracts
	Waiting   State = "waiting"   // behind an earlier event of its key
	Retry     State = "retry"     // its owner will try it again
	Discard   State = "discard"   // its owner will drop it
	Discarded State = "discarded" // dropped
	Corrected State = "corrected" // delivered with its Correction
)

const isOpen = "state IN ('failed', 'waiting', 'retry', 'discard')"

// CodeHeld is the reason code of an event that only waits.
const CodeHeld = "held"

// The reason codes of a consumer, beside those of the trust policy.
const (
	CodeStale     = "stale"
	CodeMalformed = "malformed"
	CodeSchema    = "schema"
	CodeConflict  = "conflict"
	CodeHandler   = "handler-failed"
	CodeNoHandler = "no-handler"
	CodeDistrust  = "no-longer-trusted"
)

// Owner is the relay or consumer that parked an event, and alone may deliver it.
type Owner string

const relayPrefix = "relay:"

// Relay returns the owner for the relay on a slot.
func Relay(slot string) Owner { return Owner(relayPrefix + slot) }

// Consumer returns the owner for a consumer.
func Consumer(name string) Owner { return Owner("consumer:" + name) }

// IsRelay reports whether the owner's payloads are JSON text that an operator may correct.
func (o Owner) IsRelay() bool { return strings.HasPrefix(string(o), relayPrefix) }

// Event is one parked event. Text that Postgres cannot store is altered in the descriptive fields;
// Key, Payload and Origin keep every byte.
type Event struct {
	Seq   int64 // given by the store, in parking order
	Owner Owner
	Ref   Ref
	State State
	Holds bool   // an event with no key holds nothing
	Topic string // empty if unknown, which holds the key on every topic
	Key   []byte

	Producer string
	ID       string
	Type     string
	Version  int64

	Code     string // short and stable, for metrics and filters
	Reason   string
	Revision string // a digest of the contracts, if changing them might help; see RetryRevised

	Payload    []byte
	Correction []byte
	Origin     []byte // the rest of the row or record, as JSON that the owner defines

	Attempts  int
	ParkedAt  time.Time
	ChangedAt time.Time
}

// Ref identifies an event within its owner, so that parking it twice stores it once.
type Ref [sha256.Size]byte

// RefOf derives a Ref from whatever tells the owner's events apart.
func RefOf(parts ...[]byte) Ref {
	h := sha256.New()
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint32(nil, uint32(len(part))))
		h.Write(part)
	}
	return Ref(h.Sum(nil))
}

// Key is what a parked event holds back.
type Key struct{ Topic, Key string }

const (
	described = `seq, owner, ref, state, holds, topic, key, producer, event_id, type, version, code, reason, revision,
		attempts, parked_at, changed_at`
	whole = described + ", payload, correction, origin"
)

func scanEvent(row pgx.CollectableRow) (Event, error) {
	var e Event
	var ref []byte
	err := row.Scan(&e.Seq, &e.Owner, &ref, &e.State, &e.Holds, &e.Topic, &e.Key, &e.Producer, &e.ID, &e.Type, &e.Version,
		&e.Code, &e.Reason, &e.Revision, &e.Attempts, &e.ParkedAt, &e.ChangedAt, &e.Payload, &e.Correction, &e.Origin)
	copy(e.Ref[:], ref)
	return e, err
}

func queryEvents(ctx context.Context, db DB, sql string, args ...any) ([]Event, error) {
	rows, _ := db.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, scanEvent)
}

// column returns one field of every item, for unnest.
func column[T, V any](items []T, field func(*T) V) []V {
	values := make([]V, len(items))
	for i := range items {
		values[i] = field(&items[i])
	}
	return values
}

// storable makes text from a damaged or forged record fit a text column.
func storable(text string) string {
	const limit = 2000
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}
