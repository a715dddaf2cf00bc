package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/parked"
)

// Topic is one that a relay writes, a consumer reads or a contract names. Without Kafka it has only its name.
type Topic struct {
	Name       string `json:"name"`
	Missing    bool   `json:"missing,omitempty"`
	Error      string `json:"error,omitempty"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replicas"`
	Records    int64  `json:"records"` // offsets that are retained, which compaction may have thinned
	Written    int64  `json:"written"` // ever
}

// Group is a consumer group on those topics, Postern's or anyone's.
type Group struct {
	Name     string   `json:"name"`
	Database string   `json:"database,omitempty"` // where its inbox is
	Members  int      `json:"members"`
	Topics   []string `json:"topics"` // what its members ask for, or with none, where it has offsets
	Lag      *int64   `json:"lag"`    // nil where Kafka has not said
	Parked   int64    `json:"parked"`
}

// State is a group's condition in one word.
func (g Group) State() string {
	switch {
	case g.Members > 0:
		return "running"
	case g.Lag == nil:
		return "unknown"
	default:
		return "stopped"
	}
}

// readKafka takes every topic where no other part could name any.
func (s *Sources) readKafka(ctx context.Context, snap *Snapshot, names []string) {
	snap.Topics, snap.Groups = make([]Topic, len(names)), []Group{}
	for i, name := range names {
		snap.Topics[i].Name = name
	}
	if s.Kafka == nil {
		return
	}
	snap.Kafka = &Part{}
	snap.Kafka.Error = errorText(s.Within(ctx, func(ctx context.Context) error {
		metadata, err := s.Kafka.Metadata(ctx) // asking by name fails whole on one forbidden topic
		if err != nil {
			return err
		}
		snap.Kafka.Count = len(metadata.Brokers)
		if len(names)+len(s.Databases) == 0 && s.ContractsDir == "" {
			metadata.Topics.FilterInternal()
			for _, name := range metadata.Topics.Names() {
				snap.Topics = append(snap.Topics, Topic{Name: name})
			}
		}
		log, err := readTopics(ctx, s.Kafka, metadata.Topics, snap.Topics)
		if err == nil && len(log.ends) > 0 {
			snap.Groups, err = readGroups(ctx, s.Kafka, log)
		}
		return err
	}))
}

// bounds is where the partitions of the pipeline's topics begin and end.
type bounds struct{ starts, ends kadm.ListedOffsets }

func readTopics(ctx context.Context, admin *kadm.Client, details kadm.TopicDetails, topics []Topic) (log bounds, err error) {
	var present []string
	for i, topic := range topics {
		if topics[i].Missing = !details.Has(topic.Name); !topics[i].Missing {
			present = append(present, topic.Name)
		}
	}
	if len(present) == 0 {
		return log, nil
	}
	if log.starts, err = admin.ListStartOffsets(ctx, present...); !partial(err) {
		return log, err
	}
	if log.ends, err = admin.ListEndOffsets(ctx, present...); !partial(err) {
		return log, err
	}
	for i := range topics {
		t, partitions := &topics[i], details[topics[i].Name].Partitions
		t.Partitions, t.Replicas = len(partitions), partitions.NumReplicas()
		for partition := range partitions {
			start, end, err := log.of(t.Name, partition)
			if err != nil {
				t.Error = fmt.Sprintf("partition %d: %s", partition, err)
			}
			t.Records, t.Written = t.Records+end-start, t.Written+end
		}
	}
	return log, nil
}

// partial is true unless a request failed on every broker.
func partial(err error) bool {
	shards, ok := errors.AsType[*kadm.ShardErrors](err)
	return err == nil || ok && !shards.AllFailed
}

func (b bounds) of(topic string, partition int32) (start, end int64, err error) {
	first, hasFirst := b.starts.Lookup(topic, partition)
	last, hasLast := b.ends.Lookup(topic, partition)
	if !hasFirst || !hasLast {
		return 0, 0, kerr.LeaderNotAvailable
	}
	if err := cmp.Or(first.Err, last.Err); err != nil {
		return 0, 0, err
	}
	return first.Offset, last.Offset, nil
}

