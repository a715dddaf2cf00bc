package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pgoutput"
)

// origin is a parked row, less its payload. Stored rows must stay readable by every later release.
type origin struct {
	Schema  string   `json:"schema"`
	Table   string   `json:"table"`
	Columns []column `json:"columns"`
	// After is a position between the last commit and the row's own, or zero for a row read from the table.
	After pgoutput.LSN `json:"after,omitempty"`
}

type column struct {
	Name     string  `json:"name"`
	Type     uint32  `json:"type"`
	Modifier int32   `json:"modifier"`
	Value    *string `json:"value,omitempty"`
	Payload  bool    `json:"payload,omitempty"` // its value is stored beside the origin
}

// split returns the row's values, and the index of its payload or -1.
func (it *item) split() (values [][]byte, payload int) {
	values, _ = it.values(nil) // the encoder has parsed it before
	if it.table.mapper == nil {
		return values, -1
	}
	return values, it.table.mapper.Payload()
}

// ref is the same however often and by whichever path the row arrives, also after its table gains a column.
func (it *item) ref() parked.Ref {
	content, payload := it.split()
	if payload >= 0 && len(it.ID) > 0 {
		content = [][]byte{it.ID, strconv.AppendInt(nil, int64(it.Version), 10), it.Record.Key, content[payload]}
	}
	return parked.RefOf(content...)
}

// outcome fills in why the item is parked.
func (it *item) outcome(event *parked.Event, revision string) {
	event.Topic, event.Holds = it.Record.Topic, true
	event.State, event.Code, event.Reason, event.Revision = parked.Waiting, parked.CodeHeld, "waits behind an earlier event of its key", ""
	if it.failure != nil {
		event.State, event.Code, event.Reason, event.Revision = parked.Failed, it.failure.Code, it.failure.Reason, revision
	}
}

func (it *item) toPark(revision string) (event parked.Event, err error) {
	event = parked.Event{Ref: it.ref(), Key: it.Record.Key, ID: string(it.ID), Type: it.Type, Version: int64(it.Version)}
	it.outcome(&event, revision)
	var row origin
	row, event.Payload = it.origin()
	event.Origin, err = json.Marshal(row)
	return event, err
}

func (it *item) origin() (row origin, content []byte) {
	values, payload := it.split()
	row = origin{Schema: it.table.layout.Schema, Table: it.table.layout.Name}
	if it.table.layout.OID != fromTable {
		row.After = it.after
	}
	for i, c := range it.table.layout.Columns {
		stored := column{Name: c.Name, Type: c.Type, Modifier: c.Modifier, Payload: i == payload}
		if stored.Payload {
			content = values[i]
		} else if values[i] != nil {
			stored.Value = new(string(values[i]))
		}
		row.Columns = append(row.Columns, stored)
	}
	return row, content
}

func (o origin) value(name string) string {
	for _, c := range o.Columns {
		if c.Name == name && c.Value != nil {
			return *c.Value
		}
	}
	return ""
}

// precedes reports whether a row of Postern's outbox comes before another, by number and also in the log.
func (o origin) precedes(other origin) bool {
	seq, err := strconv.ParseInt(o.value("seq"), 10, 64)
	otherSeq, otherErr := strconv.ParseInt(other.value("seq"), 10, 64)
	return err == nil && otherErr == nil && seq < otherSeq &&
		(o.After < other.After || other.After == 0 || o.value("xid") == other.value("xid"))
}

// restore adds a parked row to a batch.
func (e *encoder) restore(b *batch, event parked.Event) (*item, error) {
	var row origin
	if err := json.Unmarshal(event.Origin, &row); err != nil {
		return nil, fmt.Errorf("read parked row %d: %w", event.Seq, err)
	}
	layout := &pgoutput.Relation{Schema: row.Schema, Name: row.Table}
	values := make([][]byte, len(row.Columns))
	for i, c := range row.Columns {
		layout.Columns = append(layout.Columns, pgoutput.Column{Name: c.Name, Type: c.Type, Modifier: c.Modifier})
		if c.Payload {
			values[i] = event.Payload
		} else if c.Value != nil {
			values[i] = []byte(*c.Value)
		}
	}
	return e.adopt(b.add(&table{layout: layout}, row.After, pgoutput.AppendInsert(nil, fromTable, values))), nil
}

// adopt gives an item a mapper of this encoder's own.
func (e *encoder) adopt(it *item) *item {
	layout, last := it.table.layout, e.layouts[fromTable]
	if last == nil || last.layout.Schema != layout.Schema || last.layout.Name != layout.Name || !slices.Equal(last.layout.Columns, layout.Columns) {
		e.layouts[fromTable] = e.bind(layout)
	}
	it.table = e.layouts[fromTable]
	return it
}

// park stores the items that were not sent, whole, before their position can be recorded (No loss).
func (s *sender) park(ctx context.Context, items []item, revision string) error {
	var events []parked.Event
	var first *item
	for i := range items {
		it := &items[i]
		if it.skip || it.failure == nil && !it.waiting {
			continue
		}
		event, err := it.toPark(revision)
		if err != nil {
			return err
		}
		event.Producer = s.config.Source
		events = append(events, event)
		s.parkedKeys.add(it.Record.Key)
		if first == nil && it.failure != nil {
			first = it
		}
	}
	if len(events) == 0 {
		return nil
	}
	err := bounded(ctx, func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			if _, err := s.owner.Park(ctx, tx, events); err != nil {
				return err
			}
			return s.term.Fence(ctx, tx)
		})
	})
	if err != nil {
		return err
	}
	s.parks.Add(float64(len(events)))
	if first != nil {
		s.log.Warn("parked rows; `postern parked list` shows them", "rows", len(events),
			"first", fmt.Sprintf("%.100s", first.ID), "code", first.failure.Code, "reason", first.failure.Reason)
		s.noteRevision(revision)
	}
	return nil
}
