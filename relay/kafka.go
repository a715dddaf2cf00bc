package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// What a record batch adds around one record, and a record around one header, at most.
	batchOverhead  = 100
	headerOverhead = 10
	// The client refuses limits outside these.
	leastBatchBytes = 512
	mostBatchBytes  = 96 << 20
	// A record or two stay as they are: the broker and each reader would spend more time than the bytes save.
	leastCompressed = 1500
)

// kafka hands records to the client so that none can overtake one that failed (Ordered). Idempotence
// alone lets that happen: the client fails a partition's buffered records together, but takes new ones.
// So a whole batch is buffered before any of it goes, and nothing more until each record has an answer.
type kafka struct {
	*session
	client    *kgo.Client
	loaded    map[*topic]*shape // as this client knows them
	limits    sync.Map          // topic name to int32, for the client's own goroutines
	dialError atomic.Pointer[error]

	mu       sync.Mutex
	failures map[*kgo.Record]error
}

// snappy compresses in the Java client's frames of 32 KB, which cost the broker less than franz-go's one block.
type snappy struct{}

func (snappy) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if len(src) < leastCompressed {
		return src, kgo.CodecNone
	}
	dst.Grow(len(src) + len(src)/4) // more than snappy ever needs, so that the client's buffer is used
	return xerial.Encode(dst.AvailableBuffer(), src), kgo.CodecSnappy
}

func (k *kafka) open() (err error) {
	k.loaded = map[*topic]*shape{}
	k.client, err = kgo.NewClient(append(slices.Clone(k.config.Kafka),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.StopProducerOnDataLossDetected(),
		kgo.ManualFlushing(), kgo.ProducerLinger(0), kgo.MaxBufferedRecords(2*blockMessages),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.WithCompressor(snappy{}),
		kgo.ProducerBatchMaxBytesFn(func(name string) int32 {
			if limit, known := k.limits.Load(name); known {
				return limit.(int32)
			}
			return leastBatchBytes
		}),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.WithHooks(k))...)
	return err
}

// close abandons whatever is in flight, whose fate is then unknown and which is sent again.
func (k *kafka) close() {
	if k.client != nil {
		k.client.Close()
		k.client = nil
	}
}

// OnBrokerConnect keeps the reason for a wait that the client would not report.
func (k *kafka) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		k.dialError.Store(new(fmt.Errorf("broker %s:%d: %w", broker.Host, broker.Port, err)))
	}
}

func (k *kafka) whySlow() error {
	if err := k.dialError.Swap(nil); err != nil {
		return *err
	}
	return errors.New("records are not being acknowledged; check the brokers, and that each partition has a leader and enough replicas in sync")
}

// sizeAlone bounds a batch that holds only this record.
func sizeAlone(record *kgo.Record) int {
	size := batchOverhead + len(record.Key) + len(record.Value)
	for i := range record.Headers {
		size += headerOverhead + len(record.Headers[i].Key) + len(record.Headers[i].Value)
	}
	return size
}

// tooLarge checks beforehand, because the client would fail such a record alone and send its successors.
func tooLarge(it *item) *BadRow {
	if limit := it.topic.shape.Load().limit(); it.size > int(limit) {
		return Badf(CodeTooLarge, "the record takes %d bytes and topic %s takes %d; correct the payload, or raise max.message.bytes and retry",
			it.size, it.topic.name, limit)
	}
	return nil
}

func (s *shape) limit() int32 { return min(max(s.maxBytes, leastBatchBytes), mostBatchBytes) }

// load has the client learn the items' topics as they are now. For a topic that it does not know, it would
// partition records only while it was already sending.
func (k *kafka) load(ctx context.Context, items []*item) error {
	var last *topic
	for _, it := range items {
		if it.topic == last {
			continue
		}
		last = it.topic
		now := last.shape.Load()
		if was := k.loaded[last]; was == now {
			continue
		} else if was != nil {
			k.close()
			if err := k.open(); err != nil {
				return err
			}
			return k.load(ctx, items)
		}
		k.limits.Store(last.name, now.limit())
		// No topic has this partition, so the probe fails within the client, once that has the topic.
		err := k.client.ProduceSync(ctx, &kgo.Record{Topic: last.name, Partition: -1}).FirstErr()
		if _, refused := errors.AsType[*kerr.Error](err); refused || ctx.Err() != nil {
			return fmt.Errorf("topic %s: %w", last.name, err)
		}
		k.loaded[last] = now
	}
	return nil
}

func (k *kafka) onAnswer(record *kgo.Record, err error) {
	if err != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.failures[record] = err
	}
}

func (k *kafka) failed() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.failures)
}

// produce sends items once. It returns those that did not arrive, in order, and why: an outage if any
// is one, and otherwise a *BadRow, which need not be about the first of them.
func (k *kafka) produce(ctx context.Context, items []*item) (unsent []*item, cause error) {
	if k.client == nil {
		if err := k.open(); err != nil {
			return items, Stop(err)
		}
	}
	k.dialError.Store(nil)
	defer k.waits.ifSlow(onKafka, k.whySlow)()
	if err := k.load(ctx, items); err != nil {
		return items, err
	}
	k.failures = map[*kgo.Record]error{}
	answer := k.onAnswer
	for _, it := range items {
		k.client.Produce(context.Background(), &it.Record, answer)
	}
	if k.failed() > 0 { // before anything has gone: the rest must not go without them
		if err := k.client.AbortBufferedRecords(ctx); err != nil {
			return items, err
		}
	} else if err := k.client.Flush(ctx); err != nil {
		return items, err
	}
	if k.failed() == 0 {
		return nil, nil
	}
	for _, it := range items {
		if err := k.failures[&it.Record]; err != nil {
			unsent = append(unsent, it)
			if !errors.Is(err, kgo.ErrAborting) && !isOutage(cause) {
				cause = classify(it, err)
			}
		}
	}
	return unsent, cause
}

// classify tells a refusal of records from an outage, which is never bad data.
func classify(it *item, err error) error {
	for _, refusal := range []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp} {
		if errors.Is(err, refusal) {
			return Badf(CodeRefused, "topic %s refused the record: %v", it.topic.name, err)
		}
	}
	return fmt.Errorf("topic %s: %w", it.topic.name, err)
}