// readGroups does not use kadm's Lag, which passes over groups on Kafka 4's consumer protocol.
func readGroups(ctx context.Context, admin *kadm.Client, log bounds) ([]Group, error) {
	groups := []Group{}
	listed, err := admin.ListGroups(ctx)
	if !partial(err) || len(listed) == 0 {
		return groups, err
	}
	running, err := describeGroups(ctx, admin, listed)
	if err != nil {
		return groups, err
	}
	committed := admin.FetchManyOffsets(ctx, listed.Groups()...)
	for _, name := range listed.Groups() {
		g, offsets := running[name], committed[name]
		// A group that has moved to another topic keeps its old offsets for days, so its members' word counts first.
		if g.Name = name; len(g.Topics) == 0 {
			g.Topics = offsets.Fetched.Partitions().Topics()
		}
		g.Topics = slices.DeleteFunc(sorted(g.Topics), func(topic string) bool { return log.ends[topic] == nil })
		if len(g.Topics) == 0 {
			continue
		}
		if offsets.Err == nil {
			g.Lag = log.lag(g.Topics, offsets.Fetched)
		}
		groups = append(groups, g)
	}
	return groups, ctx.Err()
}

func (b bounds) lag(topics []string, committed kadm.OffsetResponses) *int64 {
	var lag int64
	for _, topic := range topics {
		for partition := range b.ends[topic] {
			start, end, err := b.of(topic, partition)
			if err != nil {
				return nil
			}
			offset, _ := committed.Lookup(topic, partition)
			lag += max(end-max(offset.At, start), 0)
		}
	}
	return &lag
}

// describeGroups returns the number and the subscriptions of each group's members.
func describeGroups(ctx context.Context, admin *kadm.Client, listed kadm.ListedGroups) (map[string]Group, error) {
	var classic, modern []string
	for name, group := range listed {
		switch {
		case group.State == "Empty":
		case group.GroupType == "consumer":
			modern = append(modern, name)
		case group.ProtocolType == "consumer":
			classic = append(classic, name)
		}
	}
	groups := map[string]Group{}
	if len(classic) > 0 {
		described, err := admin.DescribeGroups(ctx, classic...)
		if !partial(err) {
			return nil, err
		}
		for name, d := range described {
			groups[name] = Group{Members: len(d.Members), Topics: d.JoinTopics()}
		}
	}
	if len(modern) > 0 {
		described, err := admin.DescribeConsumerGroups(ctx, modern...)
		if !partial(err) {
			return nil, err
		}
		for name, d := range described {
			g := Group{Members: len(d.Members)}
			for _, member := range d.Members {
				g.Topics = slices.Concat(g.Topics, member.SubscribedTopics, member.Assignment.Topics())
			}
			groups[name] = g
		}
	}
	return groups, nil
}

// addConsumers ties groups to their inboxes, and adds those that only a database knows.
func (s *Snapshot) addConsumers() {
	for _, db := range s.Databases {
		for _, c := range db.Consumers {
			i := slices.IndexFunc(s.Groups, func(g Group) bool { return g.Name == c.Name })
			if i < 0 {
				i, s.Groups = len(s.Groups), append(s.Groups, Group{Name: c.Name, Topics: c.Topics})
			}
			s.Groups[i].Database, s.Groups[i].Parked = db.Name, db.Open(parked.Consumer(c.Name))
		}
	}
	slices.SortFunc(s.Groups, func(a, b Group) int { return cmp.Compare(a.Name, b.Name) })
}

// Readers returns the groups that read a topic, which need not be one of the snapshot's.
func (s *Sources) Readers(ctx context.Context, topic string) ([]Group, error) {
	var snap Snapshot
	if s.readKafka(ctx, &snap, []string{topic}); snap.Kafka != nil && snap.Kafka.Error != "" {
		return nil, errors.New(snap.Kafka.Error)
	}
	return snap.Groups, nil
}
