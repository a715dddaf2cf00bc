package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync"
)

// Pin demands that a field of the top-level record equal a text that is stored beside the payload.
// The field's type must pass CanPin.
type Pin struct {
	Field  int // its index; a negative one pins nothing
	Text   []byte
	Reason string // of the refusal
}

// CanPin reports whether a value of s has one plain text, as a key or an id needs.
func (s *Schema) CanPin() bool {
	return slices.Contains([]form{formString, formUUID, formEnum, formInt, formLong}, s.form)
}

// Encode appends the Avro form of a plain JSON payload to dst, without allocating. Payloads that
// differ only in spacing or in the order of keys give the same bytes. On an error, which is a
// *schemas.FieldError, it returns dst as it was.
func (s *Schema) Encode(dst, payload []byte, pins ...Pin) ([]byte, error) {
	e := newEncoder(dst, payload)
	defer e.release()
	if err := e.payload(s, pins); err != nil {
		return dst, err
	}
	return e.out, nil
}

// encoder holds one conversion's state and the buffers that the next one reuses.
type encoder struct {
	scanner
	out     []byte
	lenient bool // read as a reader does: skip unknown fields, and give unknown symbols the enum's default
	depth   int
	trying  bool // a union's branch is on trial: no one reads the output or the error's path
	choices map[place]choice

	spans          []span // a stack: the fields or entries of each open object
	scratch        []byte
	unscaled, part big.Int
	product        big.Int
}

// span is where a field or a map's entry lies in the output.
type span struct {
	start, end int
	given      bool // the payload had this field
}

var encoders = sync.Pool{New: func() any { return &encoder{choices: map[place]choice{}} }}

func newEncoder(dst, payload []byte) *encoder {
	e := encoders.Get().(*encoder)
	e.data, e.pos, e.out, e.spans = payload, 0, dst, e.spans[:0]
	e.lenient, e.depth = false, 0
	return e
}

func (e *encoder) release() {
	e.data, e.out = nil, nil
	if n := len(e.choices); n > 1024 {
		e.choices = map[place]choice{} // clearing costs as much as the map ever held
	} else if n > 0 {
		clear(e.choices)
	}
	encoders.Put(e)
}

// payload reads all of the input, and gives an error its public form.
func (e *encoder) payload(s *Schema, pins []Pin) (err error) {
	if s.form == formRecord && e.peek() == '{' {
		e.depth++
		err = e.record(s, pins)
	} else {
		err = e.value(s)
	}
	if err == nil {
		if err = e.end(); err == nil {
			return nil
		}
	}
	field := asFieldError(err)
	if field.Reason == string(errSyntax) {
		field.Reason = fmt.Sprintf("%s at byte %d of %d", errSyntax, e.pos, len(e.data))
	}
	return field
}

func (e *encoder) value(s *Schema) error {
	switch c := e.peek(); {
	case c == '"' && s.form == formString:
		text, err := e.text()
		e.out = appendBytes(e.out, text)
		return err
	case s.form == formUnion:
		return e.union(s)
	case s.takes()&tokens[c] == 0:
		if tokens[c] == 0 {
			return errSyntax
		}
		return unexpected{s}
	case c == '"':
		text, err := e.text()
		if err != nil {
			return err
		}
		return e.fromText(s, text)
	case c == '{' || c == '[':
		return e.container(s)
	case tokens[c] == tokenNumber:
		n, ok := scanNumber(e.data[e.pos:])
		if !ok {
			return errSyntax
		}
		e.pos += len(n.text)
		return e.fromNumber(s, &n)
	case e.word("true"):
		e.out = append(e.out, 1)
	case e.word("false"):
		e.out = append(e.out, 0)
	case !e.word("null"):
		return errSyntax
	}
	return nil
}

func (e *encoder) container(s *Schema) (err error) {
	if e.depth++; e.depth > maxDepth {
		return errTooDeep
	}
	switch s.form {
	case formRecord:
		err = e.record(s, nil)
	case formDuration:
		err = e.record(durationParts, nil)
	case formArray:
		err = e.array(s)
	default:
		err = e.entries(s)
	}
	e.depth--
	return err
}

