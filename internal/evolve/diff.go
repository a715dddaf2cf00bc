package evolve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/avro"
)

// RuleMeaning names the change that no reader notices: the same bytes stand for another value.
const RuleMeaning = "meaning-changed"

// Diff returns every change from before to after, each marked [Safe] or [Breaking]. What Avro refuses in either
// direction is breaking, and so is whatever would silently give a reader other values.
func Diff(before, after *avro.Schema) []Finding {
	return new(differ).run(before, after)
}

// DiffVersions is [Diff] for two versions of one type: what a reader that moves must know. It leaves out that the
// record's namespace has changed, since it had to, and gives no fixes, since the new version is the fix.
func DiffVersions(before, after *avro.Schema) []Finding {
	d := differ{from: before.Namespace, to: after.Namespace}
	findings := d.run(before, after)
	for i := range findings {
		findings[i].Fix = ""
	}
	return findings
}

type differ struct {
	report
	seen     map[pair]bool
	from, to string // a move between namespaces that is no change
}

// sameLabel reports whether two types have one full name, or else one kind.
func (d *differ) sameLabel(before, after *avro.Schema) bool {
	return before.Label() == after.Label() || d.renamed(before) == after.Label()
}

// renamed returns the label that an old type has after its record's move.
func (d *differ) renamed(old *avro.Schema) string {
	if old.Named() && old.Namespace == d.from {
		return strings.TrimPrefix(d.to+"."+old.Name, ".")
	}
	return old.Label()
}

func (d *differ) run(before, after *avro.Schema) []Finding {
	d.seen = map[pair]bool{}
	d.types(before, after, "")
	if len(d.findings) > 0 && len(Only(d.findings, Breaking)) == 0 {
		// The rules above have better words, but Avro has the last one.
		for _, m := range slices.Concat(Mismatches(after, before), Mismatches(before, after)) {
			d.breaks("unreadable", m.Field, m.Detail, "Avro cannot resolve the old and the new schema", "undo this"+orNewVersion)
		}
	}
	return d.findings
}

func (d *differ) types(before, after *avro.Schema, path string) {
	if before.Named() {
		if d.seen[pair{before, after}] {
			return
		}
		d.seen[pair{before, after}] = true
	}
	if before.Kind == avro.Union || after.Kind == avro.Union {
		d.unions(before, after, path)
		return
	}
	if before.Kind != after.Kind || !sameMeaning(before, after) {
		d.retyped(before, after, path)
		return
	}
	if before.Named() {
		d.names(before, after, path)
	}
	d.notes(path, notes{before.Doc, before.Aliases, before.Props}, notes{after.Doc, after.Aliases, after.Props})
	switch before.Kind {
	case avro.Record:
		d.fields(before, after, path)
	case avro.Enum:
		d.symbols(before, after, path)
	case avro.Array:
		d.types(before.Items, after.Items, path+"[]")
	case avro.Map:
		d.types(before.Values, after.Values, path+"{}")
	case avro.Fixed:
		if before.Size != after.Size {
			d.breaks("type-changed", path, fmt.Sprintf("size changed from %d to %d bytes", before.Size, after.Size),
				"Readers fail on events of the other size", "keep the size"+orNewVersion)
		}
	default:
	}
}

func (d *differ) retyped(before, after *avro.Schema, path string) {
	was, is := TypeName(before), TypeName(after)
	if was == is { // one logical type on two kinds, such as a decimal in bytes and in a fixed
		was, is = was+" in "+before.Label(), is+" in "+after.Label()
	}
	rule, effect := "type-changed", "Readers fail on events of the other type"
	backward, forward := len(Mismatches(after, before)) == 0, len(Mismatches(before, after)) == 0
	switch {
	case before.Logical == avro.Decimal && after.Logical == avro.Decimal && before.Kind == after.Kind:
		rule, effect = RuleMeaning, "Readers get values that do not fit the precision that they rely on"
		if before.Scale != after.Scale {
			effect = "Readers silently put the decimal point in the wrong place"
		}
	case (backward || forward) && logicalOf(before) != "":
		rule, effect = RuleMeaning, fmt.Sprintf("Readers silently take %s values for %s, or the reverse, with no conversion", was, is)
	case backward && forward && before.Kind == after.Kind:
		effect = "Readers get another type than they were built for, and old values take on a meaning that they never had"
	case backward && forward:
		effect = "Readers silently take text for bytes, or the reverse, and garble what is not UTF-8"
	case backward:
		effect = "Readers on the old contract fail on new events"
		if after.Kind == avro.Float || before.Kind == avro.Long {
			effect += ", and the others round large numbers"
		}
	case forward:
		effect = "Readers on the new contract fail on old events"
	}
	d.breaks(rule, path, fmt.Sprintf("type changed from %s to %s", was, is), effect,
		fmt.Sprintf("keep %s and add a field with a default for the new form%s", was, orNewVersion))
}

