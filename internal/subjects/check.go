package subjects

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
)

// snapshot answers from one reading of the registry, and parses a subject once, when it is first asked for.
type snapshot struct {
	sorted   []string
	subjects map[string]func() ([]parsedVersion, error)
	// rest knows the subjects that the reading may have missed.
	rest source
}

func (c *Client) snapshot(ctx context.Context) (snapshot, error) {
	catalogue, err := c.Catalogue(ctx)
	s := snapshot{sorted: slices.Sorted(maps.Keys(catalogue)), subjects: map[string]func() ([]parsedVersion, error){}}
	for subject, versions := range catalogue {
		s.subjects[subject] = sync.OnceValues(func() ([]parsedVersion, error) { return c.parseAll(ctx, versions) })
	}
	if len(catalogue) == pageSize { // a registry that ignores offsets has cut its list here
		s.rest = c
	}
	return s, err
}

func (s snapshot) read(ctx context.Context, subject string) ([]parsedVersion, error) {
	if parsed := s.subjects[subject]; parsed != nil {
		return parsed()
	}
	if s.rest != nil {
		return s.rest.read(ctx, subject)
	}
	return nil, nil
}

func (s snapshot) names(_ context.Context, prefix string) ([]string, error) {
	from, _ := slices.BinarySearch(s.sorted, prefix)
	to, _ := slices.BinarySearch(s.sorted, prefix+"\xff")
	return s.sorted[from:to], nil
}

// Check returns what registering a whole set of contracts would change, and writes nothing. It refuses what
// [Client.Register] refuses, and a contract that has left its topic.
func (c *Client) Check(ctx context.Context, contracts []*contract.Contract) ([]evolve.Finding, error) {
	from, err := c.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	known := map[string][]string{} // by full name
	for _, subject := range from.sorted {
		if topic, name := splitSubject(subject); topic != "" {
			known[name] = append(known[name], topic)
		}
	}
	seen, err := survey(ctx, from, contracts)
	if err != nil {
		return nil, err
	}
	results, err := each(ctx, contracts, func(ctx context.Context, of *contract.Contract) (checked, error) {
		topics := seen.topics(of, exactly(of))
		if len(topics) == 0 {
			topics = seen.topics(of, recordOf(of))
		}
		return checkOne(ctx, from, of, topics, known[of.Schema.FullName()])
	})
	if err != nil {
		return nil, err
	}
	var findings []evolve.Finding
	claimed, topics := map[string]bool{}, map[string]bool{}
	for i, result := range results {
		findings = append(findings, evolve.InFile(contracts[i].File, result.findings)...)
		for topic, subject := range result.subjects {
			topics[topic], claimed[subject] = true, true
		}
	}
	for _, subject := range from.sorted {
		if topic, name := splitSubject(subject); topics[topic] && !claimed[subject] && name != "key" && name != "value" {
			findings = append(findings, evolve.Finding{
				Severity: evolve.Warning, Rule: "contract-deleted", Change: fmt.Sprintf("subject %s has no contract here", subject),
				Effect: "If its contract was deleted or renamed, its readers get no more events",
				Fix:    "restore the contract, or delete the subject after its sunset; ignore this if another producer owns it",
			})
		}
	}
	return findings, nil
}

type checked struct {
	findings []evolve.Finding
	subjects map[string]string // by topic
}

// checkOne judges a contract on its topics. known are those on which the registry has a record of its full name.
func checkOne(ctx context.Context, from source, of *contract.Contract, topics, known []string) (checked, error) {
	result, registered := checked{subjects: map[string]string{}}, false
	for _, topic := range topics {
		h, v, err := judge(ctx, from, of, topic)
		if err != nil {
			return checked{}, err
		}
		result.subjects[topic], result.findings = h.subject, append(result.findings, v.breaks...)
		if len(h.versions) == 0 {
			continue
		}
		registered = true
		switch newest := &h.versions[len(h.versions)-1]; {
		case v.twin != nil && v.twin != newest && len(v.breaks) == 0 && !v.fresh:
			result.findings = append(result.findings, evolve.Finding{
				Severity: evolve.Warning, Rule: "contract-behind",
				Change: fmt.Sprintf("this is version %d of subject %s, which has reached version %d", v.twin.Version.Version, h.subject, newest.Version.Version),
				Effect: "Readers on the newer contract get defaults for what it added", Fix: "update the file, unless this is a rollback",
			})
		default:
			result.findings = append(result.findings, evolve.Only(evolve.Diff(newest.schema, of.Schema), evolve.Safe)...)
		}
	}
	switch {
	case registered || len(result.findings) > 0:
	case len(known) > 0 && !slices.Contains(known, of.Topic):
		result.findings = append(result.findings, evolve.TopicChanged(known[0], of.TopicFor("*")))
	default:
		result.findings = append(result.findings, evolve.Added(of))
	}
	return result, nil
}
