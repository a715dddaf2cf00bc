package subjects

import (
	"context"
	"slices"

	"github.com/postern/postern/internal/contract"
)

// Topics returns each contract's topic, or for one that names none, the topics on which the registry knows it.
func (c *Client) Topics(ctx context.Context, contracts ...*contract.Contract) (map[*contract.Contract][]string, error) {
	seen, err := survey(ctx, c, contracts)
	if err != nil {
		return nil, err
	}
	topics := make(map[*contract.Contract][]string, len(contracts))
	for _, of := range contracts {
		topics[of] = seen.topics(of, exactly(of))
	}
	return topics, nil
}

// sightings holds the records on the topics that rows choose, by their short names.
type sightings map[string][]sighting

type sighting struct{ topic, fullName string }

// survey reads those topics' subjects once, and only if one of the contracts needs them.
func survey(ctx context.Context, from source, contracts []*contract.Contract) (sightings, error) {
	if !slices.ContainsFunc(contracts, func(of *contract.Contract) bool { return ownTopic(of) == "" }) {
		return nil, nil
	}
	subjects, err := from.names(ctx, contract.DefaultTopicPrefix)
	if err != nil {
		return nil, err
	}
	records, err := each(ctx, subjects, func(ctx context.Context, subject string) (fullNames []string, err error) {
		if topic, name := splitSubject(subject); subject != topic+valueSuffix {
			return []string{name}, nil
		}
		versions, err := from.read(ctx, subject)
		if isRefusal(err) { // what is not Avro is someone else's
			return nil, nil
		}
		for _, v := range versions {
			fullNames = append(fullNames, v.schema.FullName())
		}
		return fullNames, err
	})
	seen := sightings{}
	for i, fullNames := range records {
		topic, _ := splitSubject(subjects[i])
		for _, name := range fullNames {
			seen[shortName(name)] = append(seen[shortName(name)], sighting{topic, name})
		}
	}
	return seen, err
}

// ownTopic returns "" for a contract whose subject depends on its rows.
func ownTopic(of *contract.Contract) string {
	if of.Topic == "" && of.Strategy == contract.RecordStrategy { // its subject is the same on any topic
		return of.TopicFor("*")
	}
	return of.Topic
}

func (s sightings) topics(of *contract.Contract, matches func(fullName string) bool) (topics []string) {
	if own := ownTopic(of); own != "" {
		return []string{own}
	}
	for _, seen := range s[of.Schema.Name] {
		if matches(seen.fullName) && !slices.Contains(topics, seen.topic) {
			topics = append(topics, seen.topic)
		}
	}
	return topics
}
