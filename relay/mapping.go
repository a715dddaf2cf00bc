package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/pgoutput"
)

// Mapping turns rows into records, for streaming, backfill and retry alike. It is safe for concurrent use.
//
// Its errors and its Mappers' are outages, which the relay waits out, unless they are a *BadRow or come from Stop.
type Mapping interface {
	// Prepare runs before any row is read.
	Prepare(ctx context.Context) error
	// Topics lists those that are known beforehand.
	Topics() []string
	// Revision changes whenever a row that was refused might now be taken.
	Revision() string
	// Bind finds its columns by name. An error says what the table lacks.
	Bind(table *pgoutput.Relation) (Mapper, error)
	// Updated hears of an UPDATE, which is never an event. An error stops the relay.
	Updated(table *pgoutput.Relation) error
}

// Mapper maps the rows of one table layout. It belongs to one goroutine.
type Mapper interface {
	// Map fills the draft from a row's values, which are Postgres's text in UTC and ISO style, or nil for
	// NULL. It sets ID, the key and the topic as early as it can, since a bad row is parked under them.
	Map(ctx context.Context, values [][]byte, draft *Draft) error
	// Payload is the index of the column that an operator's correction replaces.
	Payload() int
}

// Draft is a row on its way to being a record. Its byte slices may point into the row or into Arena.
type Draft struct {
	// Record has no headers, but room for them. Its partition is chosen from the key unless Partitioned
	// is set, and a zero timestamp becomes the time of sending.
	Record      kgo.Record
	Partitioned bool
	ID          []byte
	Type        string
	Version     int
	// Arena is for appending to. It is shared by a batch, so that mapping a row allocates nothing.
	Arena []byte
}

// Since returns what was appended to Arena after it had the length start.
func (d *Draft) Since(start int) []byte { return d.Arena[start:len(d.Arena):len(d.Arena)] }

// Header appends a header to the record.
func (d *Draft) Header(name string, value []byte) {
	d.Record.Headers = append(d.Record.Headers, kgo.RecordHeader{Key: name, Value: value})
}

// MessageTable is the layout in which a Mapping gets logical messages. Content is raw bytes.
var MessageTable = &pgoutput.Relation{Schema: "pg_catalog", Name: "pg_logical_emit_message", Columns: []pgoutput.Column{
	{Name: "prefix", Type: pgtype.TextOID, Modifier: -1}, {Name: "content", Type: pgtype.UnknownOID, Modifier: -1},
}}

// ErrNotAnEvent from Map passes over a row that is meant for someone else.
var ErrNotAnEvent = errors.New("not an event")

// The reason codes of a relay's parked rows.
const (
	CodeRow      = "bad-row"
	CodeContract = "unknown-contract"
	CodePayload  = "bad-payload"
	CodeTopic    = "bad-topic"
	CodeTooLarge = "too-large"
	CodeRefused  = "refused-by-kafka"
)

// BadRow says why one row cannot be sent. The relay parks it.
type BadRow struct{ Code, Reason string }

func (b *BadRow) Error() string { return b.Reason }

// Badf returns a *BadRow.
func Badf(code, format string, args ...any) *BadRow {
	return &BadRow{Code: code, Reason: fmt.Sprintf(format, args...)}
}

type stopError struct{ error }

func (s stopError) Unwrap() error { return s.error }

// Stop marks an error that waiting cannot mend. The relay ends with it.
func Stop(err error) error { return stopError{err} }

func stopf(format string, args ...any) error { return Stop(fmt.Errorf(format, args...)) }

func isStop(err error) bool {
	_, ok := errors.AsType[stopError](err)
	return ok
}
