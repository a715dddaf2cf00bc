package avro

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"time"
)

// AppendJSON appends the plain JSON of Avro bytes that were written with s: the mapping that Encode
// reads. Work and memory are bounded by the length of data. On an error, which is a
// *schemas.FieldError, it returns dst as it was.
func (s *Schema) AppendJSON(dst, data []byte) ([]byte, error) {
	p := printer{reader: newReader(data), out: dst}
	p.value(s)
	if err := p.finish(); err != nil {
		return dst, err
	}
	return p.out, nil
}

type printer struct {
	reader
	out []byte
}

func (p *printer) value(s *Schema) {
	switch s.form {
	case formRecord:
		p.record(s)
	case formDuration:
		p.record(durationParts)
	case formArray, formMap:
		p.collection(s)
	case formUnion:
		if i, ok := p.index(len(s.Branches)); ok {
			start := len(p.out)
			if p.value(s.Branches[i]); p.err == nil {
				p.out = nameBranch(p.out, start, s, i)
			}
		}
	default:
		var err error
		if p.out, err = p.scalar(p.out, s); err != nil {
			p.fail(err)
		}
	}
}

func (p *printer) scalar(dst []byte, s *Schema) ([]byte, error) {
	switch s.form {
	case formBoolean:
		return strconv.AppendBool(dst, p.boolean()), nil
	case formInt, formLong, formUint32:
		return strconv.AppendInt(dst, p.integer(s), 10), nil
	case formFloat, formDouble:
		return appendFloat(dst, s, p.float(s))
	case formString:
		return appendString(dst, p.utf8()), nil
	case formUUID:
		return appendString(dst, p.uuid(s)), nil
	case formBytes, formFixed:
		return appendBase64(dst, p.content(s)), nil
	case formEnum:
		if i, ok := p.index(len(s.Symbols)); ok {
			dst = appendString(dst, s.Symbols[i])
		}
		return dst, nil
	case formDecimal:
		return append(p.appendDecimal(append(dst, '"'), s), '"'), nil
	case formTime:
		return appendTimeOfDay(dst, p.timeOfDay(s))
	case formDate, formTimestamp, formLocalTimestamp:
		return appendInstant(dst, s, p.instant(s))
	default:
		return append(dst, "null"...), nil
	}
}

func (p *printer) record(s *Schema) {
	if !p.enter(len(s.Fields)) {
		return
	}
	p.out = append(p.out, '{')
	for i, f := range s.Fields {
		p.out = appendKey(p.out, i, f.Name)
		if p.value(f.Type); p.err != nil {
			p.locate(f.Name)
			return
		}
	}
	p.out = append(p.out, '}')
	p.depth--
}

func (p *printer) collection(s *Schema) {
	if s.Kind == Array {
		p.out = append(p.out, '[')
		p.items(func(i int) {
			p.out = separate(p.out, i)
			if p.value(s.Items); p.err != nil {
				p.locate(indexStep(i))
			}
		})
		p.out = append(p.out, ']')
		return
	}
	p.out = append(p.out, '{')
	seen := map[string]bool{}
	p.items(func(i int) {
		key := p.text()
		if seen[key] {
			p.fail(errDuplicateKey)
		}
		seen[key] = true
		p.out = appendKey(p.out, i, key)
		if p.value(s.Values); p.err != nil {
			p.locate(keyStep(key))
		}
	})
	p.out = append(p.out, '}')
}

// nameBranch wraps the union's value at out[start:] in its branch's tag, unless the bare value
// would be read back as that branch.
func nameBranch(out []byte, start int, union *Schema, branch int) []byte {
	if union.union.tags == nil {
		return out
	}
	e := newEncoder(nil, out[start:])
	defer e.release()
	kind, plain := tokens[e.peek()], true
	if kind == tokenObject {
		start := e.pos
		_, tagged := union.union.tags[string(e.firstKey())]
		plain, e.pos = !tagged, start
	}
	if candidates := union.union.taking(kind); plain && len(candidates) > 1 {
		c := e.choose(union, candidates)
		plain = c.fits && c.rival < 0 && c.branch == branch
	}
	if plain {
		return out
	}
	return append(slices.Insert(out, start, []byte(`{"$`+union.Branches[branch].Label()+`":`)...), '}')
}

func appendKey(dst []byte, i int, key string) []byte {
	return append(appendString(separate(dst, i), key), ':')
}

func appendBase64(dst, content []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), content), '"')
}

// appendFloat always writes a point or an exponent, which tells a double from a long in a union.
func appendFloat(dst []byte, s *Schema, f float64) ([]byte, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return dst, errNotFinite
	}
	bits, format, start := 64, byte('f'), len(dst)
	if s.Kind == Float {
		bits = 32
	}
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	if dst = strconv.AppendFloat(dst, f, format, -1, bits); !bytes.ContainsAny(dst[start:], ".e") {
		dst = append(dst, ".0"...)
	}
	return dst, nil
}

// appendInstant writes a date, a timestamp in UTC, or what the clock of a local timestamp shows.
func appendInstant(dst []byte, s *Schema, t time.Time) ([]byte, error) {
	layout := "2006-01-02T15:04:05.999999999"
	switch s.form {
	case formDate:
		layout = time.DateOnly
	case formTimestamp:
		layout, t = time.RFC3339Nano, t.UTC()
	default:
	}
	if year := t.Year(); year < 0 || year > 9999 {
		return dst, errTimeRange
	}
	return append(t.AppendFormat(append(dst, '"'), layout), '"'), nil
}

func appendTimeOfDay(dst []byte, sinceMidnight time.Duration) ([]byte, error) {
	if sinceMidnight < 0 || sinceMidnight >= 24*time.Hour {
		return dst, reason("a time of day is at least 0 and less than 24 hours")
	}
	return append(time.Time{}.Add(sinceMidnight).AppendFormat(append(dst, '"'), "15:04:05.999999999"), '"'), nil
}
