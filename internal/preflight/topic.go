package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// kafkaMaxBytes is Kafka's default max.message.bytes.
const kafkaMaxBytes = 1_048_588

// Topic is what a relay needs to know of a Kafka topic.
type Topic struct {
	Name       string
	Partitions int32
	Replicas   int
	MaxBytes   int32
	MinInSync  int // 0 if the topic's settings may not be read
	Unclean    bool
}

// DescribeTopic looks a topic up. For a missing one the error is kerr.UnknownTopicOrPartition.
func DescribeTopic(ctx context.Context, admin *kadm.Client, name string) (Topic, error) {
	metadata, err := admin.Metadata(ctx, name)
	detail := metadata.Topics[name]
	if err := cmp.Or(err, detail.Err); err != nil {
		return Topic{}, err
	}
	if len(detail.Partitions) == 0 {
		return Topic{}, kerr.UnknownTopicOrPartition
	}
	topic := Topic{Name: name, Partitions: int32(len(detail.Partitions)), Replicas: detail.Partitions.NumReplicas(), MaxBytes: kafkaMaxBytes}
	resources, err := admin.DescribeTopicConfigs(ctx, name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return topic, nil // a platform team may grant only Write
	}
	resource, missing := resources.On(name, nil)
	if err := cmp.Or(err, missing, resource.Err); err != nil {
		return Topic{}, err
	}
	for _, setting := range resource.Configs {
		number, _ := strconv.ParseInt(setting.MaybeValue(), 10, 32)
		switch setting.Key {
		case "max.message.bytes":
			topic.MaxBytes = cmp.Or(int32(number), topic.MaxBytes)
		case "min.insync.replicas":
			topic.MinInSync = int(number)
		case "unclean.leader.election.enable":
			topic.Unclean = setting.MaybeValue() == "true"
		}
	}
	return topic, nil
}

// Checks says whether an acknowledged record survives the loss of a broker, as far as the replicas allow.
func (t Topic) Checks() Checks {
	var c Checks
	alter := "run kafka-configs --alter --topic " + t.Name + " --add-config "
	c.Require("topic "+t.Name+": replicas in sync", t.Replicas < 3 || t.MinInSync != 1,
		fmt.Sprintf("topic %s has %d replicas but acknowledges a write that only one holds", t.Name, t.Replicas), alter+"min.insync.replicas=2")
	c.Require("topic "+t.Name+": clean elections", !t.Unclean,
		"topic "+t.Name+" lets a replica that is behind become leader", alter+"unclean.leader.election.enable=false")
	return c
}
