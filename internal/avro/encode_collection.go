package avro

import (
	"bytes"
	"encoding/binary"
	"slices"
)

func (e *encoder) array(s *Schema) error {
	start := e.openBlock()
	for n := 0; ; n++ {
		more, err := e.next(n, ']')
		if !more {
			e.closeBlock(start, n)
			return err
		}
		if err := e.value(s.Items); err != nil {
			if e.trying {
				return err
			}
			return within(indexStep(n), err)
		}
	}
}

// entries writes a map sorted by key, which makes the bytes canonical and shows repeated keys.
func (e *encoder) entries(s *Schema) error {
	base, start := len(e.spans), e.openBlock()
	for n := 0; ; n++ {
		if more, err := e.next(n, '}'); err != nil {
			return err
		} else if !more {
			break
		}
		key, err := e.key()
		if err != nil {
			return err
		}
		entry := span{start: len(e.out)}
		e.out = appendBytes(e.out, key)
		if err := e.value(s.Values); err != nil {
			return e.inEntry(entry, err)
		}
		entry.end = len(e.out)
		e.spans = append(e.spans, entry)
	}

	entries := e.spans[base:]
	slices.SortFunc(entries, func(a, b span) int { return bytes.Compare(e.keyOf(a), e.keyOf(b)) })
	for i := 1; i < len(entries); i++ {
		if bytes.Equal(e.keyOf(entries[i-1]), e.keyOf(entries[i])) {
			return e.inEntry(entries[i], errDuplicateKey)
		}
	}
	e.arrange(start+1, entries)
	e.closeBlock(start, len(entries))
	e.spans = e.spans[:base]
	return nil
}

func (e *encoder) keyOf(entry span) []byte {
	if first := e.out[entry.start]; first < 0x80 { // a length of one byte
		return e.out[entry.start+1:][:first/2]
	}
	size, n := binary.Varint(e.out[entry.start:])
	return e.out[entry.start+n:][:size]
}

func (e *encoder) inEntry(entry span, err error) error {
	if e.trying {
		return err
	}
	return within(keyStep(string(e.keyOf(entry))), err)
}

// openBlock leaves one byte for the count, which is enough for 63 items.
func (e *encoder) openBlock() int {
	e.pos++
	e.out = append(e.out, 0)
	return len(e.out) - 1
}

func (e *encoder) closeBlock(start, count int) {
	if count == 0 {
		return
	}
	var header [binary.MaxVarintLen64]byte
	n := binary.PutVarint(header[:], int64(count))
	e.out = append(slices.Replace(e.out, start, start+1, header[:n]...), 0)
}
