package relay

import (
	"context"
	"errors"
	"sync"

	"github.com/postern/postern/internal/pgoutput"
)

// chunk is the transactions whose commit record begins before upTo, and not in an earlier chunk. A call
// reads the record that straddles its bound, and a slot moved to that bound passes it, so none is missed.
type chunk struct {
	upTo pgoutput.LSN
	turn <-chan struct{} // the last chunk's done
	done chan struct{}   // closed once it is all queued
}

// awaitTurn returns once every earlier chunk is queued (Ordered).
func (c *chunk) awaitTurn(ctx context.Context) error {
	if c.turn == nil {
		return nil
	}
	select {
	case <-c.turn:
		c.turn = nil
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// chunker cuts a backlog into chunks.
type chunker struct {
	mu      sync.Mutex
	planned pgoutput.LSN
	last    chan struct{}
}

func newChunker(from pgoutput.LSN) *chunker { return &chunker{planned: from} }

// next moves a copy of the slot to the next chunk, or returns nil when the relay has caught up.
func (k *chunker) next(ctx context.Context, to *slotCopy) (*chunk, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := &chunk{turn: k.last, done: make(chan struct{})}
	v, err := to.survey(ctx, to.name)
	if err == nil && v.nearEnd(k.planned, leastBacklog) && c.turn != nil {
		// Each call has a cost, and more may be written while the last chunk is sent.
		if err = c.awaitTurn(ctx); err == nil {
			v, err = to.survey(ctx, to.name)
		}
	}
	if err != nil || v.nearEnd(k.planned, caughtUp) {
		return nil, err
	}
	if v, err = to.moveTo(ctx, k.planned); err != nil {
		return nil, err
	}
	left, reread := v.limit.Since(k.planned), k.planned.Since(v.restart)
	if reread > mostReread {
		return nil, errors.New("a long transaction makes every call decode too much again")
	}
	// Chunks that grow with what is decoded again keep the whole linear in the backlog.
	size := max(largestChunk, reread)
	if k.last == nil {
		size = min(left/3, largestChunk/2) // smaller, so that sending starts while the second is decoded
	}
	if c.upTo = k.planned + pgoutput.LSN(size); v.nearEnd(c.upTo, leastBacklog) {
		c.upTo = v.limit
	}
	k.planned, k.last = c.upTo, c.done
	return c, nil
}
