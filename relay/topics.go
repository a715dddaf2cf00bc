package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/preflight"
	"github.com/postern/postern/internal/wait"
)

const topicInterval = 30 * time.Second

// topic is one that exists.
type topic struct {
	name  string
	shape atomic.Pointer[shape] // replaced only when it changes
}

type shape struct {
	partitions int32
	maxBytes   int32
}

// topics looks topics up, and creates those that are missing.
type topics struct {
	*session
	admin *kadm.Client
	mu    sync.Mutex
	known map[string]*topic
}

func newTopics(s *session) (*topics, error) {
	// The cache would hide a topic that was just created, and retries belong to waits, which reports them.
	admin, err := kadm.NewOptClient(append(slices.Clone(s.config.Kafka),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.RequestRetries(1))...)
	if err != nil {
		return nil, Stop(err)
	}
	return &topics{session: s, admin: admin, known: map[string]*topic{}}, nil
}

func (t *topics) close() { t.admin.Close() }

// prepare shows a wrong broker address, and lets consumers subscribe, before the first event.
func (t *topics) prepare(ctx context.Context) error {
	err := t.call(ctx, onKafka, func() error {
		_, err := t.admin.BrokerMetadata(ctx)
		return err
	})
	for _, name := range t.config.Mapping.Topics() {
		if err != nil {
			break
		}
		if _, err = t.find(ctx, name); err != nil && ctx.Err() == nil {
			err = Stop(err)
		}
	}
	if err == nil {
		t.role.Store(roleLeader)
	}
	return err
}

func (t *topics) call(ctx context.Context, on string, request func() error) error {
	return t.waits.retry(ctx, on, func() error {
		defer t.waits.ifSlow(on, func() error { return errors.New("the brokers do not answer") })()
		return request()
	})
}

// find waits until the topic exists, or returns a *BadRow if it never can.
func (t *topics) find(ctx context.Context, name string) (*topic, error) {
	t.mu.Lock()
	found := t.known[name]
	t.mu.Unlock()
	if found != nil {
		return found, nil
	}
	if err := contract.CheckTopic(name); err != nil {
		return nil, &BadRow{Code: CodeTopic, Reason: err.Error()}
	}
	found = &topic{name: name}
	if err := t.call(ctx, onTopics, func() error { return t.refresh(ctx, found) }); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known[name] == nil {
		t.known[name] = found
	}
	return t.known[name], nil
}

// watch notices changed partition counts and size limits. An outage is the sender's to report.
func (t *topics) watch(ctx context.Context) error {
	return wait.Every(ctx, topicInterval, func() error {
		t.refreshAll(ctx)
		return nil
	})
}

func (t *topics) refreshAll(ctx context.Context) {
	t.mu.Lock()
	all := slices.Collect(maps.Values(t.known))
	t.mu.Unlock()
	for _, topic := range all {
		if t.refresh(ctx, topic) != nil {
			return
		}
	}
}

func (t *topics) refresh(ctx context.Context, topic *topic) error {
	found, err := preflight.DescribeTopic(ctx, t.admin, topic.name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		found, err = t.create(ctx, topic.name)
	}
	if errors.Is(err, kerr.InvalidTopicException) {
		return Badf(CodeTopic, "Kafka refuses the name of topic %s: %v", topic.name, err)
	}
	if err != nil {
		return fmt.Errorf("topic %s: %w", topic.name, err)
	}
	was, now := topic.shape.Load(), shape{found.Partitions, found.MaxBytes}
	if was != nil && *was == now {
		return nil
	}
	before := t.row.Partitions[topic.name]
	if was != nil {
		before = was.partitions
	} else if err := found.Checks().Err(); err != nil {
		t.log.Warn("a topic can lose acknowledged records", "cause", err)
	}
	if before != now.partitions {
		if before != 0 {
			t.log.Warn("a topic's partition count changed: keys move, so a key's next events may be read before its last ones",
				"topic", topic.name, "from", before, "to", now.partitions)
		}
		if err := t.term.SetPartitions(ctx, t.pool, topic.name, now.partitions); err != nil {
			return err
		}
	}
	topic.shape.Store(&now)
	return nil
}

// create makes a topic that survives the loss of a broker, where there are enough of them.
func (t *topics) create(ctx context.Context, name string) (preflight.Topic, error) {
	if t.config.NoCreateTopics {
		return preflight.Topic{}, errors.New("it does not exist, and --no-create-topics is set; create it")
	}
	cluster, err := t.admin.BrokerMetadata(ctx)
	if err != nil {
		return preflight.Topic{}, err
	}
	replicas := min(len(cluster.Brokers), 3)
	created, err := t.admin.CreateTopic(ctx, t.config.Partitions, int16(replicas), map[string]*string{
		"min.insync.replicas":            new(strconv.Itoa(replicas/3 + 1)),
		"unclean.leader.election.enable": new("false"),
		"cleanup.policy":                 new("delete"),
		"retention.ms":                   new(strconv.FormatInt((7 * 24 * time.Hour).Milliseconds(), 10)),
	}, name)
	switch {
	case err == nil:
		t.log.Info("created a topic", "topic", name, "partitions", created.NumPartitions, "replicas", replicas)
	case !errors.Is(err, kerr.TopicAlreadyExists):
		return preflight.Topic{}, fmt.Errorf("cannot create it: %w %s", err, created.ErrMessage)
	}
	// Brokers learn of a new topic a moment after the controller.
	for began := time.Now(); ; {
		found, err := preflight.DescribeTopic(ctx, t.admin, name)
		if !errors.Is(err, kerr.UnknownTopicOrPartition) || time.Since(began) > slowAfter || wait.For(ctx, 20*time.Millisecond) != nil {
			return found, err
		}
	}
}
