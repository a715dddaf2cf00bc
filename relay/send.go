package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/ledger"
)

const (
	batchesInUse = 4 // one in flight, and enough behind it that the encoder seldom waits
	// lossWindow is how far back the relay sends again when a broker turns out to have lost records.
	lossWindow = time.Hour
)

// sender decides, in commit order and just before sending, which rows go and which are parked.
type sender struct {
	*session
	topics  *topics
	kafka   *kafka
	encoder *encoder // for rows that come back from the parked store
	spare   chan *batch
	out     []*item

	parkedKeys keyFilter
	breaker    breaker
	revised    string // no failed row is left from contracts other than these
	retried    *batch // nil unless a retry is under way
}

func newSender(s *session, topics *topics) *sender {
	spare := make(chan *batch, batchesInUse)
	for range batchesInUse {
		spare <- &batch{}
	}
	return &sender{session: s, topics: topics, kafka: &kafka{session: s}, encoder: newEncoder(s, topics), spare: spare}
}

func (s *sender) run(ctx context.Context, batches <-chan *batch) error {
	defer s.kafka.close()
	if err := s.parkedKeys.load(ctx, s.session); err != nil {
		return err
	}
	if err := s.resumeHalt(ctx); err != nil {
		return err
	}
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-s.due:
			err = s.retry(ctx)
		case b := <-batches:
			err = s.deliver(ctx, b)
		}
		if err != nil {
			return err
		}
	}
}

// deliver sends before it parks, so that a crash between the two can never put a row behind a later one.
func (s *sender) deliver(ctx context.Context, b *batch) error {
	if err := s.recall(ctx, b); err != nil {
		return err
	}
	if err := s.send(ctx, b.items); err != nil {
		return err
	}
	if err := s.parkOrHalt(ctx, b); err != nil {
		return err
	}
	if b.last != nil {
		if err := s.complete(ctx, b.last); err != nil {
			return err
		}
	}
	s.spare <- b
	return nil
}

func (s *sender) complete(ctx context.Context, b *block) error {
	if !b.committed.IsZero() {
		s.latency.Observe(max(time.Since(b.committed), 0).Seconds())
	}
	for _, a := range b.advances {
		if err := bounded(ctx, func(ctx context.Context) error { return s.term.Advance(ctx, s.pool, a.backfill, a.finished) }); err != nil {
			return err
		}
		if a.finished {
			s.log.Info("sent rows from the table", "reason", a.backfill.Reason, "rows", a.backfill.Sent)
		} else if a.backfill.Sent%(50*backfillPage) == 0 {
			s.log.Info("still sending rows from the table", "rows", a.backfill.Sent, "atMostLeft", a.backfill.LastSeq-a.backfill.AfterSeq)
		}
	}
	s.queue.release(b)
	return nil
}

// send returns when each item is in Kafka, or is marked as failed or waiting.
func (s *sender) send(ctx context.Context, items []item) error {
	s.out = s.out[:0]
	held := holds{}
	for i := range items {
		it := &items[i]
		if !it.skip && it.failure == nil {
			it.failure = tooLarge(it)
		}
		if !it.skip && held.admit(it) {
			s.out = append(s.out, it)
		}
	}
	refused, _, err := s.produce(ctx, s.out)
	// Kafka refuses a partition's records together. Only one that it refuses alone is at fault.
	behind := holds{}
	for _, it := range refused {
		if err != nil {
			break
		}
		if behind.admit(it) {
			_, it.failure, err = s.produce(ctx, []*item{it})
			behind.admit(it)
		}
	}
	return err
}

// produce waits out outages. It returns the items that Kafka then still refuses, and why.
func (s *sender) produce(ctx context.Context, items []*item) (refused []*item, refusal *BadRow, err error) {
	if len(items) == 0 {
		return nil, nil, nil
	}
	attempt := func() (cause error) {
		if err := s.lease.hold(ctx); err != nil {
			return err
		}
		before := len(items)
		items, cause = s.kafka.produce(ctx, items)
		s.sent.Add(float64(before - len(items)))
		s.unrecorded.Add(int64(before - len(items)))
		if isOutage(cause) && ctx.Err() == nil {
			return s.mend(ctx, items, cause)
		}
		return cause
	}
	if err = attempt(); isOutage(err) && ctx.Err() == nil {
		err = s.waits.retry(ctx, onKafka, attempt)
	} else {
		s.waits.clear(onKafka)
	}
	if refusal, _ = errors.AsType[*BadRow](err); refusal != nil {
		return items, refusal, nil
	}
	return nil, nil, err
}

// mend readies a new client and the topics for another attempt, and returns what to report meanwhile.
func (s *sender) mend(ctx context.Context, unsent []*item, cause error) error {
	s.kafka.close()
	if errors.Is(cause, kerr.OutOfOrderSequenceNumber) {
		if err := s.resendLost(ctx, cause); err != nil {
			return fmt.Errorf("%w: %w", errRestart, err)
		}
	}
	s.topics.refreshAll(ctx)
	for _, it := range unsent {
		if it.Record.Partition >= it.topic.shape.Load().partitions {
			return errRestart // the topic was made again with fewer, so the rows need placing anew
		}
	}
	return cause
}

// resendLost answers a broker that has forgotten records which it acknowledged (No loss).
func (s *sender) resendLost(ctx context.Context, cause error) error {
	const problem = "Kafka has lost records that it acknowledged; check min.insync.replicas and unclean elections"
	s.gaps.Inc()
	if s.own() == "" {
		s.log.Error(problem+". This outbox is not Postern's, so they cannot be sent again", "cause", cause)
		return nil
	}
	s.log.Error(problem+". Sending the last hour's rows again; `postern backfill` goes further back", "cause", cause)
	_, err := ledger.Request(ctx, s.pool, s.config.Slot, s.own(), "Kafka lost records", ledger.Range{Since: new(time.Now().Add(-lossWindow))})
	return err
}
