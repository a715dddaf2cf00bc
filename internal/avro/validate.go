package avro

import (
	"fmt"

	hamba "github.com/hamba/avro/v2"
)

// validate has hamba/avro's constructors check one type's names, symbols and branches. Its parser
// would only call the same ones, at many times the cost.
func (s *Schema) validate() (err error) {
	switch s.Kind {
	case Record:
		if _, err = hamba.NewRecordSchema(s.Name, s.Namespace, nil); err != nil {
			return err
		}
		for i, f := range s.Fields {
			if _, err = hamba.NewField(f.Name, nil); err != nil {
				return err
			}
			if s.FieldIndex(f.Name) != i {
				return fmt.Errorf("duplicate field name %q", f.Name)
			}
		}
	case Enum:
		_, err = hamba.NewEnumSchema(s.Name, s.Namespace, s.Symbols)
	case Fixed:
		_, err = hamba.NewFixedSchema(s.Name, s.Namespace, s.Size, nil)
	case Union:
		branches := make([]hamba.Schema, len(s.Branches))
		for i, b := range s.Branches {
			if branches[i] = unnamedBranches[b.Kind]; b.Named() { // of which only the name counts here
				if branches[i], err = hamba.NewFixedSchema(b.Name, b.Namespace, 0, nil); err != nil {
					return err
				}
			}
		}
		_, err = hamba.NewUnionSchema(branches)
	default:
	}
	return err
}

// unnamedBranches stand for the types that a union tells apart by their kind alone.
var unnamedBranches = func() (all [Union + 1]hamba.Schema) {
	for kind, name := range kindNames {
		all[kind] = hamba.NewPrimitiveSchema(hamba.Type(name), nil)
	}
	return all
}()
