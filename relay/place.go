package relay

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/seal"
)

// placer gives records their partition, and their signature.
type placer struct {
	topics      *topics
	known       map[string]*topic
	partitioner kgo.TopicPartitioner // the Java client's murmur2
	turn        int32                // a batch's records with no key share a partition
	key         func() *keys.Private // nil for unsigned records
	signer      seal.Signer
}

func newPlacer(topics *topics, key func() *keys.Private) placer {
	return placer{
		topics: topics, known: map[string]*topic{}, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		key: key,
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

// seal readies a placed item for sign. The record is stamped now, so that old events do not expire at once.
func (p *placer) seal(b *batch, it *item) {
	if it.Record.Timestamp.IsZero() {
		it.Record.Timestamp = b.began
	}
	it.size = sizeAlone(&it.Record)
	if p.key != nil {
		it.size += seal.MaxHeaderBytes // so that whether a record fits does not depend on its batch
		p.signer.Add(&it.Record)
	}
}

// sign ends a batch, and signs the items that were sealed since the last one (Authentic).
func (p *placer) sign(b *batch) {
	p.turn = (p.turn + 1) % (1 << 30)
	if p.key != nil {
		b.arena = p.signer.Sign(b.arena, p.key(), time.Now())
	}
}
