package evolve

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/avro"
)

const orIntended = `, or add "postern": {"intended": true} to the field`

// The terms, in English and Spanish, are matched against each word of a field's name and each two words joined.
var (
	personal = strings.Fields(`email emails correo phone telephone telefono movil ssn dni nif passport pasaporte iban
		firstname lastname fullname givenname familyname username surname apellido apellidos nombrecompleto userid usuario
		birth birthday birthdate dob nacimiento address direccion domicilio cardnumber accountnumber creditcard tarjeta cvv`)
	internal = strings.Fields(`internal interno interna internos internas private privado privada secret secreto
		password passwd contrasena token apikey debug`)
	nameWord = regexp.MustCompile(`[A-Z]*[a-z]+|[A-Z]+`)
)

// terms returns the lower-case words and pairs of words in a name such as customerEMail or USER_ID.
func terms(name string) []string {
	words := nameWord.FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
		if i > 0 {
			words = append(words, words[i-1]+words[i])
		}
	}
	return words
}

func mentions(terms, list []string) bool {
	return slices.ContainsFunc(terms, func(term string) bool { return slices.Contains(list, term) })
}

// Lint returns warnings about a contract's schema.
func Lint(schema *avro.Schema) []Finding {
	l := linter{seen: map[*avro.Schema]bool{}}
	if strings.TrimSpace(schema.Doc) == "" {
		l.warn("missing-doc", "", "the event has no doc", "Readers must guess when it is sent", `add a "doc"`)
	}
	l.walk(schema, "", false)
	return l.findings
}

type linter struct {
	report
	seen map[*avro.Schema]bool
}

func (l *linter) walk(s *avro.Schema, path string, intended bool) {
	if l.seen[s] {
		return
	}
	l.seen[s] = true
	switch unknown := s.Props["logicalType"]; {
	case unknown == nil:
		l.attributes(s.Props, path)
	case !intended:
		l.warn("unknown-logical-type", path, fmt.Sprintf("the logical type %s is not Avro's", unknown), "Readers get a plain "+s.Kind.String(),
			"before the first release, use one such as timestamp-micros, date, decimal or uuid"+orIntended)
	}
	switch s.Kind {
	case avro.Record:
		for _, field := range s.Fields {
			l.field(field, child(path, field.Name))
		}
	case avro.Array:
		l.walk(s.Items, path+"[]", intended)
	case avro.Map:
		l.walk(s.Values, path+"{}", intended)
	case avro.Union:
		for _, branch := range s.Branches {
			l.walk(branch, path, intended)
		}
	case avro.Enum:
		if !intended && s.EnumDefault == "" {
			l.warn("closed-enum", path, "enum "+s.Name+" has no default", "Readers fail on a symbol that they do not know, so it can never gain one",
				`before the first release, add a symbol such as UNKNOWN and make it the "default", beside "symbols"`+orIntended)
		}
	default:
		if !intended && (strings.HasPrefix(s.Logical, "local-timestamp-") || strings.HasPrefix(s.Logical, "time-")) {
			l.warn("zoneless-time", path, s.Logical+" has no time zone", "Readers in different zones take it for different moments",
				"use timestamp-millis or timestamp-micros"+orIntended)
		}
	}
}

// attributes warns of what Avro ignores, unless its name shows that it is for a tool, as connect.name does.
func (l *linter) attributes(props map[string]json.RawMessage, path string) {
	for _, name := range slices.Sorted(maps.Keys(props)) {
		if name == avro.SettingsProp || name == "order" || strings.HasPrefix(name, "java") || strings.ContainsAny(name, ".:-") {
			continue
		}
		fix := "correct its spelling, or start an attribute of your own with x-"
		if path == "" {
			fix = `put Postern's settings inside "postern", ` + fix
		}
		l.warn("unknown-attribute", path, fmt.Sprintf("the attribute %q means nothing here", name), "Avro and Postern ignore it", fix)
	}
}

func (l *linter) field(field *avro.Field, path string) {
	if logical, misplaced := field.Props["logicalType"]; misplaced {
		l.warn("misplaced-logical-type", path, "logicalType is on the field, where Avro ignores it",
			"Readers get a plain "+TypeName(field.Type),
			fmt.Sprintf(`before the first release, move it into the type: "type": {"type": ..., "logicalType": %s}`, logical))
	} else {
		l.attributes(field.Props, path)
	}
	if union := field.Type.Branches; len(union) > 0 && field.Default != nil && (union[0].Kind == avro.Null) != (string(field.Default) == "null") {
		l.warn("union-default", path, fmt.Sprintf("the default %s is not of the union's first type", field.Default),
			"Many Avro libraries refuse the schema", "put the default's type first; the value null has no quotes")
	}
	if strings.TrimSpace(field.Doc) == "" {
		l.warn("missing-doc", path, "the field has no doc", "Readers must guess its meaning and its unit", `add a "doc"`)
	}
	var marks struct{ Intended bool }
	if raw := field.Props[avro.SettingsProp]; raw != nil {
		_ = json.Unmarshal(raw, &marks) // without a valid mark the warning stays
	}
	switch name := terms(field.Name); {
	case marks.Intended:
	case mentions(name, personal):
		l.warn("personal-field", path, "the field looks like personal data",
			"Every reader of the topic gets a copy, which is hard to erase", "leave it out"+orIntended)
	case mentions(name, internal):
		l.warn("internal-field", path, "the field looks internal or secret",
			"Every reader of the topic sees it and may come to depend on it", "leave it out"+orIntended)
	}
	l.walk(field.Type, path, marks.Intended)
}
