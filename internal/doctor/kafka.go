package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/preflight"
	"github.com/postern/postern/relay"
)

func (e *exam) kafka(ctx context.Context) {
	var cluster kadm.Metadata
	err := e.sources.Within(ctx, func(ctx context.Context) (err error) {
		cluster, err = e.sources.Kafka.BrokerMetadata(ctx)
		return err
	})
	if !e.succeed("connection", err, "check --brokers, --kafka-tls and --kafka-sasl, and that Kafka runs") {
		return
	}
	err = e.sources.Within(ctx, func(ctx context.Context) error {
		versions, err := e.sources.Kafka.ApiVersions(ctx)
		for _, broker := range versions.Sorted() {
			if broker.Err != nil {
				return fmt.Errorf("broker %d: %w", broker.NodeID, broker.Err)
			}
		}
		return err
	})
	if !e.succeed("every broker answers", err, "start that broker, or give it advertised.listeners that this machine can reach") {
		return
	}
	slices.Sort(e.topics)
	for _, name := range slices.Compact(e.topics) {
		e.step(ctx, "topic "+name, func(ctx context.Context) error { return e.topic(ctx, name, len(cluster.Brokers)) })
	}
	for _, name := range slices.Sorted(maps.Keys(e.positions)) {
		e.step(ctx, "offsets of "+name, func(ctx context.Context) error { return e.offsets(ctx, name, e.positions[name]) })
	}
}

func (e *exam) topic(ctx context.Context, name string, brokers int) error {
	server := " --bootstrap-server " + display.Word(e.Broker)
	topic, err := preflight.DescribeTopic(ctx, e.sources.Kafka, name)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		replicas := min(brokers, 3)
		fix := fmt.Sprintf("run kafka-topics --create --topic %s --partitions %d --replication-factor %d --config min.insync.replicas=%d%s",
			name, relay.DefaultPartitions, replicas, max(replicas-1, 1), server)
		if e.NoCreateTopics {
			e.expect(Failed, "topic "+name, false, "there is no such topic", fix)
		} else {
			e.expect(Warning, "topic "+name, false, "there is no such topic yet", "start the relay, which creates it, or "+fix)
		}
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		e.succeed("topic "+name, err, "have this user allowed to Describe and Write it, with kafka-acls")
	case err != nil:
		return err
	default:
		e.succeed("topic "+name, nil, "")
		checks := topic.Checks()
		for i := range checks {
			if checks[i].Fix != "" {
				checks[i].Fix += server
			}
		}
		e.add(Warning, checks)
	}
	return nil
}

// offsets finds a consumer that retention has overtaken, which then stops rather than skip (No loss).
func (e *exam) offsets(ctx context.Context, consumer string, positions []inbox.Position) error {
	var topics []string
	for _, p := range positions {
		topics = append(topics, p.Topic)
	}
	topics = slices.Compact(topics)
	starts, err := e.sources.Kafka.ListStartOffsets(ctx, topics...)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		name := "offsets of " + consumer + " in " + topic
		if err := (kadm.ListedOffsets{topic: starts[topic]}).Error(); errors.Is(err, kerr.UnknownTopicOrPartition) {
			e.expect(Warning, name, false, "there is no such topic; if the consumer still reads it, what it had not read is gone",
				"if it is retired, run postern consumer leave "+display.Word(consumer)+" --topic "+topic)
			continue
		} else if err != nil {
			return err
		}
		var gone int64
		for _, p := range positions {
			if start, ok := starts.Lookup(topic, p.Partition); ok && p.Topic == topic {
				gone += max(start.Offset-p.Next, 0)
			}
		}
		e.expect(Failed, name, gone == 0,
			fmt.Sprintf("Kafka has deleted %s that it had not read; if it still reads this topic, it stops there", display.Count(gone, "record")),
			"have the producer backfill them, and with the consumer stopped, run postern consumer reset "+display.Word(consumer)+" --to earliest --topic "+topic)
	}
	return nil
}
