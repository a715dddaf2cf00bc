// Package producertest asserts which events a piece of code has published, with no relay or Kafka.
//
// It compares the JSON in the outbox field by field. Comparing structs would miss a new field with
// a zero value, and so miss a leak.
package producertest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Fields are all the fields of a payload. Each value is compared as the JSON that encoding/json
// gives it: write times in UTC, and decimals as strings or as schemas.Decimal.
type Fields map[string]any

// Event is an outbox row. In Expect, a zero Version, ID or Key matches any, and the row may have
// more headers.
type Event struct {
	Type    string
	Version int
	ID      string
	Key     string
	Headers map[string]string
	Fields  Fields
}

// Any stands for a field's value, and matches whatever the field holds. The field must still be there.
var Any = anything{}

type anything struct{}

// Querier is a pgx pool, connection or transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Outbox follows the events of one database.
type Outbox struct {
	t    testing.TB
	db   Querier
	seen []int64 // by seq: transactions commit out of order, so a highest one would not do
}

// Watch ignores the events that are in the outbox now. Through a pool it sees only committed ones.
func Watch(t testing.TB, db Querier) *Outbox {
	t.Helper()
	o := &Outbox{t: t, db: db, seen: []int64{}}
	o.Take()
	return o
}

// Take returns the events published since Watch, Take or Expect, in order. Numbers are json.Number.
func (o *Outbox) Take() []Event {
	o.t.Helper()
	rows, _ := o.db.Query(context.Background(), `
		SELECT seq, type, version, id, aggregateid, headers, payload::text FROM postern.outbox
		WHERE seq <> ALL ($1::bigint[]) ORDER BY seq`, o.seen)
	events, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (e Event, err error) {
		var seq int64
		var payload []byte
		if err := row.Scan(&seq, &e.Type, &e.Version, &e.ID, &e.Key, &e.Headers, &payload); err != nil {
			return e, err
		}
		o.seen = append(o.seen, seq)
		return e, decode(payload, &e.Fields)
	})
	if err != nil {
		o.t.Fatalf("reading the outbox: %v", err)
	}
	return events
}

// Expect fails the test unless exactly these events were published, in this order, since Watch,
// Take or Expect. With no arguments it expects none.
func (o *Outbox) Expect(want ...Event) {
	o.t.Helper()
	got := o.Take()
	if len(got) != len(want) {
		o.t.Errorf("the outbox has %d new events %v, want %d %v", len(got), types(got), len(want), types(want))
		return
	}
	for i := range want {
		if found := differences(got[i], want[i]); len(found) > 0 {
			o.t.Errorf("event %d (%s):\n\t%s", i+1, got[i].Type, strings.Join(found, "\n\t"))
		}
	}
}

func types(events []Event) []string {
	names := make([]string, len(events))
	for i, e := range events {
		names[i] = e.Type
	}
	return names
}

func decode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("a payload is not a JSON object: %w", err)
	}
	return nil
}
