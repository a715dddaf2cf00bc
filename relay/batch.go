package relay

import (
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/seal"
)

// batchBytes bounds a batch whose records are much larger than its rows.
const batchBytes = 2 << 20

// usualHeaders is Postern's own, with the signature.
const usualHeaders = 10

// table is a layout and its mapper.
type table struct {
	layout  *pgoutput.Relation
	mapper  Mapper
	refusal *BadRow // why there is no mapper
}

// item is one row, and what becomes of it.
type item struct {
	Draft
	table   *table
	message []byte       // the row, as an Insert message
	after   pgoutput.LSN // see block.messages
	topic   *topic
	size    int // see sizeAlone
	failure *BadRow
	waiting bool // behind a parked row of its key
	skip    bool // parked or discarded already, or not an event
}

// batch is what is sent at once. Its memory is used again, so that a row allocates nothing.
type batch struct {
	items    []item // at most blockMessages, so they never move
	arena    []byte
	began    time.Time
	revision string // of the mapping, no later than the first item
	last     *block // the block that this batch finishes, if any
}

func (b *batch) reset(revision string) {
	if cap(b.arena) == 0 || cap(b.arena) > 2*batchBytes {
		// Growing by append would leave copies behind, and pages that are never used cost nothing.
		*b = batch{arena: make([]byte, 0, batchBytes+blockMessages*seal.MaxHeaderBytes), items: make([]item, 0, blockMessages)}
	}
	b.items, b.arena, b.began, b.revision, b.last = b.items[:0], b.arena[:0], time.Now(), revision, nil
}

func (b *batch) add(t *table, after pgoutput.LSN, message []byte) *item {
	n := len(b.items)
	b.items = b.items[:n+1]
	it := &b.items[n]
	it.table, it.after, it.message = t, after, message
	it.Record.Headers = slices.Grow(it.Record.Headers[:0], usualHeaders)
	return it
}

func (it *item) values(into [][]byte) ([][]byte, error) {
	values, err := pgoutput.ParseInsert(it.message, into)
	if err == nil && len(values) != len(it.table.layout.Columns) {
		err = fmt.Errorf("%w: a row of %s does not match its layout", pgoutput.ErrMalformed, it.table.layout)
	}
	return values, err
}
