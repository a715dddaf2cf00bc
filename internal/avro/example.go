package avro

import (
	"encoding/binary"
	"math"
	"slices"
)

// Example returns a payload that s accepts: a field's default unless that is null, and else a
// plausible value. It fails for a schema with no value of reasonable size, such as a record that
// must contain itself.
func Example(s *Schema) ([]byte, error) {
	x := exampler{}
	if x.value(s, "text"); x.err != nil {
		return nil, x.err
	}
	return s.AppendJSON(nil, x.out)
}

// exampler writes Avro, so that the JSON comes from the one mapping.
type exampler struct {
	out    []byte
	open   []*Schema // the records being written
	values int
	err    error
}

const exampleSecond = 1790236800 // 2026-09-24T08:00:00Z

func (x *exampler) long(v int64) { x.out = binary.AppendVarint(x.out, v) }

// wanted reports whether to include an optional value.
func (x *exampler) wanted(s *Schema) bool {
	for s.element() != nil {
		s = s.element()
	}
	return s.Kind != Null && x.values < 200 && !slices.Contains(x.open, s)
}

func (x *exampler) value(s *Schema, name string) {
	if x.values++; x.values > 1<<16 || len(x.open) > maxDepth || s.Kind == Union && len(s.Branches) == 0 {
		x.err = reason("the schema has no value of reasonable size")
	}
	if x.err != nil {
		return
	}
	switch s.form {
	case formRecord:
		x.open = append(x.open, s)
		for _, f := range s.Fields {
			if f.Default != nil && string(f.Default) != "null" && f.Type.Logical == "" {
				x.out = append(x.out, f.fallback...)
			} else {
				x.value(f.Type, f.Name)
			}
		}
		x.open = x.open[:len(x.open)-1]
	case formUnion:
		i := slices.IndexFunc(s.Branches, x.wanted)
		if i < 0 {
			i = max(0, slices.IndexFunc(s.Branches, func(b *Schema) bool { return b.Kind != Record }))
		}
		x.long(int64(i))
		x.value(s.Branches[i], name)
	case formArray, formMap:
		if x.wanted(s) {
			if x.long(1); s.Kind == Map {
				x.out = appendBytes(x.out, "key")
			}
			x.value(s.element(), name)
		}
		x.long(0)
	default:
		x.scalar(s, name)
	}
}

func (x *exampler) scalar(s *Schema, name string) {
	switch {
	case s.Kind == Null:
	case s.Kind == Fixed:
		x.out = append(x.out, make([]byte, s.Size)...)
	case s.Logical == BigDecimal:
		x.out = appendBytes(x.out, []byte{2, 1, 0})
	case s.Kind == Bytes:
		x.out = appendBytes(x.out, []byte{1})
	case s.form == formUUID:
		x.out = appendBytes(x.out, "01a0d26e-6400-7000-8000-000000000001")
	case s.Kind == String:
		x.out = appendBytes(x.out, name)
	case s.Kind == Float:
		x.out = binary.LittleEndian.AppendUint32(x.out, math.Float32bits(1.5))
	case s.Kind == Double:
		x.out = binary.LittleEndian.AppendUint64(x.out, math.Float64bits(1.5))
	case s.form == formDate:
		x.long(exampleSecond / secondsPerDay)
	case s.form == formTime:
		x.long(exampleSecond % secondsPerDay * int64(powersOfTen[s.digits]))
	case s.form == formTimestamp || s.form == formLocalTimestamp:
		x.long(exampleSecond * int64(powersOfTen[s.digits]))
	case s.Kind == Int || s.Kind == Long:
		x.long(1)
	default: // false, or the first symbol
		x.long(0)
	}
}
