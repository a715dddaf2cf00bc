// Package pgoutput reads and writes the messages of Postgres's logical replication protocol,
// version 1, which carries only committed transactions, whole and in commit order.
//
// Parsed byte slices point into the message.
package pgoutput

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A message's first byte.
const (
	KindBegin    = 'B'
	KindCommit   = 'C'
	KindRelation = 'R'
	KindInsert   = 'I'
	KindUpdate   = 'U'
	KindMessage  = 'M'
)

// ErrMalformed says that a message is cut short or is not what its kind promises.
var ErrMalformed = errors.New("malformed replication message")

// Relation is a table's layout as of the rows that follow it.
type Relation struct {
	OID     uint32
	Schema  string
	Name    string
	Columns []Column
}

// Column is a column's name and the OID and modifier of its type.
type Column struct {
	Name     string
	Type     uint32
	Modifier int32
}

// Index returns the position of the named column, or -1.
func (r *Relation) Index(name string) int {
	return slices.IndexFunc(r.Columns, func(c Column) bool { return c.Name == name })
}

func (r *Relation) String() string { return r.Schema + "." + r.Name }

// ParseBegin returns where the transaction's commit record starts, and when it committed.
func ParseBegin(message []byte) (commit LSN, at time.Time, err error) {
	c := cursor{rest: message}
	c.take(1)
	commit, at = LSN(c.uint64()), c.time()
	return commit, at, c.err
}

// ParseCommit returns the transaction's end, which is the one position that confirms it and nothing after it.
func ParseCommit(message []byte) (end LSN, at time.Time, err error) {
	c := cursor{rest: message}
	c.take(1 + 1 + 8)
	end, at = LSN(c.uint64()), c.time()
	return end, at, c.err
}

// ParseRelation returns a layout that shares no memory with the message.
func ParseRelation(message []byte) (*Relation, error) {
	c := cursor{rest: message}
	c.take(1)
	r := &Relation{OID: c.uint32(), Schema: string(c.cstring()), Name: string(c.cstring())}
	c.take(1)
	for n := c.uint16(); n > 0 && c.err == nil; n-- {
		c.take(1)
		r.Columns = append(r.Columns, Column{Name: string(c.cstring()), Type: c.uint32(), Modifier: int32(c.uint32())})
	}
	return r, c.err
}

// RelationOf returns the table that an Insert or Update message is about.
func RelationOf(message []byte) (uint32, error) {
	c := cursor{rest: message}
	c.take(1)
	oid := c.uint32()
	return oid, c.err
}

// ParseInsert appends the row's values, as text, to values. NULL is nil.
func ParseInsert(message []byte, values [][]byte) ([][]byte, error) {
	c := cursor{rest: message}
	c.take(1 + 4 + 1)
	for n := c.uint16(); n > 0 && c.err == nil; n-- {
		switch kind := c.uint8(); {
		case kind == 't':
			values = append(values, c.take(int(c.uint32())))
		case kind == 'n':
			values = append(values, nil)
		case c.err == nil:
			// Reading an "unchanged" marker as NULL would send an empty event.
			return nil, fmt.Errorf("%w: an inserted value of kind %q", ErrMalformed, kind)
		}
	}
	return values, c.err
}

// ParseMessage reads what pg_logical_emit_message wrote.
func ParseMessage(message []byte) (transactional bool, prefix, content []byte, err error) {
	c := cursor{rest: message}
	c.take(1)
	transactional = c.uint8()&1 != 0
	c.take(8)
	prefix = c.cstring()
	content = c.take(int(c.uint32()))
	return transactional, prefix, content, c.err
}

// AppendRelation writes a Relation message, so that rows read from a table take the same path as streamed ones.
func AppendRelation(dst []byte, r *Relation) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, KindRelation), r.OID)
	dst = append(append(dst, r.Schema...), 0)
	dst = append(append(dst, r.Name...), 0, 'd')
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(r.Columns)))
	for _, c := range r.Columns {
		dst = append(append(append(dst, 0), c.Name...), 0)
		dst = binary.BigEndian.AppendUint32(dst, c.Type)
		dst = binary.BigEndian.AppendUint32(dst, uint32(c.Modifier))
	}
	return dst
}

// AppendInsert writes an Insert message.
func AppendInsert(dst []byte, relation uint32, values [][]byte) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, KindInsert), relation)
	dst = binary.BigEndian.AppendUint16(append(dst, 'N'), uint16(len(values)))
	for _, value := range values {
		if value == nil {
			dst = append(dst, 'n')
			continue
		}
		dst = append(binary.BigEndian.AppendUint32(append(dst, 't'), uint32(len(value))), value...)
	}
	return dst
}
