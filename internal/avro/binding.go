package avro

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/schemas"
)

// Binding ties a schema to the Go type that was generated from it. It is safe for concurrent use.
type Binding struct {
	root     *bound
	decoders sync.Map // by the writer's *Schema
}

// bound is a schema's node with its Go type.
type bound struct {
	*Schema
	typ     reflect.Type
	members []member // a record's fields or a union's branches, in the schema's order
	element *bound   // of an array or a map
}

// member says where a field or a branch lives in its Go value.
type member struct {
	*bound
	field   int  // in the struct; -1 for a branch that is the value itself
	pointer bool // the Go value points to the member
}

// Bind checks that t has the shape that gen gives s.
func Bind(s *Schema, t reflect.Type) (*Binding, error) {
	root, err := binder{}.bind(s, t)
	if err != nil {
		return nil, fmt.Errorf("%s does not match its contract (run postern schemas gen again): %w", t, err)
	}
	return &Binding{root: root}, nil
}

// GoType returns the Go type of a value that holds no other, or nil. An enum's or a fixed's own
// type has this one beneath it.
func (s *Schema) GoType() reflect.Type {
	if s.form == formFixed {
		return reflect.ArrayOf(s.Size, reflect.TypeFor[byte]())
	}
	return goTypes[s.form]
}

var goTypes = [...]reflect.Type{
	formNull:           reflect.TypeFor[struct{}](),
	formBoolean:        reflect.TypeFor[bool](),
	formInt:            reflect.TypeFor[int32](),
	formLong:           reflect.TypeFor[int64](),
	formFloat:          reflect.TypeFor[float32](),
	formDouble:         reflect.TypeFor[float64](),
	formBytes:          reflect.TypeFor[[]byte](),
	formString:         reflect.TypeFor[string](),
	formEnum:           reflect.TypeFor[string](),
	formUUID:           reflect.TypeFor[string](),
	formDecimal:        reflect.TypeFor[schemas.Decimal](),
	formDate:           reflect.TypeFor[schemas.Date](),
	formTime:           reflect.TypeFor[time.Duration](),
	formTimestamp:      reflect.TypeFor[time.Time](),
	formLocalTimestamp: reflect.TypeFor[time.Time](),
	formDuration:       reflect.TypeFor[schemas.Duration](),
	formUint32:         reflect.TypeFor[uint32](),
}

// Nilable reports whether the Go type of s has a nil of its own, so that a union needs no pointer to it.
func (s *Schema) Nilable() bool {
	return s.form == formBytes || s.form == formArray || s.form == formMap
}

type bindKey struct {
	s *Schema
	t reflect.Type
}

type binder map[bindKey]*bound

func (b binder) bind(s *Schema, t reflect.Type) (n *bound, err error) {
	if s.form == formDuration {
		s = durationParts
	}
	if n = b[bindKey{s, t}]; n != nil {
		return n, nil
	}
	n = &bound{Schema: s, typ: t}
	b[bindKey{s, t}] = n
	switch want := s.GoType(); {
	case s.form == formUnion:
		err = b.branches(n)
	case s.form == formRecord && t.Kind() == reflect.Struct:
		err = b.fields(n)
	case s.form == formArray && t.Kind() == reflect.Slice,
		s.form == formMap && t.Kind() == reflect.Map && t.Key() == goTypes[formString]:
		n.element, err = b.bind(s.element(), t.Elem())
	case t != want && (want == nil || t.Kind() == reflect.Struct || t.Kind() != want.Kind() || !t.ConvertibleTo(want)):
		err = fmt.Errorf("%s cannot hold a %s", t, s.Label())
	}
	return n, err
}

func (b binder) fields(n *bound) error {
	n.members = make([]member, len(n.Fields))
	for i := range n.typ.NumField() {
		field := n.typ.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		at := n.FieldIndex(name)
		if !field.IsExported() || name == "-" {
			continue
		}
		if at < 0 || n.members[at].bound != nil {
			return within(field.Name, errUnknownField)
		}
		inner, err := b.bind(n.Fields[at].Type, field.Type)
		if err != nil {
			return within(name, err)
		}
		n.members[at] = member{bound: inner, field: i}
	}
	for i, m := range n.members {
		if m.bound == nil {
			return within(n.Fields[i].Name, reason("the struct has no field with this json tag"))
		}
	}
	return nil
}

// branches binds a union. One of a single type is that type, one of null and a type is that type
// or nil, and any other is a struct with a field for each type but null.
func (b binder) branches(n *bound) (err error) {
	types := len(n.NonNull())
	if types != 1 && (n.typ.Kind() != reflect.Struct || n.typ.NumField() != types) {
		return fmt.Errorf("%s cannot hold a union of %d types", n.typ, types)
	}
	field := 0
	for _, s := range n.Branches {
		m, t := member{field: -1}, n.typ
		if s.Kind == Null {
			t = s.GoType()
		} else {
			if types > 1 {
				m.field, t = field, t.Field(field).Type
				field++
			}
			if m.pointer = len(n.Branches) > 1 && !s.Nilable(); m.pointer {
				if t.Kind() != reflect.Pointer {
					return fmt.Errorf("%s must be a pointer", t)
				}
				t = t.Elem()
			}
		}
		if m.bound, err = b.bind(s, t); err != nil {
			return err
		}
		n.members = append(n.members, m)
	}
	return nil
}

// in returns the member's place in its parent's value: the pointer, if it has one.
func (m *member) in(parent reflect.Value) reflect.Value {
	if m.field < 0 {
		return parent
	}
	return parent.Field(m.field)
}

// Field returns the struct field that holds field i of the top-level record v.
func (b *Binding) Field(v reflect.Value, i int) reflect.Value { return b.root.members[i].in(v) }

// as returns a pointer to an addressable value, which costs no allocation as Interface would.
func as[T any](v reflect.Value) *T {
	p, _ := reflect.TypeAssert[*T](v.Addr())
	return p
}
