// Package avro parses Avro schemas and converts between plain JSON, Avro's binary form and
// generated structs. Every conversion is exact or refuses with a *schemas.FieldError (Contracted).
//
// It is the only importer of hamba/avro, which validates schemas and writes defaults. That
// library's decoder can exhaust memory on malformed bytes and its encoder rounds, so no event
// passes through it.
package avro

import (
	"encoding/json"
	"slices"
	"strings"
)

// Kind is an Avro type.
type Kind uint8

// The Avro types. Those up to String are primitive.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Bytes
	String
	Record
	Enum
	Fixed
	Array
	Map
	Union
)

var kindNames = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "fixed", "array", "map", "union"}

// String returns the kind's name in a schema.
func (k Kind) String() string { return kindNames[k] }

// Schema is a node of a parsed schema. It is read-only, and safe for concurrent use. Every use of
// a named type is the same pointer, so a recursive schema is a cycle.
type Schema struct {
	Kind      Kind
	Name      string // without the namespace; empty unless a record, enum or fixed
	Namespace string
	Aliases   []string // full names
	Doc       string

	Logical   string // a known logical type that suits Kind; any other stays in Props
	Precision int
	Scale     int

	Size        int      // fixed
	Fields      []*Field // record
	Symbols     []string // enum
	EnumDefault string
	Items       *Schema   // array
	Values      *Schema   // map
	Branches    []*Schema // union

	Props map[string]json.RawMessage // every other attribute, compacted

	form   form
	digits int            // the digits of a second that a time keeps
	index  map[string]int // of fields or symbols, by name
	sorted []int          // fields in the order of jsonb's keys
	union  *unionPlan
}

// Field is a record's field.
type Field struct {
	Name    string
	Doc     string
	Aliases []string
	Type    *Schema
	Default json.RawMessage // compacted; nil if there is none
	Props   map[string]json.RawMessage

	fallback []byte // Default in Avro's binary form
	rank     int    // position in the record's sorted
}

// FullName returns a named type's name with its namespace, and "" for any other type.
func (s *Schema) FullName() string { return qualify(s.Namespace, s.Name) }

// Named reports whether s is a record, an enum or a fixed.
func (s *Schema) Named() bool { return s.Name != "" }

// Label returns what tells s from the other branches of a union: its full name, or else its kind.
func (s *Schema) Label() string {
	if s.Named() {
		return s.FullName()
	}
	return s.Kind.String()
}

// FieldIndex returns the position of a record's field, or -1.
func (s *Schema) FieldIndex(name string) int {
	if i, ok := s.index[name]; ok {
		return i
	}
	return -1
}

// NonNull returns a union's branches other than null.
func (s *Schema) NonNull() []*Schema {
	return slices.DeleteFunc(slices.Clone(s.Branches), func(b *Schema) bool { return b.Kind == Null })
}

// Walk visits s and every type that it uses, each named type once, parents first.
func (s *Schema) Walk(visit func(*Schema)) { s.walk(visit, map[*Schema]bool{}) }

func (s *Schema) walk(visit func(*Schema), seen map[*Schema]bool) {
	if s == nil || seen[s] {
		return
	}
	if s.Named() {
		seen[s] = true
	}
	visit(s)
	for _, f := range s.Fields {
		f.Type.walk(visit, seen)
	}
	for _, b := range s.Branches {
		b.walk(visit, seen)
	}
	s.Items.walk(visit, seen)
	s.Values.walk(visit, seen)
}

func qualify(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func splitName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}
