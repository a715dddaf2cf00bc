package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/wait"
)

// watch finds what an idle or paused session would miss: an outage, a missing topic, the lag, a
// recreated topic and a restored database.
func (s *session) watch(ctx context.Context) error {
	missing := false
	return wait.Every(ctx, watchEvery, func() error {
		return s.outlast(ctx, func(ctx context.Context) error {
			err := s.watchTopics(ctx)
			// The client would take minutes to notice a new topic.
			wasMissing := missing
			if missing = errors.Is(err, kerr.UnknownTopicOrPartition); missing || wasMissing {
				s.client.ForceMetadataRefresh()
			}
			if isPermanent(err) {
				return err
			}
			return cmp.Or(s.watchPositions(ctx), err)
		})
	})
}

func (s *session) watchTopics(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTime)
	defer cancel()
	topics, err := s.admin().ListTopics(ctx, s.kafka.Topics...)
	if err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	ends, err := s.admin().ListCommittedOffsets(ctx, s.kafka.Topics...)
	for _, p := range s.owned() {
		if err := s.checkTopicID(new(p.started), topics[p.topic].ID); err != nil {
			return Permanent(err)
		}
		if end, ok := ends.Lookup(p.topic, p.partition); ok && end.Err == nil {
			p.end.Store(end.Offset)
		}
	}
	for _, topic := range topics.Sorted() {
		if topic.Err != nil {
			return fmt.Errorf("wait for topic %s: %w", topic.Topic, topic.Err)
		}
	}
	if err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	return nil
}

func (s *session) watchPositions(ctx context.Context) error {
	reached := map[place]int64{}
	for _, p := range s.owned() {
		reached[p.place] = p.next.Load()
	}
	stored, err := s.positions(ctx)
	if err != nil {
		return err
	}
	for at, next := range reached {
		if position, ok := stored[at]; !ok || position.Next < next {
			return Permanent(fmt.Errorf("%s/%d: %w back, as after a restore", at.topic, at.partition, inbox.ErrMoved))
		}
	}
	return nil
}
