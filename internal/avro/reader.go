package avro

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
)

const (
	errTruncated reason = "malformed Avro: the bytes end too soon"
	errLeftOver  reason = "malformed Avro: bytes are left after the value"
	errMalformed reason = "malformed Avro: a number, length or index is out of range"
	errTooMany   reason = "malformed Avro: it claims far more values than it has bytes"
)

// reader reads Avro's binary form from bytes that no one vouches for. After the first error it
// returns zeros, so callers check err once per value.
type reader struct {
	data  []byte
	pos   int
	err   error
	depth int
	// budget is how many more values may be read. Nulls and empty records take no bytes, so the
	// length of data alone bounds nothing.
	budget int
	shared string // a copy of short data, of which its strings are slices
}

func newReader(data []byte) reader { return reader{data: data, budget: 1<<18 + 8*len(data)} }

// itemCost is what an item takes from the budget, where a field takes one: items cost memory.
const itemCost = 4

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.pos = len(r.data)
}

// locate adds a step to the path of the error.
func (r *reader) locate(step string) { r.err = within(step, r.err) }

func (r *reader) finish() error {
	if r.pos < len(r.data) {
		r.fail(errLeftOver)
	}
	if r.err != nil {
		return asFieldError(r.err)
	}
	return nil
}

// enter opens a record of that many fields, an array or a map. The caller lowers depth afterwards.
func (r *reader) enter(fields int) bool {
	r.depth++
	if r.budget -= fields; r.budget < 0 {
		r.fail(errTooMany)
	} else if r.depth > maxDepth {
		r.fail(errTooDeep)
	}
	return r.err == nil
}

func (r *reader) long() int64 {
	v, n := binary.Varint(r.data[r.pos:])
	switch {
	case n == 0:
		r.fail(errTruncated)
	case n < 0:
		r.fail(errMalformed)
	default:
		r.pos += n
	}
	return v
}

// integer reads an int, a long or a part of a duration.
func (r *reader) integer(s *Schema) int64 {
	if s.form == formUint32 {
		return int64(r.bits(4))
	}
	v := r.long()
	if s.Kind == Int && v != int64(int32(v)) {
		r.fail(errMalformed)
	}
	return v
}

// index reads a position in a list of n. On an error it returns false.
func (r *reader) index(n int) (int, bool) {
	i := r.long()
	if i < 0 || i >= int64(n) {
		r.fail(errMalformed)
	}
	return int(i), r.err == nil
}

func (r *reader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.data)-r.pos) {
		r.fail(errTruncated)
		return nil
	}
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos]
}

// bits reads a little-endian number of n bytes.
func (r *reader) bits(n int64) uint64 {
	var b [8]byte
	copy(b[:], r.take(n))
	return binary.LittleEndian.Uint64(b[:])
}

func (r *reader) boolean() bool {
	b := r.bits(1)
	if b > 1 {
		r.fail(errMalformed)
	}
	return b == 1
}

func (r *reader) float(s *Schema) float64 {
	if s.Kind == Float {
		return float64(math.Float32frombits(uint32(r.bits(4))))
	}
	return math.Float64frombits(r.bits(8))
}

// content reads a fixed, bytes or a string.
func (r *reader) content(s *Schema) []byte {
	if s.Kind == Fixed {
		return r.take(int64(s.Size))
	}
	return r.take(r.long())
}

func (r *reader) utf8() []byte {
	b := r.take(r.long())
	if !utf8.Valid(b) {
		r.fail(errUTF8)
		return nil
	}
	return b
}

// text reads a string. Those of a short record share one allocation.
func (r *reader) text() string {
	b := r.utf8()
	if len(r.data) > 512 || len(b) == 0 {
		return string(b)
	}
	if r.shared == "" {
		r.shared = string(r.data)
	}
	return r.shared[r.pos-len(b) : r.pos]
}

// items calls item for each element of an array or a map, until an error.
func (r *reader) items(item func(i int)) {
	r.enter(0)
	for i := 0; r.err == nil; {
		count := r.long()
		if count == 0 {
			break
		}
		if count < 0 {
			count = -count
			r.long() // the block's size in bytes
		}
		if count < 0 || count > int64(r.budget/itemCost) {
			r.fail(errTooMany)
			break
		}
		for r.budget -= int(count) * itemCost; count > 0 && r.err == nil; count-- {
			item(i)
			i++
		}
	}
	r.depth--
}

// skip reads past a value without interpreting it.
func (r *reader) skip(s *Schema) {
	switch s.Kind {
	case Null:
	case Boolean:
		r.take(1)
	case Int, Long, Enum:
		r.long()
	case Float, Double:
		r.float(s)
	case Bytes, String, Fixed:
		r.content(s)
	case Union:
		if i, ok := r.index(len(s.Branches)); ok {
			r.skip(s.Branches[i])
		}
	case Record:
		r.enter(len(s.Fields))
		for i := 0; i < len(s.Fields) && r.err == nil; i++ {
			r.skip(s.Fields[i].Type)
		}
		r.depth--
	case Array, Map:
		r.items(func(int) {
			if s.Kind == Map {
				r.take(r.long())
			}
			r.skip(s.element())
		})
	}
}
