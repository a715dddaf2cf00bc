// Package evolve holds the rules for changing a contract (Contracted). It does no I/O.
//
// [Mismatches] is Avro's own verdict, which a registry enforces. [Diff] is stricter: within a version a contract only
// grows. [Compare] and [Versions] apply that to whole sets of contracts, and [Lint] warns of what is legal but unwise.
package evolve

import (
	"slices"
	"strings"

	"github.com/postern/postern/internal/avro"
)

// Severity says whether a finding stops a release.
type Severity string

// The severities.
const (
	Safe     Severity = "safe"
	Warning  Severity = "warning"
	Breaking Severity = "breaking"
)

// Finding is one change or one piece of advice.
type Finding struct {
	Severity Severity `json:"severity"`
	Rule     string   `json:"rule"`
	File     string   `json:"file,omitempty"`
	// Field is a path such as lines[].price, where {} marks a map's values. It is empty for the whole record.
	Field  string `json:"field"`
	Change string `json:"change"`
	Effect string `json:"effect,omitempty"` // what would happen to a reader
	Fix    string `json:"fix,omitempty"`
}

// String gives the finding as sentences on one line, without its file.
func (f Finding) String() string {
	text := f.Change + "."
	if f.Field != "" {
		text = f.Field + ": " + text
	}
	if f.Effect != "" {
		text += " " + f.Effect + "."
	}
	if f.Fix != "" {
		text += " Fix: " + f.Fix + "."
	}
	return text
}

// Only returns the findings of the given severities.
func Only(findings []Finding, severities ...Severity) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !slices.Contains(severities, f.Severity) })
}

// InFile sets the file of each finding and returns them.
func InFile(file string, findings []Finding) []Finding {
	for i := range findings {
		findings[i].File = file
	}
	return findings
}

// orNewVersion ends the fix of a breaking change, since a new version is always the other way out.
const orNewVersion = ", or make the change in a new version on a new topic"

// report collects findings.
type report struct{ findings []Finding }

func (r *report) safe(rule, field, change, effect string) {
	r.findings = append(r.findings, Finding{Severity: Safe, Rule: rule, Field: field, Change: change, Effect: effect})
}

func (r *report) warn(rule, field, change, effect, fix string) {
	r.findings = append(r.findings, Finding{Severity: Warning, Rule: rule, Field: field, Change: change, Effect: effect, Fix: fix})
}

func (r *report) breaks(rule, field, change, effect, fix string) {
	r.findings = append(r.findings, Finding{Severity: Breaking, Rule: rule, Field: field, Change: change, Effect: effect, Fix: fix})
}

// pair keys what a walk has visited, so that it ends on recursive types and meets a shared type once.
type pair [2]*avro.Schema

func child(path, field string) string {
	if path == "" {
		return field
	}
	return path + "." + field
}

// fieldNamed returns a record's field, or nil.
func fieldNamed(record *avro.Schema, name string) *avro.Field {
	if i := record.FieldIndex(name); i >= 0 {
		return record.Fields[i]
	}
	return nil
}

// missing returns the members of from that are not in in.
func missing(from, in []string) []string {
	present := make(map[string]bool, len(in))
	for _, s := range in {
		present[s] = true
	}
	return slices.DeleteFunc(slices.Clone(from), func(s string) bool { return present[s] })
}

// TypeName writes a type in a few words, such as "array of decimal(10,2)".
func TypeName(s *avro.Schema) string {
	switch {
	case logicalOf(s) != "":
		return logicalOf(s)
	case s.Kind == avro.Array:
		return "array of " + TypeName(s.Items)
	case s.Kind == avro.Map:
		return "map of " + TypeName(s.Values)
	case s.Kind == avro.Union:
		names := make([]string, len(s.Branches))
		for i, branch := range s.Branches {
			names[i] = TypeName(branch)
		}
		return "[" + strings.Join(names, ", ") + "]"
	default:
		return s.Label()
	}
}
