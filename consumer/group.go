package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/postern/postern/internal/inbox"
)

// assigned starts new partitions at the offsets in the database, whatever Kafka has committed.
func (s *session) assigned(ctx context.Context, committed map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-s.ready
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	s.release(func(at place) bool { _, again := committed[at.topic][at.partition]; return again })

	var positions map[place]inbox.Position
	var topics kadm.TopicDetails
	err := s.outlast(ctx, func(ctx context.Context) (err error) {
		if topics, err = s.admin().ListTopics(ctx, s.kafka.Topics...); err != nil {
			return fmt.Errorf("describe the topics: %w", err)
		}
		if positions, err = s.startPositions(ctx, committed); err != nil {
			return err
		}
		// During a deploy, a member with the old contracts may have parked more since this one started.
		return s.retryRevised(ctx)
	})
	if err != nil {
		return nil, context.Canceled // which the client takes for the end of its session
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	corrections := map[string]map[int32]kgo.EpochOffset{}
	for topic, offsets := range committed {
		corrections[topic] = map[int32]kgo.EpochOffset{}
		for n, offset := range offsets {
			position := positions[place{topic, n}]
			if err := s.checkTopicID(&position, topics[topic].ID); err != nil {
				s.fail(err)
			}
			if s.ctx.Err() != nil {
				return nil, context.Canceled
			}
			inKafka := offset.EpochOffset().Offset
			if inKafka != position.Next {
				corrections[topic][n] = kgo.EpochOffset{Epoch: position.Epoch, Offset: position.Next}
			}
			if inKafka > position.Next {
				s.log.Warn("the database is behind the group's offset, as after a restore; reading again from where it stands",
					"topic", topic, "partition", n, "database", position.Next, "kafka", inKafka)
			}
			offsets[n] = kgo.NewOffset().At(position.Next).WithEpoch(position.Epoch)
			s.partitions[place{topic, n}] = s.startPartition(position)
		}
	}
	s.stats.own(slices.Collect(maps.Values(s.partitions)))
	if len(committed) > 0 {
		s.client.CommitOffsets(s.ctx, corrections, s.committed) // or an idle partition would show a lag for ever
		s.log.Info("consuming", "topics", s.kafka.Topics, "partitions", len(s.partitions))
	}
	return committed, nil
}

// checkTopicID notices a topic that was deleted and made again, whose offsets mean other records.
func (s *session) checkTopicID(position *inbox.Position, id kadm.TopicID) error {
	switch {
	case id == kadm.TopicID{}:
	case position.TopicID == nil:
		position.TopicID = id[:]
	case !slices.Equal(position.TopicID, id[:]):
		return s.gap(position.Topic, position.Partition, "the topic was deleted and created again")
	}
	return nil
}

func (s *session) positions(ctx context.Context) (map[place]inbox.Position, error) {
	list, err := s.inbox.Positions(ctx, s.pool)
	positions := make(map[place]inbox.Position, len(list))
	for _, p := range list {
		positions[place{p.Topic, p.Partition}] = p
	}
	return positions, err
}

// startPositions returns the stored positions, after storing those that the assigned partitions lack.
func (s *session) startPositions(ctx context.Context, committed map[string]map[int32]kgo.Offset) (map[place]inbox.Position, error) {
	positions, err := s.positions(ctx)
	if err != nil {
		return nil, err
	}
	for topic, offsets := range committed {
		_, known := positions[place{topic, 0}]
		lacking := 0
		for n, offset := range offsets {
			known = known || offset.EpochOffset().Offset >= 0
			if _, ok := positions[place{topic, n}]; !ok {
				lacking = max(lacking, int(n)+1)
			}
		}
		if lacking > 0 {
			if err := s.startTopic(ctx, topic, lacking, known); err != nil {
				return nil, err
			}
		}
	}
	return s.positions(ctx)
}

// startTopic stores first positions for all of a topic's partitions. A topic that is new to the
// consumer starts where its log does. In a known one, a partition without a position was added or
// lost in a restore, so every record counts: it starts at 0, which is a gap if retention has passed that.
func (s *session) startTopic(ctx context.Context, topic string, atLeast int, known bool) error {
	starts, err := s.admin().ListStartOffsets(ctx, topic)
	if err = cmp.Or(err, starts.Error()); err != nil {
		return fmt.Errorf("find the start of %s: %w", topic, err)
	}
	if len(starts[topic]) < atLeast {
		return fmt.Errorf("the brokers do not list partition %d of %s yet", atLeast-1, topic)
	}
	offsets := make([]int64, len(starts[topic]))
	for n := range offsets {
		if !known {
			offsets[n] = starts[topic][int32(n)].Offset
		}
	}
	return s.inbox.Start(ctx, s.pool, topic, offsets)
}

// revoked lets open transactions finish, and commits their offsets while the partitions are still this member's.
func (s *session) revoked(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
	s.lost(ctx, client, topics)
	ctx, cancel := context.WithTimeout(ctx, leaveTime)
	defer cancel()
	s.committed(client, nil, nil, client.CommitMarkedOffsets(ctx))
}

func (s *session) lost(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	s.release(func(at place) bool { return slices.Contains(topics[at.topic], at.partition) })
}

// committed logs a commit to Kafka that failed. It costs nothing but a stale figure in lag monitors.
func (s *session) committed(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
	if err == nil && response != nil {
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		s.log.Debug("could not commit offsets to Kafka", "error", err)
	}
}

// release stops the chosen partitions and waits for them.
func (s *session) release(chosen func(place) bool) {
	var stopping []*partition
	s.mu.Lock()
	for at, p := range s.partitions {
		if chosen(at) {
			p.stop()
			stopping = append(stopping, p)
			delete(s.partitions, at)
		}
	}
	s.stats.own(slices.Collect(maps.Values(s.partitions)))
	s.mu.Unlock()
	for _, p := range stopping {
		p.running.Wait()
		p.queue.close()
	}
}
