package relay

import (
	"encoding/binary"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/pgoutput"
)

const (
	blockBytes    = 512 << 10
	blockMessages = 2048
	queueBytes    = 4 << 20
)

// block is a run of messages, with what their delivery completes.
type block struct {
	data      []byte // each message after its length in four bytes, and the position read before it in eight
	count     int
	end       pgoutput.LSN // everything before it is in this block or an earlier one
	committed time.Time    // of the first transaction that ends in it
	advances  []advance
}

// advance is a backfill's progress.
type advance struct {
	backfill ledger.Backfill
	finished bool
}

var blocks = sync.Pool{New: func() any { return &block{data: make([]byte, 0, blockBytes)} }}

const prefixBytes = 4 + 8

// messages yields each one with a position between the last commit and that of its own transaction.
func (b *block) messages() iter.Seq2[pgoutput.LSN, []byte] {
	return func(yield func(pgoutput.LSN, []byte) bool) {
		for rest := b.data; len(rest) > 0; {
			end := prefixBytes + binary.BigEndian.Uint32(rest)
			if !yield(pgoutput.LSN(binary.BigEndian.Uint64(rest[4:])), rest[prefixBytes:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

var errQueueClosed = errors.New("the session has ended")

// queue carries messages from the readers to the encoder, bounded in bytes whatever the size of a
// transaction. It also knows the position up to which everything has been delivered.
type queue struct {
	mu        sync.Mutex
	filled    sync.Cond // for the encoder
	emptied   sync.Cond // for the readers
	waiting   []*block  // the last is still being filled
	bytes     int
	taken     int // blocks in the encoder or the sender
	read      pgoutput.LSN
	delivered pgoutput.LSN
	closed    bool
}

func newQueue(start pgoutput.LSN) *queue {
	q := &queue{read: start, delivered: start}
	q.filled.L, q.emptied.L = &q.mu, &q.mu
	return q
}

// tail returns the last block, or a new one if size more bytes do not fit in it.
func (q *queue) tail(size int) (*block, error) {
	for !q.closed {
		if n := len(q.waiting); n > 0 {
			if b := q.waiting[n-1]; len(b.data)+size <= cap(b.data) && b.count < blockMessages {
				return b, nil
			}
			q.filled.Signal()
		}
		if q.bytes < queueBytes {
			b := blocks.Get().(*block)
			if size > blockBytes {
				blocks.Put(b)
				b = &block{data: make([]byte, 0, size)}
			}
			b.end = q.read
			q.waiting, q.bytes = append(q.waiting, b), q.bytes+cap(b.data)
			return b, nil
		}
		q.emptied.Wait()
	}
	return nil, errQueueClosed
}

// push copies a message into the queue, waiting for room.
func (q *queue) push(message []byte) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, err := q.tail(prefixBytes + len(message))
	if err != nil {
		return err
	}
	b.data = binary.BigEndian.AppendUint32(b.data, uint32(len(message)))
	b.data = append(binary.BigEndian.AppendUint64(b.data, uint64(q.read)), message...)
	b.count++
	return nil
}

// reach notes that every transaction that committed before position has been pushed.
func (q *queue) reach(position pgoutput.LSN, committed time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.read = max(q.read, position)
	if n := len(q.waiting); n > 0 {
		b := q.waiting[n-1]
		b.end = q.read
		if b.committed.IsZero() {
			b.committed = committed
		}
		q.wake()
	} else if q.taken == 0 {
		q.delivered = q.read
	}
}

// note has a backfill's progress recorded once all that was pushed is delivered.
func (q *queue) note(a advance) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, err := q.tail(0)
	if err == nil {
		b.advances = append(b.advances, a)
		q.wake()
	}
	return err
}

// ready is true for a full block, and for a partial one once the sender is free. So nothing lingers,
// and rows that arrive while Kafka answers share the next batch.
func (q *queue) ready() bool { return len(q.waiting) > 1 || len(q.waiting) == 1 && q.taken == 0 }

func (q *queue) wake() {
	if q.ready() {
		q.filled.Signal()
	}
}

func (q *queue) take() (*block, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed && !q.ready() {
		q.filled.Wait()
	}
	if q.closed {
		return nil, errQueueClosed
	}
	b := q.waiting[0]
	q.waiting = q.waiting[:copy(q.waiting, q.waiting[1:])]
	q.taken++
	return b, nil
}

// release says that each of the oldest taken block's rows is in Kafka or parked (No loss).
func (q *queue) release(b *block) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.taken--
	q.bytes -= cap(b.data)
	q.delivered = b.end
	if q.taken == 0 && len(q.waiting) == 0 {
		q.delivered = q.read
	}
	if cap(b.data) == blockBytes {
		*b = block{data: b.data[:0]}
		blocks.Put(b)
	}
	q.wake()
	q.emptied.Broadcast()
}

// positions returns how far the log has been read, and how far delivered.
func (q *queue) positions() (read, delivered pgoutput.LSN) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.read, q.delivered
}

// drain waits until all that was pushed is delivered.
func (q *queue) drain() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.wake(); q.bytes > 0; q.emptied.Wait() {
		if q.closed {
			return errQueueClosed
		}
	}
	return nil
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.filled.Broadcast()
	q.emptied.Broadcast()
}
