package consumer

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// signal wakes one waiter, now or at its next wait.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// recordQueue holds one partition's fetched records. Adding never blocks, so that a slow partition
// cannot hold up a rebalance; whoever adds keeps it short with awaitRoom.
type recordQueue struct {
	added, taken signal

	mu      sync.Mutex
	records []*kgo.Record
	bytes   int
	onRoom  func() // set while fetching is paused
	room    int
}

func newRecordQueue() *recordQueue { return &recordQueue{added: newSignal(), taken: newSignal()} }

// recordBytes estimates a record's memory.
func recordBytes(r *kgo.Record) int {
	const recordOverhead, headerOverhead = 200, 40
	n := recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += headerOverhead + len(h.Key) + len(h.Value)
	}
	return n
}

func (q *recordQueue) add(records []*kgo.Record) {
	bytes := 0
	for _, r := range records {
		bytes += recordBytes(r)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.records, q.bytes = append(q.records, records...), q.bytes+bytes
	q.added.raise()
}

// take waits for records and returns at most limit of them, in about maxBytes, or nil once ctx is done.
func (q *recordQueue) take(ctx context.Context, limit, maxBytes int) []*kgo.Record {
	for {
		if batch := q.takeReady(limit, maxBytes); len(batch) > 0 {
			return batch
		}
		select {
		case <-q.added:
		case <-ctx.Done():
			return nil
		}
	}
}

func (q *recordQueue) takeReady(limit, maxBytes int) []*kgo.Record {
	q.mu.Lock()
	defer q.mu.Unlock()
	n, bytes := 0, 0
	for ; n < min(limit, len(q.records)) && bytes < maxBytes; n++ {
		bytes += recordBytes(q.records[n])
	}
	batch := append([]*kgo.Record(nil), q.records[:n]...)
	clear(q.records[:n])
	q.records, q.bytes = q.records[n:], q.bytes-bytes
	if q.onRoom != nil && q.bytes <= q.room {
		q.onRoom()
		q.onRoom = nil
	}
	q.taken.raise()
	return batch
}

// awaitRoom waits until the queue holds at most room bytes. If patience ends first, it calls pause,
// and has resume called when there is room. Waiting is preferred because pausing drops what the
// client has fetched ahead.
func (q *recordQueue) awaitRoom(patience context.Context, room int, pause, resume func()) {
	for !q.settle(patience.Err() != nil, room, pause, resume) {
		select {
		case <-q.taken:
		case <-patience.Done():
		}
	}
}

func (q *recordQueue) settle(giveUp bool, room int, pause, resume func()) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes <= room || q.onRoom != nil {
		return true
	}
	if giveUp {
		pause()
		q.onRoom, q.room = resume, room
	}
	return giveUp
}

// close empties the queue and undoes a pause, which the client would remember beyond a rebalance.
func (q *recordQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.onRoom != nil {
		q.onRoom()
	}
	q.records, q.bytes, q.onRoom = nil, 0, nil
}
