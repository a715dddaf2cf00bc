package chaos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/chaos/counter"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/trust"
)

type place struct {
	Topic     string
	Partition int32
}

// tail is what the test has read from Kafka, past every proxy.
type tail struct {
	mu      sync.Mutex
	records []Record
	ids     map[string]bool
	next    map[place]int64
	sample  *kgo.Record // the latest that verified
}

// follow reads the topics until the test ends.
func (w *world) follow(trustFile string) {
	store, err := trust.Load(trustFile)
	rig.Check(w.t, err)
	client := rig.Client(w.t, w.brokers, kgo.ConsumeTopics(topicOf(w.name), topicOf(w.late())),
		kgo.FetchMaxWait(250*time.Millisecond), kgo.FetchMaxBytes(1<<20), kgo.MetadataMaxAge(time.Second))
	w.tail.ids, w.tail.next = map[string]bool{}, map[place]int64{}
	var running sync.WaitGroup
	w.t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := w.t.Context(); ctx.Err() == nil; {
			fetches := client.PollFetches(ctx)
			fetches.EachError(func(_ string, _ int32, err error) {
				if errors.As(err, new(*kgo.ErrDataLoss)) {
					w.t.Errorf("Kafka itself lost records: %v", err)
				}
			})
			fetches.EachRecord(func(r *kgo.Record) { w.tail.add(ctx, store, r) })
		}
	})
}

func (t *tail) add(ctx context.Context, store *trust.Store, r *kgo.Record) {
	record := Record{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
	for _, header := range r.Headers {
		if header.Key == envelope.EventID {
			record.ID = string(header.Value)
		}
	}
	var ok bool
	if record.Bumped, ok = decode(r.Value); !ok || record.Key != string(r.Key) {
		record.Malformed = fmt.Sprintf("key %q, value %.200q", r.Key, r.Value)
	}
	if _, refusal := store.VerifyRecord(ctx, r, "", time.Now()); refusal != nil {
		record.Unverified = refusal.Error()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.records, t.ids[record.ID], t.next[place{r.Topic, r.Partition}] = append(t.records, record), true, r.Offset+1
	if record.Unverified == "" {
		t.sample = r
	}
}

// decode reads a value without the product's Avro code, whose mistakes could otherwise cancel out.
func decode(value []byte) (e counter.Bumped, ok bool) {
	const prefix = 5 // a zero and the schema's id
	if len(value) < prefix || value[0] != 0 {
		return e, false
	}
	rest, ok := value[prefix:], true
	long := func() int64 {
		n, size := binary.Varint(rest)
		rest, ok = rest[max(size, 0):], ok && size > 0
		return n
	}
	text := func() (s string) {
		if n := long(); n < 0 || n > int64(len(rest)) {
			ok = false
		} else {
			s, rest = string(rest[:n]), rest[n:]
		}
		return s
	}
	e.Key, e.N, e.Amount, e.Note = text(), long(), long(), text()
	e.Cursed = string(rest) == "\x01"
	return e, ok && (e.Cursed || string(rest) == "\x00")
}

// distinct is the number of events read so far.
func (t *tail) distinct() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int64(len(t.ids))
}

// readToEnd waits until the tail has all that Kafka has now, and returns where the partitions with records end.
func (w *world) readToEnd() map[place]int64 {
	var ends map[place]int64
	w.outlast("Kafka tells where the topics end", func(ctx context.Context) error {
		topics := []string{topicOf(w.name)}
		if len(w.consumers[0].log()) > 0 {
			topics = append(topics, topicOf(w.late()))
		}
		listed, err := w.admin.ListEndOffsets(ctx, topics...)
		ends = map[place]int64{}
		listed.Each(func(o kadm.ListedOffset) {
			if o.Offset > 0 {
				ends[place{o.Topic, o.Partition}] = o.Offset
			}
		})
		return errors.Join(err, listed.Error())
	})
	w.await("the test has read the topics", func() bool {
		w.tail.mu.Lock()
		defer w.tail.mu.Unlock()
		return reached(w.tail.next, ends)
	})
	return ends
}

func reached(positions, ends map[place]int64) bool {
	for at, end := range ends {
		if positions[at] < end {
			return false
		}
	}
	return true
}
