package subjects

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
)

// snapshot answers from one reading of the registry.
type snapshot struct {
	catalogue Catalogue
	sorted    []string
}

func (s snapshot) Versions(_ context.Context, subject string) ([]Version, error) {
	return s.catalogue[subject], nil
}

func (s snapshot) names(_ context.Context, prefix string) ([]string, error) {
	from, _ := slices.BinarySearch(s.sorted, prefix)
	to, _ := slices.BinarySearch(s.sorted, prefix+"\xff")
	return s.sorted[from:to], nil
}

// Check returns what registering a whole set of contracts would change, and writes nothing. It refuses what
// [Client.Register] refuses, and a contract that has left its topic.
func (c *Client) Check(ctx context.Context, contracts []*contract.Contract) ([]evolve.Finding, error) {
	catalogue, err := c.Catalogue(ctx)
	if err != nil {
		return nil, err
	}
	from := snapshot{catalogue, slices.Sorted(maps.Keys(catalogue))}
	topicsOf := map[string][]string{} // by full name
	for _, subject := range from.sorted {
		if topic, name := splitSubject(subject); topic != "" {
			topicsOf[name] = append(topicsOf[name], topic)
		}
	}
	results, err := each(ctx, contracts, func(ctx context.Context, of *contract.Contract) (checked, error) {
		return c.checkOne(ctx, from, of, topicsOf[of.Schema.FullName()])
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

// checkOne is given the topics on which the registry has a record of the contract's full name.
func (c *Client) checkOne(ctx context.Context, from source, of *contract.Contract, known []string) (checked, error) {
	topics, err := c.topics(ctx, from, of, exactly(of))
	if err == nil && len(topics) == 0 {
		topics, err = c.topics(ctx, from, of, recordOf(of))
	}
	if err != nil {
		return checked{}, err
	}
	result, registered := checked{subjects: map[string]string{}}, false
	for _, topic := range topics {
		h, v, err := c.judge(ctx, from, of, topic)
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