const (
	errUnknownField reason = "the contract has no such field"
	errMissingField reason = "missing, and the contract gives it no default"
)

// record writes fields as they come, and moves them afterwards if that was not the schema's order.
func (e *encoder) record(s *Schema, pins []Pin) error {
	base, start := len(e.spans), len(e.out)
	e.spans = slices.Grow(e.spans, len(s.Fields))[:base+len(s.Fields)]
	clear(e.spans[base:])
	e.pos++
	ordered, following, rank, given := true, 0, 0, 0
	for n := 0; ; n++ {
		if more, err := e.next(n, '}'); err != nil {
			return err
		} else if !more {
			break
		}
		i, err := e.fieldKey(s, following, rank)
		if err != nil {
			return err
		}
		if i < 0 {
			continue
		}
		f, from := s.Fields[i], len(e.out)
		if e.spans[base+i].given {
			return e.inField(f, errDuplicateKey)
		}
		if err := e.value(f.Type); err != nil {
			return e.inField(f, err)
		}
		e.spans[base+i] = span{from, len(e.out), true}
		ordered, following, rank, given = ordered && i == following, i+1, f.rank+1, given+1
	}

	spans := e.spans[base:]
	if given < len(spans) {
		if err := e.addDefaults(s, spans); err != nil {
			return err
		}
	}
	for p := range pins {
		pin := &pins[p]
		if i := pin.Field; i >= 0 && !e.equalsText(s.Fields[i].Type, e.out[spans[i].start:spans[i].end], pin.Text) {
			return within(s.Fields[i].Name, errors.New(pin.Reason))
		}
	}
	if !ordered {
		e.arrange(start, spans)
	}
	e.spans = e.spans[:base]
	return nil
}

func (e *encoder) addDefaults(s *Schema, spans []span) error {
	for i, f := range s.Fields {
		if spans[i].given {
			continue
		}
		if f.Default == nil {
			return e.inField(f, errMissingField)
		}
		spans[i] = span{start: len(e.out), end: len(e.out) + len(f.fallback)}
		e.out = append(e.out, f.fallback...)
	}
	return nil
}

func (e *encoder) inField(f *Field, err error) error {
	if e.trying {
		return err
	}
	return within(f.Name, err)
}

// fieldKey reads a key and returns its field's index, or -1 once it has skipped an unknown field.
// It first tries the field that follows in the schema and the one that follows in jsonb.
func (e *encoder) fieldKey(s *Schema, following, rank int) (int, error) {
	e.peek()
	if following < len(s.Fields) && e.takeKey(s.Fields[following].Name) {
		return following, nil
	}
	if rank < len(s.sorted) && e.takeKey(s.Fields[s.sorted[rank]].Name) {
		return s.sorted[rank], nil
	}
	key, err := e.key()
	if err != nil {
		return 0, err
	}
	switch i, known := s.index[string(key)]; {
	case known:
		return i, nil
	case e.lenient:
		if i = s.fieldByAlias(string(key)); i >= 0 {
			return i, nil
		}
		return -1, e.skip(e.depth)
	case e.trying:
		return 0, errUnknownField
	}
	return 0, within(nameStep(string(key)), errUnknownField)
}

func (s *Schema) fieldByAlias(name string) int {
	return slices.IndexFunc(s.Fields, func(f *Field) bool { return slices.Contains(f.Aliases, name) })
}

func (e *encoder) takeKey(name string) bool {
	rest, n := e.data[e.pos:], len(name)
	if len(rest) < n+3 || rest[n+1] != '"' || rest[n+2] != ':' || rest[0] != '"' || string(rest[1:n+1]) != name {
		return false
	}
	e.pos += n + 3
	return true
}

// arrange rewrites the output from start on as the spans, in their order.
func (e *encoder) arrange(start int, spans []span) {
	if e.trying {
		return
	}
	e.scratch = append(e.scratch[:0], e.out[start:]...)
	to := e.out[start:]
	for _, s := range spans {
		to = to[copy(to, e.scratch[s.start-start:s.end-start]):]
	}
}

func appendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}
