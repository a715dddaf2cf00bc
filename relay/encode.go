package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/preflight"
)

// encoder turns rows into signed records. It belongs to one goroutine.
type encoder struct {
	*session
	layouts  map[uint32]*table // nil for a table that is not an outbox
	messages *table
	values   [][]byte
	placer
}

func newEncoder(s *session, topics *topics) *encoder {
	return &encoder{session: s, layouts: map[uint32]*table{}, placer: newPlacer(topics, s.config.Key)}
}

// run encodes the next batches while the sender waits for Kafka to acknowledge the last. Out has room for every batch.
func (e *encoder) run(ctx context.Context, out chan<- *batch, spare <-chan *batch) error {
	if err := e.topics.prepare(ctx); err != nil {
		return err
	}
	var b *batch
	next := func() error {
		select {
		case b = <-spare:
			b.reset(e.config.Mapping.Revision())
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for {
		block, err := e.queue.take()
		if err != nil {
			return err
		}
		if err := next(); err != nil {
			return err
		}
		for after, message := range block.messages() {
			if len(b.arena) > batchBytes {
				e.sign(b)
				out <- b
				if err := next(); err != nil {
					return err
				}
			}
			if err := e.decode(ctx, b, after, message); err != nil {
				return err
			}
		}
		b.last = block
		e.sign(b)
		out <- b
	}
}

func (e *encoder) decode(ctx context.Context, b *batch, after pgoutput.LSN, message []byte) error {
	switch message[0] {
	case pgoutput.KindRelation:
		layout, err := pgoutput.ParseRelation(message)
		if err == nil {
			e.layouts[layout.OID] = nil
			if e.isOutbox(layout) {
				e.layouts[layout.OID] = e.bind(layout)
			}
		}
		return err
	case pgoutput.KindMessage:
		transactional, prefix, content, err := pgoutput.ParseMessage(message)
		if err != nil || !transactional { // any other kind survives a rollback (Atomic)
			return err
		}
		if e.messages == nil {
			e.messages = e.bind(MessageTable)
		}
		start := len(b.arena)
		b.arena = pgoutput.AppendInsert(b.arena, fromTable, [][]byte{prefix, content})
		return e.encode(ctx, b, b.add(e.messages, after, b.arena[start:]), nil)
	}
	oid, err := pgoutput.RelationOf(message)
	if err != nil {
		return err
	}
	t, known := e.layouts[oid]
	switch {
	case !known:
		return fmt.Errorf("%w: a row of table %d came before its layout", pgoutput.ErrMalformed, oid)
	case t == nil:
		return nil
	case message[0] == pgoutput.KindUpdate:
		if err := e.config.Mapping.Updated(t.layout); err != nil {
			return Stop(err)
		}
		return nil
	}
	return e.encode(ctx, b, b.add(t, after, message), nil)
}

// isOutbox goes by OID too, because the log knows a table under the name that it had then.
func (e *encoder) isOutbox(layout *pgoutput.Relation) bool {
	return slices.ContainsFunc(e.tables, func(t preflight.Table) bool {
		return t.OID == layout.OID || t.Schema == layout.Schema && t.Relation == layout.Name
	}) || e.config.AlsoRead != nil && layout.Schema != "postern" && e.config.AlsoRead(layout.Schema, layout.Name)
}

func (e *encoder) bind(layout *pgoutput.Relation) *table {
	mapper, err := e.config.Mapping.Bind(layout)
	if err != nil {
		return &table{layout: layout, refusal: &BadRow{Code: CodeRow, Reason: err.Error()}}
	}
	return &table{layout: layout, mapper: mapper}
}

// encode maps an item's row, with correction as its payload if there is one, and chooses its partition.
// It waits out outages. A bad row is no error: the item carries its failure to the sender.
func (e *encoder) encode(ctx context.Context, b *batch, it *item, correction []byte) (err error) {
	if e.values, err = it.values(e.values[:0]); err != nil {
		return err
	}
	if correction != nil && it.table.mapper != nil && it.table.mapper.Payload() >= 0 {
		e.values[it.table.mapper.Payload()] = correction
	}
	if err = e.tryMap(ctx, b, it); isOutage(err) {
		err = e.waits.retry(ctx, onRegistry, func() error { return e.tryMap(ctx, b, it) })
	}
	if err == nil {
		err = e.place(ctx, it)
	}
	if err == nil {
		e.seal(b, it)
		return nil
	}
	if it.failure, _ = errors.AsType[*BadRow](err); it.failure != nil {
		return nil
	}
	if it.skip = errors.Is(err, ErrNotAnEvent); it.skip {
		return nil
	}
	return err
}

func (e *encoder) tryMap(ctx context.Context, b *batch, it *item) error {
	*it = item{
		table: it.table, after: it.after, message: it.message,
		Draft: Draft{Record: kgo.Record{Headers: it.Record.Headers[:0]}, Arena: b.arena},
	}
	if it.table.mapper == nil {
		return it.table.refusal
	}
	err := it.table.mapper.Map(ctx, e.values, &it.Draft)
	b.arena, it.Arena = it.Arena, nil
	return err
}
