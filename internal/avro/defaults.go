package avro

import (
	"slices"
	"strconv"

	hamba "github.com/hamba/avro/v2"
)

// maxDefaultSteps bounds the work on a schema's defaults, which can nest and multiply.
const maxDefaultSteps = 1 << 20

// compileDefault validates a field's default and keeps its binary form.
func (p *parser) compileDefault(f *Field) error {
	value := p.defaults[f]
	if value == nil {
		return nil
	}
	w := hamba.NewWriter(nil, 16)
	if !p.writeDefault(w, f.Type, value, 0) {
		if p.defaultSteps > maxDefaultSteps {
			return value.errorf("the default of field %s is too large", f.Name)
		}
		return value.errorf("the default of field %s is not a valid %s: %s", f.Name, f.Type.Label(), defaultAdvice(f.Type, value))
	}
	f.fallback = w.Buffer()
	return nil
}

// defaultAdvice says how Avro writes a default, which is not always how a payload has the value.
func defaultAdvice(s *Schema, given *node) string {
	switch {
	case given.is(tokenNull):
		return `for null, make the type a union that starts with "null"`
	case s.Logical == Decimal && s.Kind == Bytes:
		return `a decimal's default is its bytes, so write zero as "\u0000", or make the field nullable`
	case s.Kind == Bytes || s.Kind == Fixed:
		return `write a string with one character, "\u0000" to "\u00ff", for each byte`
	case s.Logical != "" && s.Kind != String:
		return "write the number that Avro stores for a " + s.Logical + ", or make the field nullable"
	}
	return "expected " + s.expects()
}

// writeDefault follows Avro's own JSON for defaults, which ignores logical types, writes bytes as
// code points, and gives a union's value to the first branch that fits.
func (p *parser) writeDefault(w *hamba.Writer, s *Schema, n *node, depth int) bool {
	if n == nil {
		return false
	}
	if p.defaultSteps += 1 + (len(n.text)+len(s.Symbols)+len(n.keys)*len(s.Fields))/16; depth > maxDepth || p.defaultSteps > maxDefaultSteps {
		return false
	}
	if s.Kind != Union && formTokens[s.Kind] != n.kind {
		return false
	}
	switch s.Kind {
	case Union:
		for i, branch := range s.Branches {
			if trial := hamba.NewWriter(nil, 16); p.writeDefault(trial, branch, n, depth) {
				w.WriteLong(int64(i))
				_, _ = w.Write(trial.Buffer())
				return true
			}
		}
		return false
	case Record:
		for _, f := range s.Fields {
			value := n.get(f.Name)
			if value == nil {
				value = p.defaults[f]
			}
			if !p.writeDefault(w, f.Type, value, depth+1) {
				return false
			}
		}
		return true
	case Array, Map:
		if len(n.items) > 0 {
			w.WriteBlockHeader(int64(len(n.items)), 0)
		}
		for i, item := range n.items {
			if s.Kind == Map {
				w.WriteString(n.keys[i])
			}
			if !p.writeDefault(w, s.element(), item, depth+1) {
				return false
			}
		}
		w.WriteBlockHeader(0, 0)
		return true
	default:
		return writeScalarDefault(w, s, n)
	}
}

// element returns the type of an array's items or of a map's values.
func (s *Schema) element() *Schema {
	if s.Kind == Map {
		return s.Values
	}
	return s.Items
}

func writeScalarDefault(w *hamba.Writer, s *Schema, n *node) bool {
	switch s.Kind {
	case Boolean:
		w.WriteBool(n.source()[0] == 't')
	case Int, Long:
		v, err := strconv.ParseInt(string(n.source()), 10, 64) // other libraries refuse 1.0 here
		w.WriteLong(v)
		return err == nil && (s.Kind == Long || v == int64(int32(v)))
	case Float:
		f, err := strconv.ParseFloat(string(n.source()), 32)
		w.WriteFloat(float32(f))
		return err == nil
	case Double:
		f, err := strconv.ParseFloat(string(n.source()), 64)
		w.WriteDouble(f)
		return err == nil
	case String:
		w.WriteString(n.text)
	case Enum:
		i := slices.Index(s.Symbols, n.text)
		w.WriteLong(int64(i))
		return i >= 0
	case Bytes, Fixed:
		var content []byte
		for _, r := range n.text {
			if r > 0xff {
				return false
			}
			content = append(content, byte(r))
		}
		if s.Kind == Bytes {
			w.WriteLong(int64(len(content)))
		}
		_, _ = w.Write(content)
		return s.Kind == Bytes || len(content) == s.Size
	default:
	}
	return true
}
