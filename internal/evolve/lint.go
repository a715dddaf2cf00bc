package evolve

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/postern/postern/internal/avro"
)

const orIntended = `, or add "postern": {"intended": true} to the field`

// The words are matched whole, in English and Spanish, against a field's name in snake case.
var (
	wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
	personal  = words(`e_?mails?|correo|phone|telephone|telefono|movil|ssn|dni|nif|passport|pasaporte|iban|` +
		`(first|last|full|given|family|user)_?name|surname|apellidos?|nombre_completo|user_?id|usuario|` +
		`birth(day|date)?|dob|nacimiento|address|direccion|domicilio|(card|account)_number|credit_card|tarjeta|cvv`)
	internal = words(`internal|intern[oa]s?|private|privad[oa]|secreto?|password|passwd|contrasena|token|api_?key|debug`)
)

func words(list string) *regexp.Regexp { return regexp.MustCompile(`(^|_)(` + list + `)(_|\d|$)`) }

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
	switch s.Kind {
	case avro.Record:
		if !l.seen[s] {
			l.seen[s] = true
			for _, field := range s.Fields {
				l.field(field, child(path, field.Name))
			}
		}
	case avro.Array:
		l.walk(s.Items, path+"[]", intended)
	case avro.Map:
		l.walk(s.Values, path+"{}", intended)
	case avro.Union:
		for _, branch := range s.Branches {
			l.walk(branch, path, intended)
		}
	default:
		if !intended && (strings.HasPrefix(s.Logical, "local-timestamp-") || strings.HasPrefix(s.Logical, "time-")) {
			l.warn("zoneless-time", path, s.Logical+" has no time zone", "Readers in different zones take it for different moments",
				"use timestamp-millis or timestamp-micros"+orIntended)
		}
	}
}

func (l *linter) field(field *avro.Field, path string) {
	if logical, misplaced := field.Props["logicalType"]; misplaced {
		l.warn("misplaced-logical-type", path, "logicalType is on the field, where Avro ignores it",
			"Readers get a plain "+TypeName(field.Type),
			fmt.Sprintf(`before the first release, move it into the type: "type": {"type": ..., "logicalType": %s}`, logical))
	}
	if strings.TrimSpace(field.Doc) == "" {
		l.warn("missing-doc", path, "the field has no doc", "Readers must guess its meaning and its unit", `add a "doc"`)
	}
	var marks struct{ Intended bool }
	_ = json.Unmarshal(field.Props[avro.SettingsProp], &marks) // without a valid mark the warning stays
	switch name := strings.ToLower(wordBreak.ReplaceAllString(field.Name, "${1}${3}_${2}${4}")); {
	case marks.Intended:
	case personal.MatchString(name):
		l.warn("personal-field", path, "the field looks like personal data",
			"Every reader of the topic gets a copy, which is hard to erase", "leave it out"+orIntended)
	case internal.MatchString(name):
		l.warn("internal-field", path, "the field looks internal or secret",
			"Every reader of the topic sees it and may come to depend on it", "leave it out"+orIntended)
	}
	l.walk(field.Type, path, marks.Intended)
}