func (d *differ) names(before, after *avro.Schema, path string) {
	switch {
	case before.Name != after.Name:
		d.breaks("name-changed", path, fmt.Sprintf("%s renamed to %s", before.FullName(), after.FullName()),
			"Readers that know the old name fail on new events", "keep the name"+orNewVersion)
	case !d.sameLabel(before, after):
		d.findings = append(d.findings, Moved(path, before.FullName(), after.FullName()))
	}
}

// Moved is the finding for a named type whose namespace changed.
func Moved(field, before, after string) Finding {
	return Finding{
		Severity: Breaking, Rule: "namespace-changed", Field: field,
		Change: fmt.Sprintf("namespace changed: %s became %s", before, after),
		Effect: "Readers that find a class, a union branch or a subject by its full name no longer find it",
		Fix:    "keep the namespace" + orNewVersion,
	}
}

func (d *differ) unions(before, after *avro.Schema, path string) {
	was, is := branches(before), branches(after)
	unmatched := make(map[string]*avro.Schema, len(is))
	for _, branch := range is {
		unmatched[branch.Label()] = branch
	}
	var removed []*avro.Schema
	for _, branch := range was {
		if same := cmp.Or(unmatched[branch.Label()], unmatched[d.renamed(branch)]); same != nil {
			delete(unmatched, same.Label())
			d.types(branch, same, path)
		} else {
			removed = append(removed, branch)
		}
	}
	added := slices.DeleteFunc(slices.Clone(is), func(b *avro.Schema) bool { return unmatched[b.Label()] == nil })
	change := fmt.Sprintf("type changed from %s to %s", TypeName(before), TypeName(after))
	switch {
	case len(removed) == 1 && len(added) == 1:
		d.types(removed[0], added[0], path)
	case len(removed) > 0:
		d.breaks("branch-removed", path, change, "Readers on the new contract fail on, or misread, old events that hold "+TypeName(removed[0]),
			"keep every branch"+orNewVersion)
	case len(added) > 0:
		d.breaks("branch-added", path, change, "Readers on the old contract fail on, or misread, events that hold "+TypeName(added[0]),
			"keep the type and add a field with a default for the new case"+orNewVersion)
	case !slices.EqualFunc(was, is, d.sameLabel):
		d.safe("reordered", path, "union branches reordered", "Readers match branches by type")
	}
}

func (d *differ) symbols(before, after *avro.Schema, path string) {
	removed, added := missing(before.Symbols, after.Symbols), missing(after.Symbols, before.Symbols)
	if len(removed) > 0 {
		effect := "Readers on the new contract fail on old events that hold it"
		if after.EnumDefault != "" {
			effect = fmt.Sprintf("Readers on the new contract silently get %s from old events that hold it", after.EnumDefault)
		}
		d.breaks("symbol-removed", path, "enum symbol removed or renamed: "+strings.Join(removed, ", "), effect,
			"keep the symbol and stop writing it"+orNewVersion)
	}
	switch change := "enum symbol added: " + strings.Join(added, ", "); {
	case len(added) > 0 && before.EnumDefault == "":
		d.breaks("symbol-added", path, change, "Readers on the old contract fail on it, because their enum has no default",
			"put the new case in a new field with a default"+orNewVersion)
	case len(added) > 0:
		d.safe("symbol-added", path, change, "Readers on the old contract get "+before.EnumDefault)
	case len(removed) == 0 && !slices.Equal(before.Symbols, after.Symbols):
		d.safe("reordered", path, "enum symbols reordered", "Readers match symbols by name")
	}
	d.defaults(path, "enum default", before.EnumDefault, after.EnumDefault, before.EnumDefault == after.EnumDefault)
}

// defaults judges a default, of which the empty string means none.
func (d *differ) defaults(path, what, before, after string, same bool) {
	switch {
	case same:
	case before == "":
		d.safe("default-added", path, fmt.Sprintf("%s %s added", what, after), "")
	case after == "":
		d.breaks("default-removed", path, fmt.Sprintf("%s %s removed", what, before),
			"Readers fail on events that relied on it", "keep the default"+orNewVersion)
	default:
		d.breaks("default-changed", path, fmt.Sprintf("%s changed from %s to %s", what, before, after),
			"Old and new readers silently get different values from an event that relies on it", "keep "+before+orNewVersion)
	}
}
