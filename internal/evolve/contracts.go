package evolve

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/contract"
)

type identity struct {
	typ     string
	version int
}

func title(c *contract.Contract) string { return fmt.Sprintf("%s version %d", c.Type, c.Version) }

// Compare returns every change from one set of contracts to the next. now decides whether a sunset has come.
func Compare(before, after []*contract.Contract, now time.Time) []Finding {
	byIdentity, byName := map[identity]*contract.Contract{}, map[string]*contract.Contract{}
	for _, c := range after {
		byIdentity[identity{c.Type, c.Version}], byName[c.Schema.FullName()] = c, c
	}
	var findings []Finding
	matched := map[*contract.Contract]bool{}
	for _, old := range before {
		next := cmp.Or(byIdentity[identity{old.Type, old.Version}], byName[old.Schema.FullName()])
		if next == nil {
			findings = append(findings, InFile(old.File, deleted(old, now))...)
			continue
		}
		matched[next] = true
		findings = append(findings, InFile(next.File, DiffContracts(old, next))...)
	}
	for _, c := range after {
		if !matched[c] {
			findings = append(findings, Added(c))
		}
	}
	return findings
}

// Added is the finding for a new contract.
func Added(c *contract.Contract) Finding {
	return Finding{Severity: Safe, Rule: "contract-added", File: c.File, Change: title(c) + " is new"}
}

// TopicChanged is the finding for a contract that has left its topic.
func TopicChanged(before, after string) Finding {
	return Finding{
		Severity: Breaking, Rule: "topic-changed", Change: fmt.Sprintf("topic changed from %s to %s", before, after),
		Effect: "Readers of the old topic silently get no more events", Fix: "keep the topic, and add a new version on the new one",
	}
}

func deleted(c *contract.Contract, now time.Time) []Finding {
	const rule, effect = "contract-deleted", "Its readers silently get no more events"
	var r report
	switch sunset := c.Sunset.Format(time.DateOnly); {
	case c.Sunset.IsZero():
		r.breaks(rule, "", title(c)+" was deleted or renamed, and had no sunset", effect,
			`restore it, release it with "deprecated" and "sunset" dates, and delete it from that day on`)
	case now.Before(c.Sunset):
		r.breaks(rule, "", title(c)+" was deleted before its sunset", effect, "keep it until "+sunset)
	default:
		r.safe(rule, "", title(c)+" was deleted after its sunset of "+sunset, "")
	}
	return r.findings
}

// DiffContracts is [Diff] together with the changes to the settings in the "postern" object.
func DiffContracts(before, after *contract.Contract) []Finding {
	var r report
	if title(before) != title(after) {
		r.breaks("identity-changed", "", fmt.Sprintf("%s became %s", title(before), title(after)),
			"Readers skip events of a type or version that they have no handler for", "keep this contract as it was, and add the new one beside it")
	}
	if before.Topic != after.Topic {
		r.findings = append(r.findings, TopicChanged(before.TopicFor("*"), after.TopicFor("*")))
	}
	r.pin("key", before.KeyField, after.KeyField, "Events of one thing land on other partitions, so readers get them out of order")
	r.pin("id", before.IDField, after.IDField, "Readers that recognise an event by that field apply it twice, or skip another")
	if was, is := subjectStrategy(before), subjectStrategy(after); was != is {
		r.breaks("subject-changed", "", fmt.Sprintf("subject strategy changed from %s to %s", was, is),
			"Readers that look the schema up by subject stay on the old one, and the new subject has no history to check",
			"keep the strategy"+orNewVersion)
	}
	switch {
	case !after.Sunset.IsZero() && after.Sunset.Before(before.Sunset):
		r.warn("sunset-advanced", "", "sunset brought forward to "+after.Sunset.Format(time.DateOnly),
			"Readers have less time than they were promised", "keep "+before.Sunset.Format(time.DateOnly)+", unless all have moved")
	case !before.Sunset.Equal(after.Sunset) || !before.Deprecated.Equal(after.Deprecated):
		r.safe("dates-changed", "", "deprecation or sunset date changed", "")
	}
	return append(r.findings, Diff(before.Schema, after.Schema)...)
}

func subjectStrategy(c *contract.Contract) contract.Strategy {
	return cmp.Or(c.Strategy, contract.TopicRecordStrategy)
}

// pin judges a change of the field that must equal the row's key or id.
func (r *report) pin(what, before, after, effect string) {
	switch rule := what + "-changed"; before {
	case after:
	case "":
		r.warn(rule, after, "the field is now the "+what, "If rows have had another "+what+": "+effect, "make sure that they had this one")
	default:
		r.breaks(rule, before, fmt.Sprintf("%s changed from %s to %s", what, before, cmp.Or(after, "no field")), effect, "keep the "+what+orNewVersion)
	}
}

// Versions checks the contracts of one set, ordered by type and version, against each other. Each version has its own
// topic, which carries every type of the old one, so that a reader can move over whole. Loading a set has already
// checked that each has its own full name.
func Versions(contracts []*contract.Contract) []Finding {
	types := map[string][]string{} // by topic
	for _, c := range contracts {
		types[c.Topic] = append(types[c.Topic], c.Type)
	}
	var findings []Finding
	moves, owners := map[[2]string]bool{}, map[string]*contract.Contract{}
	for i, c := range contracts {
		var r report
		if c.Strategy == contract.TopicStrategy && c.Topic != "" {
			if owner := owners[c.Topic]; owner != nil {
				r.breaks("subject-shared", "", fmt.Sprintf("%s and %s both claim subject %s-value", title(owner), title(c), c.Topic),
					"A subject holds one record, so one of them can never be sent", `remove "subject" from one of them`)
			}
			owners[c.Topic] = c
		}
		for _, old := range slices.Backward(contracts[:i]) {
			if old.Type != c.Type {
				break
			}
			if old.Topic == c.Topic {
				r.breaks("version-topic", "", fmt.Sprintf("%s shares a topic with version %d", title(c), old.Version),
					"Readers of that topic get each event twice, once in a form that they cannot read", `give it a new "topic"`)
			}
		}
		if i > 0 && contracts[i-1].Type == c.Type {
			// Contracts that name no topic need not share one, so nothing says which of them belong together.
			if move := [2]string{contracts[i-1].Topic, c.Topic}; move[0] != "" && !moves[move] {
				moves[move] = true
				for _, left := range missing(types[move[0]], types[move[1]]) {
					r.breaks("version-incomplete", "", fmt.Sprintf("topic %s lacks %s, which %s carries", c.TopicFor("*"), left, move[0]),
						"Readers that move to the new topic silently miss those events", "add a new version of "+left+" on the new topic")
				}
			}
		}
		findings = append(findings, InFile(c.File, r.findings)...)
	}
	return findings
}
