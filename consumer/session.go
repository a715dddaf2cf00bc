package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// queueBytes is what the partitions' queues share. Each may pass its share by one fetch.
	queueBytes    = 6 << 20
	minShareBytes = 256 << 10
	// roomPatience is how long a full partition may keep the others from being fetched.
	roomPatience = 250 * time.Millisecond
	// leaveTime bounds the last commit and the leaving of the group, which Kafka's outage would hang.
	leaveTime = 5 * time.Second
)

type place struct {
	topic     string
	partition int32
}

// session is one membership of the consumer group. The offsets in the database say where it starts;
// those in Kafka follow them, for tools that show lag.
type session struct {
	checker
	kafka      KafkaConfig
	ctx        context.Context // the client's callbacks start partitions under it
	fail       context.CancelCauseFunc
	client     *kgo.Client
	ready      chan struct{} // closed once client is set
	sidePasses chan struct{} // limits how many run at once

	mu         sync.Mutex
	partitions map[place]*partition
}

func runSession(parent context.Context, check checker, kafka KafkaConfig) (err error) {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	s := &session{
		checker: check, kafka: kafka, ctx: ctx, fail: fail,
		ready: make(chan struct{}), sidePasses: make(chan struct{}, 2), partitions: map[place]*partition{},
	}
	clientCtx, abandon := context.WithCancel(context.WithoutCancel(parent))
	defer abandon()
	s.client, err = kafka.client(
		kgo.WithContext(clientCtx), kgo.ConsumerGroup(s.config.Name), kgo.ConsumeTopics(kafka.Topics...),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(watchEvery), kgo.AutoCommitCallback(s.committed),
		kgo.BlockRebalanceOnPoll(), kgo.AdjustFetchOffsetsFn(s.assigned),
		kgo.OnPartitionsRevoked(s.revoked), kgo.OnPartitionsLost(s.lost))
	if err != nil {
		return err
	}
	close(s.ready)

	var watcher sync.WaitGroup
	watcher.Go(func() { fail(s.watch(ctx)) })
	fail(s.poll(ctx))
	watcher.Wait()
	s.release(func(place) bool { return true })
	defer time.AfterFunc(leaveTime, abandon).Stop()
	s.client.CloseAllowingRebalance()
	if parent.Err() != nil {
		return parent.Err()
	}
	return context.Cause(ctx)
}

func (s *session) poll(ctx context.Context) error {
	stall := s.newStall()
	defer stall.end(ctx)
	for {
		// A poll that ends empty shows that an error has passed.
		pollCtx, cancel := context.WithTimeout(ctx, 10*watchEvery)
		fetches := s.client.PollFetches(pollCtx)
		cancel()
		filled, err := s.distribute(fetches)
		s.client.AllowRebalance()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrGap):
			return err
		case err != nil:
			if err := stall.wait(ctx, err); err != nil {
				return err
			}
		default:
			stall.end(ctx)
		}
		s.awaitRoom(ctx, filled)
	}
}

// distribute queues the fetched records and returns the partitions that got any.
func (s *session) distribute(fetches kgo.Fetches) (filled []*partition, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var gap error
	fetches.EachPartition(func(f kgo.FetchTopicPartition) {
		switch {
		case f.Err == nil, errors.Is(f.Err, context.DeadlineExceeded), errors.Is(f.Err, context.Canceled):
		case errors.Is(f.Err, kerr.OffsetOutOfRange):
			gap = s.gap(f.Topic, f.Partition, "its next offset is no longer in the log: retention has deleted it, or the log was cut")
		case errors.As(f.Err, new(*kgo.ErrDataLoss)):
			gap = s.gap(f.Topic, f.Partition, f.Err.Error())
		case f.Topic == "":
			err = fmt.Errorf("take part in the Kafka group: %w", f.Err)
		default:
			err = fmt.Errorf("fetch %s/%d: %w", f.Topic, f.Partition, f.Err)
		}
		if p := s.partitions[place{f.Topic, f.Partition}]; p != nil && len(f.Records) > 0 && gap == nil {
			p.end.Store(f.LastStableOffset)
			p.queue.add(f.Records)
			filled = append(filled, p)
		}
	})
	if gap != nil {
		return nil, gap
	}
	return filled, err
}

func (s *session) gap(topic string, partition int32, why string) error {
	return fmt.Errorf("%w from %s/%d: %s. To go on, run `postern consumer reset %s --to earliest`; "+
		"`postern backfill` at the producer sends again what its outbox still has", ErrGap, topic, partition, why, s.config.Name)
}

// awaitRoom bounds memory: nothing more is fetched for a partition whose queue is over its share.
func (s *session) awaitRoom(ctx context.Context, filled []*partition) {
	patience, cancel := context.WithTimeout(ctx, roomPatience)
	defer cancel()
	share := s.share()
	for _, p := range filled {
		which := map[string][]int32{p.topic: {p.partition}}
		p.queue.awaitRoom(patience, share,
			func() { s.client.PauseFetchPartitions(which) }, func() { s.client.ResumeFetchPartitions(which) })
	}
}

// share is the bytes that one partition may queue, and have in one batch.
func (s *session) share() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(queueBytes/max(1, len(s.partitions)), minShareBytes)
}

func (s *session) owned() []*partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.partitions))
}

func (s *session) admin() *kadm.Client { return kadm.NewClient(s.client) }
