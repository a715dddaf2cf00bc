package evolve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/avro"
)

// Mismatch is a reason why Avro cannot read one schema's data with another.
type Mismatch struct {
	// Type is the name that Apache Avro's Java library gives the reason, such as TYPE_MISMATCH.
	Type   string
	Field  string
	Detail string
}

// Mismatches returns why reader cannot read all that writer can write, as Apache Avro's Java library judges it:
// by short names, and blind to logical types. It returns nothing when it can.
func Mismatches(reader, writer *avro.Schema) []Mismatch {
	r := resolver{verdicts: map[pair]bool{}}
	var found []Mismatch
	explained := map[pair]bool{}
	var explain func(reader, writer *avro.Schema, path string)
	explain = func(reader, writer *avro.Schema, path string) {
		if r.reads(reader, writer) || explained[pair{reader, writer}] {
			return
		}
		explained[pair{reader, writer}] = reader.Named()
		own, parts := r.step(reader, writer)
		for _, m := range own {
			m.Field = strings.TrimPrefix(path+m.Field, ".")
			found = append(found, m)
		}
		for _, p := range parts {
			explain(p.reader, p.writer, path+p.path)
		}
	}
	explain(reader, writer, "")
	return found
}

type resolver struct{ verdicts map[pair]bool }

// part is a pair of inner types that must match for the outer pair to match.
type part struct {
	reader, writer *avro.Schema
	path           string
}

func (r resolver) reads(reader, writer *avro.Schema) bool {
	key := pair{reader, writer}
	if verdict, known := r.verdicts[key]; known {
		return verdict
	}
	r.verdicts[key] = true // a type that meets itself again adds no reason of its own
	own, parts := r.step(reader, writer)
	r.verdicts[key] = len(own) == 0 && !slices.ContainsFunc(parts, func(p part) bool { return !r.reads(p.reader, p.writer) })
	return r.verdicts[key]
}

var promotions = map[avro.Kind][]avro.Kind{
	avro.Int:    {avro.Long, avro.Float, avro.Double},
	avro.Long:   {avro.Float, avro.Double},
	avro.Float:  {avro.Double},
	avro.String: {avro.Bytes},
	avro.Bytes:  {avro.String},
}

// step judges one level of a pair, and returns what lies below it.
func (r resolver) step(reader, writer *avro.Schema) (own []Mismatch, parts []part) {
	refuse := func(kind, format string, args ...any) {
		own = append(own, Mismatch{Type: kind, Detail: fmt.Sprintf(format, args...)})
	}
	switch {
	case reader.Kind == avro.Union:
		named := branchesByName(reader)
		for _, written := range branches(writer) {
			reads := func(b *avro.Schema) bool { return mayRead(b, written) && r.reads(b, written) }
			if !slices.ContainsFunc(named[written.FullName()], reads) && !slices.ContainsFunc(named[written.Name], reads) {
				refuse("MISSING_UNION_BRANCH", "no branch of the reader's union can read %s", written.Label())
			}
		}
		return own, nil
	case writer.Kind == avro.Union:
		for _, written := range writer.Branches {
			parts = append(parts, part{reader, written, ""})
		}
		return nil, parts
	case reader.Kind != writer.Kind:
		if !mayRead(reader, writer) {
			refuse("TYPE_MISMATCH", "%s cannot be read as %s", writer.Label(), reader.Label())
		}
		return own, nil
	case !mayRead(reader, writer):
		refuse("NAME_MISMATCH", "%s cannot be read as %s, which has no alias for it", writer.FullName(), reader.FullName())
	}
	switch reader.Kind {
	case avro.Array:
		parts = []part{{reader.Items, writer.Items, "[]"}}
	case avro.Map:
		parts = []part{{reader.Values, writer.Values, "{}"}}
	case avro.Fixed:
		if reader.Size != writer.Size {
			refuse("FIXED_SIZE_MISMATCH", "%d bytes cannot be read as %d", writer.Size, reader.Size)
		}
	case avro.Enum:
		if unknown := missing(writer.Symbols, reader.Symbols); len(unknown) > 0 && reader.EnumDefault == "" {
			refuse("MISSING_ENUM_SYMBOLS", "the reader's enum has no default and lacks %s", strings.Join(unknown, ", "))
		}
	case avro.Record:
		unmatched, matched := matchFields(reader, writer)
		return append(own, unmatched...), matched
	default:
	}
	return own, parts
}

