package avro

import (
	"strings"

	hamba "github.com/hamba/avro/v2"
)

const nameRule = "Avro's names have only ASCII letters, digits and _, and start with no digit"

// validate has hamba/avro's constructors check one type's names, symbols and branches. Its parser
// would only call the same ones, at many times the cost. Its errors name no place and repeat
// control characters, so they are worded here.
func (p *parser) validate(s *Schema) error {
	n := p.origins[s]
	if s.Named() {
		if _, err := standIn(s); err != nil {
			return n.errorf("invalid name %s: between their dots, %s", quoteName(s.FullName()), nameRule)
		}
	}
	for i, f := range s.Fields {
		if _, err := hamba.NewField(f.Name, nil); err != nil {
			return n.get("fields").items[i].errorf("invalid name %s: %s", quoteName(f.Name), nameRule)
		}
		if last := s.FieldIndex(f.Name); last != i {
			return n.get("fields").items[last].errorf("duplicate field name %s", quoteName(f.Name))
		}
	}
	switch s.Kind {
	case Enum:
		if _, err := hamba.NewEnumSchema(s.Name, s.Namespace, s.Symbols); err != nil { // it quotes the symbol
			return n.errorf(`%s: "symbols" lists distinct names, and %s`, clip(strings.TrimPrefix(err.Error(), "avro: "), 200), nameRule)
		}
	case Union:
		branches := make([]hamba.Schema, len(s.Branches))
		for i, b := range s.Branches {
			var err error
			if branches[i], err = standIn(b); err != nil {
				return nil //nolint:nilerr // the branch reports its own name
			}
		}
		if _, err := hamba.NewUnionSchema(branches); err != nil {
			return n.errorf("a union holds no other union, and each type once, whatever its logical type or its items: wrap one in a record")
		}
	default:
	}
	return nil
}

// standIn has all that a union knows of a branch: its name, or else its kind.
func standIn(s *Schema) (hamba.Schema, error) {
	if s.Named() {
		return hamba.NewFixedSchema(s.Name, s.Namespace, 0, nil)
	}
	return unnamedBranches[s.Kind], nil
}

// unnamedBranches stand for the types that a union tells apart by their kind alone.
var unnamedBranches = func() (all [Union + 1]hamba.Schema) {
	for kind, name := range kindNames {
		all[kind] = hamba.NewPrimitiveSchema(hamba.Type(name), nil)
	}
	return all
}()
