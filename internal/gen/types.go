package gen

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/avro"
)

// goType returns the Go type of s, in the shape that avro.Bind expects. A union's struct is named hint.
func (g *generator) goType(s *avro.Schema, hint string) string {
	switch {
	case s.Named() && s.Logical == "":
		return g.named(s)
	case s.Kind == avro.Array:
		return "[]" + g.goType(s.Items, hint+"Item")
	case s.Kind == avro.Map:
		return "map[string]" + g.goType(s.Values, hint+"Value")
	case s.Kind == avro.Union && len(s.Branches) == 1 && s.Branches[0].Kind != avro.Null:
		return g.goType(s.Branches[0], hint)
	case s.Kind == avro.Union && len(s.NonNull()) == 1:
		return g.optional(s.NonNull()[0], hint)
	case s.Kind == avro.Union:
		name := g.names.claim(hint, hint+"Union")
		g.pending = append(g.pending, func() { g.union(s, name) })
		return name
	case s.Kind == avro.Bytes && s.Logical == "":
		return "[]byte"
	}
	g.usesTime = g.usesTime || s.GoType().PkgPath() == "time"
	return s.GoType().String()
}

func (g *generator) optional(s *avro.Schema, hint string) string {
	if s.Nilable() {
		return g.goType(s, hint)
	}
	return "*" + g.goType(s, hint)
}

func (g *generator) named(s *avro.Schema) string {
	text := s.PublicText()
	if name, ok := g.declared[text]; ok {
		return name
	}
	short := exported(s.Name)
	choices := []string{short}
	if g.version > 1 {
		choices = append(choices, short+"V"+strconv.Itoa(g.version))
	}
	if s.Namespace != "" {
		choices = append(choices, exported(s.Namespace)+short)
	}
	name := g.names.claim(choices...)
	g.declared[text] = name
	doc := comment(fmt.Sprintf("%s is the %s %s. %s", name, s.Kind, s.FullName(), s.Doc))
	g.pending = append(g.pending, func() {
		switch s.Kind {
		case avro.Record:
			g.record(s, name, doc)
		case avro.Enum:
			g.enum(s, name, doc)
		default:
			g.printf("\n%stype %s [%d]byte\n", doc, name, s.Size)
		}
	})
	return name
}

func (g *generator) record(s *avro.Schema, name, doc string) {
	g.printf("\n%stype %s struct {\n", doc, name)
	fields := scope{"PosternContract": 1}
	var defaults strings.Builder
	for _, f := range s.Fields {
		field := fields.claim(exported(f.Name))
		if strings.TrimSpace(f.Doc) != "" {
			g.out.WriteString(comment(field + ": " + f.Doc))
		}
		g.printf("%s %s `json:%q`\n", field, g.goType(f.Type, name+field), f.Name)
		if literal := defaultLiteral(f); literal != "" {
			fmt.Fprintf(&defaults, "%s: %s,\n", field, literal)
		}
	}
	g.printf("}\n")
	if defaults.Len() > 0 {
		constructor := g.names.claim("New" + name)
		g.printf("\n// %s starts from the contract's defaults for its text, number, boolean and enum fields.\n", constructor)
		g.printf("func %s() %s {\nreturn %[2]s{\n%s}\n}\n", constructor, name, defaults.String())
	}
}

// defaultLiteral returns a field's default as a Go constant, or "" if it is none or the zero value.
func defaultLiteral(f *avro.Field) string {
	text := string(f.Default)
	if f.Default == nil || f.Type.Logical != "" || text == "false" || text == "0" || text == `""` {
		return ""
	}
	switch f.Type.Kind {
	case avro.String, avro.Enum:
		_ = json.Unmarshal(f.Default, &text) // the parser has checked the default against its type
		return strconv.Quote(text)
	case avro.Float, avro.Double:
		if number, _ := strconv.ParseFloat(text, 64); number != 0 {
			return strconv.FormatFloat(number, 'g', -1, 64)
		}
	case avro.Boolean, avro.Int, avro.Long:
		return text
	default:
	}
	return ""
}

func (g *generator) enum(s *avro.Schema, name, doc string) {
	g.printf("\n%stype %s string\n\n// The symbols of %[2]s.\nconst (\n", doc, name)
	for _, symbol := range s.Symbols {
		g.printf("%s %s = %q\n", g.names.claim(name+exported(symbol)), name, symbol)
	}
	g.printf(")\n")
}

func (g *generator) union(s *avro.Schema, name string) {
	rule := "set exactly one field"
	if len(s.NonNull()) < len(s.Branches) {
		rule = "set one field, or none for null"
	}
	g.printf("\n// %s is a union: %s.\ntype %[1]s struct {\n", name, rule)
	fields := scope{}
	for _, branch := range s.NonNull() {
		field := fields.claim(exported(cmp.Or(branch.Name, branch.Logical, branch.Label())), exported(branch.Label()))
		g.printf("%s %s `json:\"$%s,omitzero\"`\n", field, g.optional(branch, name+field), branch.Label())
	}
	g.printf("}\n")
}
