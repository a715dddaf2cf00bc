package avro

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// SettingsProp is the property that holds Postern's settings, on a contract or on a field.
const SettingsProp = "postern"

// detail is how much of a schema its text shows.
type detail uint8

const (
	ownMeaning detail = iota // names, types, logical types and defaults, but other named types by name only
	public                   // everything but Postern's settings
	everything
)

// Text returns the schema as compact, self-contained JSON with its docs, defaults and properties.
// Spacing, the order of attributes and the spelling of names in the source do not change it.
func (s *Schema) Text() string { return string(s.render(everything)) }

// PublicText is Text without any "postern" property: what a registry gets.
func (s *Schema) PublicText() string { return string(s.render(public)) }

func (s *Schema) render(d detail) []byte {
	r := renderer{out: make([]byte, 0, 512), detail: d, defined: map[*Schema]bool{}}
	r.schema(s, "")
	return r.out
}

type renderer struct {
	out     []byte
	detail  detail
	defined map[*Schema]bool
}

func (r *renderer) schema(s *Schema, namespace string) {
	switch {
	case s.Kind == Union:
		r.list(len(s.Branches), func(i int) { r.schema(s.Branches[i], namespace) })
		return
	case s.Named() && (r.defined[s] || r.detail == ownMeaning && len(r.defined) > 0),
		s.Kind < Record && s.Logical == "" && len(r.shown(s.Props)) == 0:
		r.out = appendString(r.out, s.Label())
		return
	}
	r.out = appendString(append(r.out, `{"type":`...), s.Kind.String())
	if s.Named() {
		r.defined[s] = true
		r.text("name", s.Name)
		if s.Namespace != namespace {
			r.key("namespace")
			r.out = appendString(r.out, s.Namespace)
		}
		r.notes(s.Doc, s.Aliases)
	}
	switch s.Kind {
	case Record:
		r.key("fields")
		r.list(len(s.Fields), func(i int) { r.field(s.Fields[i], s.Namespace) })
	case Enum:
		r.texts("symbols", s.Symbols)
		r.text("default", s.EnumDefault)
	case Fixed:
		r.number("size", s.Size)
	case Array:
		r.key("items")
		r.schema(s.Items, namespace)
	case Map:
		r.key("values")
		r.schema(s.Values, namespace)
	default:
	}
	r.text("logicalType", s.Logical)
	if s.Logical == Decimal {
		r.number("precision", s.Precision)
		r.number("scale", s.Scale)
	}
	r.close(s.Props)
}

func (r *renderer) field(f *Field, namespace string) {
	r.out = appendString(append(r.out, `{"name":`...), f.Name)
	r.key("type")
	r.schema(f.Type, namespace)
	r.notes(f.Doc, f.Aliases)
	if f.Default != nil {
		r.key("default")
		r.out = append(r.out, f.Default...)
	}
	r.close(f.Props)
}

func (r *renderer) notes(doc string, aliases []string) {
	if r.detail >= public {
		r.text("doc", doc)
		r.texts("aliases", aliases)
	}
}

// shown returns the names of the properties that this much detail shows.
func (r *renderer) shown(props map[string]json.RawMessage) []string {
	if r.detail < public || len(props) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(props)), func(name string) bool {
		return name == SettingsProp && r.detail == public
	})
}

func (r *renderer) close(props map[string]json.RawMessage) {
	for _, name := range r.shown(props) {
		r.key(name)
		r.out = append(r.out, props[name]...)
	}
	r.out = append(r.out, '}')
}

func (r *renderer) key(name string) { r.out = append(appendString(append(r.out, ','), name), ':') }

func (r *renderer) number(name string, n int) {
	r.key(name)
	r.out = strconv.AppendInt(r.out, int64(n), 10)
}

func (r *renderer) text(name, value string) {
	if value != "" {
		r.key(name)
		r.out = appendString(r.out, value)
	}
}

func (r *renderer) texts(name string, values []string) {
	if len(values) > 0 {
		r.key(name)
		r.list(len(values), func(i int) { r.out = appendString(r.out, values[i]) })
	}
}

func (r *renderer) list(n int, item func(int)) {
	r.out = append(r.out, '[')
	for i := range n {
		r.out = separate(r.out, i)
		item(i)
	}
	r.out = append(r.out, ']')
}

// separate appends the comma that element i needs.
func separate(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

// appendString appends text as a JSON string. It passes invalid UTF-8 on, for the encoder to
// refuse, where encoding/json would replace it.
func appendString[T string | []byte](dst []byte, text T) []byte {
	const hexDigits = "0123456789abcdef"
	dst = append(dst, '"')
	for rest := []byte(text); ; {
		end, _ := plainRun(rest, 0)
		if dst = append(dst, rest[:end]...); end == len(rest) {
			return append(dst, '"')
		}
		switch c := rest[end]; c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, '\\', 'n')
		default:
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
		rest = rest[end+1:]
	}
}
