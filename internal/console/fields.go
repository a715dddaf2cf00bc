package console

import (
	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
)

// field is a node of a contract's tree.
type field struct {
	Name, Type, Doc, Default string
	Role                     string // key or id
	Symbols                  []string
	Repeats                  []string // types that are shown earlier
	Fields                   []field
}

// fieldTree opens each record once, which ends recursion and keeps the tree as small as the schema.
func fieldTree(root *avro.Schema, of *contract.Contract) []field {
	top := field{Name: "(value)", Type: evolve.TypeName(root), Doc: root.Doc}
	top.open(root, map[*avro.Schema]bool{})
	if root.Kind != avro.Record {
		return []field{top}
	}
	for i, f := range top.Fields {
		switch {
		case of == nil:
		case f.Name == of.KeyField:
			top.Fields[i].Role = "key"
		case f.Name == of.IDField:
			top.Fields[i].Role = "event id"
		}
	}
	return top.Fields
}

func (f *field) open(s *avro.Schema, seen map[*avro.Schema]bool) {
	switch s.Kind {
	case avro.Array:
		f.open(s.Items, seen)
	case avro.Map:
		f.open(s.Values, seen)
	case avro.Union:
		f.openUnion(s.NonNull(), seen)
	case avro.Enum:
		if seen[s] {
			f.Repeats = append(f.Repeats, s.Name)
		} else {
			f.Symbols = s.Symbols
		}
	case avro.Record:
		if seen[s] {
			f.Repeats = append(f.Repeats, s.Name)
			return
		}
		seen[s] = true
		for _, member := range s.Fields {
			child := field{Name: member.Name, Type: evolve.TypeName(member.Type), Doc: member.Doc, Default: string(member.Default)}
			child.open(member.Type, seen)
			f.Fields = append(f.Fields, child)
		}
	default:
	}
	seen[s] = true
	if f.Doc == "" {
		f.Doc = s.Doc
	}
}

// openUnion keeps the fields of several branches apart.
func (f *field) openUnion(branches []*avro.Schema, seen map[*avro.Schema]bool) {
	if len(branches) == 1 {
		f.open(branches[0], seen)
		return
	}
	for _, branch := range branches {
		child := field{Name: "as " + evolve.TypeName(branch)}
		if child.open(branch, seen); len(child.Fields)+len(child.Symbols)+len(child.Repeats) > 0 {
			f.Fields = append(f.Fields, child)
		}
	}
}
