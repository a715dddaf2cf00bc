package relay

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/seal"
)

// placer gives records their partition, and signs each partition's together.
type placer struct {
	topics      *topics
	known       map[string]*topic
	partitioner kgo.TopicPartitioner // the Java client's murmur2
	turn        int32                // a batch's records with no key share a partition

	currentKey func() *keys.Private
	key        *keys.Private
	signer     *seal.Signer
	sorted     map[lane][]*kgo.Record
	filled     []lane
}

type lane struct {
	topic     *topic
	partition int32
}

func newPlacer(topics *topics, key func() *keys.Private) placer {
	return placer{
		topics: topics, known: map[string]*topic{}, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		currentKey: key, sorted: map[lane][]*kgo.Record{},
	}
}

// place chooses the partition here and not in the client, because the signature covers it.
func (p *placer) place(ctx context.Context, it *item) error {
	name := it.Record.Topic
	if it.topic = p.known[name]; it.topic == nil {
		topic, err := p.topics.find(ctx, name)
		if err != nil {
			return err
		}
		it.topic, p.known[name] = topic, topic
	}
	count := it.topic.shape.Load().partitions
	switch {
	case it.Partitioned && (it.Record.Partition < 0 || it.Record.Partition >= count):
		return Badf(CodeTopic, "topic %s has no partition %d; add partitions and retry, or discard the row", name, it.Record.Partition)
	case it.Partitioned:
	case it.Record.Key == nil:
		it.Record.Partition = p.turn % count
	default:
		it.Record.Partition = int32(p.partitioner.Partition(&it.Record, int(count)))
	}
	return nil
}

// sign stamps the items with the time of sending, so that old events do not expire at once, and signs them (Authentic).
func (p *placer) sign(b *batch, items []item) {
	now := time.Now()
	p.turn = (p.turn + 1) % (1 << 30)
	if p.currentKey != nil && p.currentKey() != p.key {
		p.key = p.currentKey()
		p.signer = seal.NewSigner(p.key)
	}
	for i := range items {
		it := &items[i]
		if it.failure != nil || it.skip {
			continue
		}
		if it.Record.Timestamp.IsZero() {
			it.Record.Timestamp = now
		}
		if p.signer != nil {
			lane := lane{it.topic, it.Record.Partition}
			if len(p.sorted[lane]) == 0 {
				p.filled = append(p.filled, lane)
			}
			p.sorted[lane] = append(p.sorted[lane], &it.Record)
		}
	}
	for _, lane := range p.filled {
		b.arena = p.signer.Sign(b.arena, p.sorted[lane], now)
		p.sorted[lane] = p.sorted[lane][:0]
	}
	p.filled = p.filled[:0]
	for i := range items { // here, and not in the sender, which is the slower stage
		items[i].size = sizeAlone(&items[i].Record)
	}
}
