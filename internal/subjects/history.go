package subjects

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
)

const valueSuffix = "-value"

// source is the registry itself, or a copy of it that answers for many contracts at once.
type source interface {
	// names returns the subjects with a prefix, in order.
	names(ctx context.Context, prefix string) ([]string, error)
	read(ctx context.Context, subject string) ([]parsedVersion, error)
}

// history is a contract's subject, with its live versions, oldest first.
type history struct {
	contract *contract.Contract
	subject  string
	versions []parsedVersion
}

type parsedVersion struct {
	Version

	schema *avro.Schema
}

// place chooses the subject. It keeps an existing <topic>-value, since ksqlDB and Kafka Connect look only there.
func place(ctx context.Context, from source, of *contract.Contract, topic string) (history, error) {
	switch of.Strategy {
	case contract.TopicStrategy:
		return historyOf(ctx, from, of, topic+valueSuffix)
	case contract.RecordStrategy:
		return historyOf(ctx, from, of, of.Schema.FullName())
	case contract.DefaultStrategy:
		h, err := historyOf(ctx, from, of, topic+valueSuffix)
		if h.holds(recordOf(of)) || err != nil && !isRefusal(err) { // what is not Avro is someone else's
			return h, err
		}
	case contract.TopicRecordStrategy:
	}
	return historyOf(ctx, from, of, topic+"-"+of.Schema.FullName())
}

func historyOf(ctx context.Context, from source, of *contract.Contract, subject string) (history, error) {
	versions, err := from.read(ctx, subject)
	return history{of, subject, versions}, err
}

func (c *Client) read(ctx context.Context, subject string) ([]parsedVersion, error) {
	versions, err := c.Versions(ctx, subject)
	if err != nil {
		return nil, err
	}
	return c.parseAll(ctx, versions)
}

func (c *Client) parseAll(ctx context.Context, versions []Version) ([]parsedVersion, error) {
	parsed := make([]parsedVersion, len(versions))
	for i, version := range versions {
		schema, err := c.Parse(ctx, version)
		if err != nil {
			return nil, err
		}
		parsed[i] = parsedVersion{version, schema}
	}
	return parsed, nil
}

func (h history) holds(matches func(fullName string) bool) bool {
	return slices.ContainsFunc(h.versions, func(v parsedVersion) bool { return matches(v.schema.FullName()) })
}

func exactly(c *contract.Contract) func(fullName string) bool {
	own := c.Schema.FullName()
	return func(fullName string) bool { return fullName == own }
}

// recordOf also recognises a record from before a change of namespace, where the short name is the public type.
func recordOf(c *contract.Contract) func(fullName string) bool {
	if c.Type != c.Schema.Name {
		return exactly(c)
	}
	return func(fullName string) bool { return shortName(fullName) == c.Type }
}

func shortName(fullName string) string { return fullName[strings.LastIndexByte(fullName, '.')+1:] }

// splitSubject undoes <topic>-<full name>. An Avro name has no hyphen.
func splitSubject(subject string) (topic, name string) {
	hyphen := strings.LastIndexByte(subject, '-')
	return subject[:max(hyphen, 0)], subject[hyphen+1:]
}

// verdict is what the rules make of a contract under its subject.
type verdict struct {
	// twin is a live version whose id the contract's records can carry.
	twin *parsedVersion
	// fresh says that the contract may become a new version.
	fresh  bool
	breaks []evolve.Finding
}

// judge applies Postern's rules (Contracted). The texts are compared by meaning, since each registry prints its own.
func judge(ctx context.Context, from source, of *contract.Contract, topic string) (history, verdict, error) {
	h, err := place(ctx, from, of, topic)
	if err != nil {
		return h, verdict{}, err
	}
	if len(h.versions) == 0 {
		moved, err := h.moved(ctx, from, topic)
		return h, verdict{fresh: len(moved) == 0, breaks: moved}, err
	}
	var v verdict
	var exact bool
	seen := map[evolve.Finding]bool{}
	var misleading []evolve.Finding
	for i, old := range slices.Backward(h.versions) {
		changes := evolve.Diff(old.schema, of.Schema)
		breaks := evolve.Only(changes, evolve.Breaking)
		if len(breaks) == 0 && !exact && (v.twin == nil || len(changes) == 0) && evolve.SameEncoding(old.schema, of.Schema) {
			v.twin, exact, misleading = &h.versions[i], len(changes) == 0, nil
		}
		for _, finding := range breaks {
			known := seen[finding]
			seen[finding] = true
			finding.Change += fmt.Sprintf(" (against version %d of subject %s)", old.Version.Version, h.subject)
			if !known {
				v.breaks = append(v.breaks, finding)
			}
			if finding.Rule == evolve.RuleMeaning {
				misleading = append(misleading, finding)
			}
		}
	}
	v.fresh = !exact && len(v.breaks) == 0
	if v.twin != nil {
		// A schema that is live already may be older than others, or come from a history under looser rules.
		// It is refused only if it gives an earlier version's bytes a new meaning.
		v.breaks = misleading
	}
	return h, v, nil
}

// moved looks for the contract under another namespace, which would otherwise start a new subject unchecked.
func (h history) moved(ctx context.Context, from source, topic string) ([]evolve.Finding, error) {
	if h.subject != topic+"-"+h.contract.Schema.FullName() {
		return nil, nil
	}
	siblings, err := from.names(ctx, topic+"-")
	for _, sibling := range siblings {
		if on, name := splitSubject(sibling); on == topic && sibling != h.subject && recordOf(h.contract)(name) {
			return []evolve.Finding{evolve.Moved("", name, h.contract.Schema.FullName())}, nil
		}
	}
	return nil, err
}