// branchesByName lists a union's branches under each name that they answer to, and the unnamed ones under "",
// so that a wide union is not searched once for each branch.
func branchesByName(union *avro.Schema) map[string][]*avro.Schema {
	named := map[string][]*avro.Schema{}
	for _, branch := range union.Branches {
		for _, name := range slices.Compact(append([]string{branch.Name, branch.FullName()}, branch.Aliases...)) {
			named[name] = append(named[name], branch)
		}
	}
	return named
}

// mayRead compares kinds and names alone.
func mayRead(reader, writer *avro.Schema) bool {
	if reader.Kind != writer.Kind {
		return slices.Contains(promotions[writer.Kind], reader.Kind)
	}
	return !reader.Named() || reader.Name == writer.Name || slices.Contains(reader.Aliases, writer.FullName())
}

func matchFields(reader, writer *avro.Schema) (own []Mismatch, parts []part) {
	for _, field := range reader.Fields {
		path := "." + field.Name
		switch sources := sourcesOf(field, writer); {
		case len(sources) == 1:
			parts = append(parts, part{field.Type, sources[0].Type, path})
		case len(sources) > 1:
			own = append(own, Mismatch{"NAME_MISMATCH", path, "its name and aliases match several of the writer's fields"})
		case field.Default == nil:
			own = append(own, Mismatch{"READER_FIELD_MISSING_DEFAULT_VALUE", path, "the writer lacks this field, and the reader has no default for it"})
		}
	}
	return own, parts
}

// sourcesOf returns the fields that a field claims by its name or its aliases.
func sourcesOf(field *avro.Field, writer *avro.Schema) []*avro.Field {
	var sources []*avro.Field
	for _, name := range append([]string{field.Name}, field.Aliases...) {
		if source := fieldNamed(writer, name); source != nil && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	return sources
}

// branches treats any type as a union.
func branches(s *avro.Schema) []*avro.Schema {
	if s.Kind == avro.Union {
		return s.Branches
	}
	return []*avro.Schema{s}
}

// SameEncoding reports whether every value has the same bytes and the same meaning under both schemas.
// Docs, defaults, aliases and properties may differ.
func SameEncoding(a, b *avro.Schema) bool {
	seen := map[pair]bool{}
	var same func(a, b *avro.Schema) bool
	same = func(a, b *avro.Schema) bool {
		if a == nil || b == nil || seen[pair{a, b}] {
			return (a == nil) == (b == nil)
		}
		seen[pair{a, b}] = true
		return a.Kind == b.Kind && a.Label() == b.Label() && sameMeaning(a, b) && a.Size == b.Size &&
			slices.Equal(a.Symbols, b.Symbols) && same(a.Items, b.Items) && same(a.Values, b.Values) &&
			slices.EqualFunc(a.Branches, b.Branches, same) &&
			slices.EqualFunc(a.Fields, b.Fields, func(x, y *avro.Field) bool { return x.Name == y.Name && same(x.Type, y.Type) })
	}
	return same(a, b)
}

func sameMeaning(a, b *avro.Schema) bool {
	return logicalOf(a) == logicalOf(b)
}

// logicalOf includes the logical types that Postern does not know, since a reader may.
func logicalOf(s *avro.Schema) string {
	if s.Logical == avro.Decimal {
		return fmt.Sprintf("decimal(%d,%d)", s.Precision, s.Scale)
	}
	return cmp.Or(s.Logical, strings.Trim(string(s.Props["logicalType"]), `"`))
}
