package consumer

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/parked"
)

const (
	// maxSamples bounds the unverified records that are stored at any time, and those written in a minute.
	maxSamples = 100
	// maxLogged bounds the refusals of one transaction that get a log line each.
	maxLogged = 5
)

// origin is what a parked record has beside its topic, key and value.
type origin struct {
	Partition int32          `json:"partition"`
	Offset    int64          `json:"offset"`
	Timestamp int64          `json:"timestamp"` // Unix milliseconds
	Headers   []originHeader `json:"headers"`
}

type originHeader struct {
	Key   string
	Value []byte
}

// park stores the events that were refused or must wait, and settles those that came from the store.
func (c *Consumer) park(ctx context.Context, tx pgx.Tx, events []*event) error {
	var fresh, settled []parked.Event
	var taken []parked.Ref
	sampled := false
	for _, e := range events {
		switch {
		case e.row != nil:
			settled = append(settled, c.withOutcome(*e.row, e))
		case e.verified && e.stored():
			fresh = append(fresh, c.withOutcome(e.toRow(), e))
		case e.outcome == refused && !e.verified && (e.sampled || c.sampler.allow()):
			fresh, sampled, e.sampled = append(fresh, c.withOutcome(e.toRow(), e)), true, true
		}
		if e.sidePass && e.verified {
			taken = append(taken, e.placeRef())
		}
	}
	var err error
	if len(taken) > 0 {
		err = c.parked.DropSamples(ctx, tx, taken)
	}
	if err == nil {
		_, err = c.parked.Park(ctx, tx, fresh)
	}
	if err == nil && sampled {
		err = c.parked.Trim(ctx, tx, powerlessCodes, maxSamples)
	}
	if err == nil && len(settled) > 0 {
		err = c.parked.Settle(ctx, tx, settled)
	}
	return err
}

func (c *Consumer) withOutcome(row parked.Event, e *event) parked.Event {
	switch e.outcome {
	case refused:
		row.State = parked.Failed
	case waiting:
		row.State = parked.Waiting
	default:
		row.State = parked.Gone // a discarded event is remembered by its claim
		return row
	}
	row.Code, row.Reason, row.Holds, row.Revision = e.verdict.code, e.verdict.reason, e.verdict.holds && e.fromKafka(), ""
	if row.Code == parked.CodeSchema {
		row.Revision = c.routes.revision()
	}
	return row
}

func (e *event) toRow() parked.Event {
	r := e.received
	rest := origin{Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli()}
	for _, header := range r.Headers {
		rest.Headers = append(rest.Headers, originHeader(header))
	}
	text, _ := json.Marshal(rest) // numbers, strings and bytes cannot fail
	ref := e.placeRef()
	if e.claimsID() { // by content, so that copies are stored once
		ref = parked.RefOf([]byte(e.Producer), []byte(e.ID), []byte(strconv.Itoa(e.Version)), []byte(e.Fingerprint), []byte(r.Topic))
	}
	return parked.Event{
		Ref: ref, Topic: r.Topic, Key: r.Key, Payload: r.Value, Origin: text,
		Producer: e.Producer, ID: e.ID, Type: e.Type, Version: int64(e.Version),
	}
}

func (e *event) placeRef() parked.Ref {
	r := e.received
	return parked.RefOf([]byte(r.Topic), fmt.Appendf(nil, "%d %d %d", r.Partition, r.Offset, r.Timestamp.UnixMilli()))
}

// recordOf undoes toRow. What `postern erase` has emptied gives a record with only its topic and key.
func recordOf(row *parked.Event) *kgo.Record {
	var rest origin
	_ = json.Unmarshal(row.Origin, &rest) // without its headers, a record fails the checks
	r := &kgo.Record{
		Topic: row.Topic, Key: row.Key, Value: row.Payload,
		Partition: rest.Partition, Offset: rest.Offset, Timestamp: time.UnixMilli(rest.Timestamp),
	}
	for _, header := range rest.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader(header))
	}
	return r
}

// report counts and logs the events of a committed transaction. A forger cannot fill the log: of
// unverified records, only the samples are logged, and cut short.
func (c *Consumer) report(events []*event) {
	c.stats.count(events...)
	n := 0
	for _, e := range events {
		if e.outcome == skipped && c.stats.firstSkip(e.Type, e.Version) {
			c.log.Info("skipping the events of a type that has no handler", "type", e.Type, "version", e.Version)
		}
		if e.outcome != refused || !e.verified && !e.sampled {
			continue
		}
		if n++; n <= maxLogged {
			c.log.Warn("refused an event", "code", e.verdict.code, "reason", e.verdict.reason, "parked", e.stored(),
				"id", fmt.Sprintf("%.200s", e.ID), "type", fmt.Sprintf("%.200s", e.Type), "topic", e.Topic, "partition", e.Partition, "offset", e.Offset)
		}
	}
	if n > maxLogged {
		c.log.Warn("refused more events; see `postern parked list`", "events", n-maxLogged)
	}
}

// sampler limits how many unverified records are written, so that a forger cannot wear the database out.
type sampler struct {
	mu    sync.Mutex
	since time.Time
	taken int
}

func (s *sampler) allow() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) > time.Minute {
		s.since, s.taken = time.Now(), 0
	}
	s.taken++
	return s.taken <= maxSamples
}
