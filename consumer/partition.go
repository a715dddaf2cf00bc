package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/inbox"
)

// minCheckedRun keeps the hand-over between a partition's goroutines cheap when transactions are small.
const minCheckedRun = 64

// partition applies one partition's records in order. One goroutine verifies and decodes the next
// batch while another has this one in the database.
type partition struct {
	place
	s       *session
	started inbox.Position
	queue   *recordQueue
	checked chan batch
	stop    context.CancelFunc
	running sync.WaitGroup

	next, end atomic.Int64 // for Stats: the position, and the end of the log

	// Only the applying goroutine uses these.
	position inbox.Position
	pacer    *pacer
	passing  bool              // a side pass is under way
	since    *inbox.Unverified // the refusals since it began
}

// batch is checked events or, with none, the end of a side pass.
type batch struct {
	events       []*event
	stillRefused *inbox.Unverified
}

func (s *session) startPartition(position inbox.Position) *partition {
	ctx, stop := context.WithCancel(s.ctx)
	p := &partition{
		place: place{position.Topic, position.Partition}, s: s, started: position, position: position,
		queue: newRecordQueue(), checked: make(chan batch), stop: stop, pacer: s.newPacer(),
	}
	p.next.Store(position.Next)
	p.spawn(ctx, p.checkLoop)
	p.spawn(ctx, p.applyLoop)
	return p
}

func (p *partition) spawn(ctx context.Context, work func(context.Context) error) {
	p.running.Go(func() {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			p.s.fail(fmt.Errorf("%s/%d: %w", p.topic, p.partition, err))
		}
	})
}

func (p *partition) checkLoop(ctx context.Context) error {
	for {
		events, err := p.check(ctx, p.queue.take(ctx, max(p.s.config.BatchSize, minCheckedRun), p.s.share()))
		if err == nil {
			err = p.send(ctx, batch{events: events})
		}
		if err != nil {
			return err
		}
	}
}

func (p *partition) check(ctx context.Context, records []*kgo.Record) ([]*event, error) {
	events := newEvents(records)
	err := p.s.outlast(ctx, func(ctx context.Context) error {
		if err := p.s.refresh(ctx, events); err != nil {
			return errors.New(err.Error()) // an outage, whatever it wraps
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return events, ctx.Err()
}

func (p *partition) send(ctx context.Context, b batch) error {
	select {
	case p.checked <- b:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *partition) applyLoop(ctx context.Context) error {
	for {
		state := p.s.config.Trust.state()
		p.startSidePass(ctx, state)
		var err error
		select {
		case b := <-p.checked:
			if len(b.events) == 0 {
				err = p.finishSidePass(ctx, b.stillRefused)
			}
			for events := b.events; len(events) > 0 && err == nil; {
				events, err = p.commitSome(ctx, events)
			}
		case <-state.changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// commitSome commits the first of events, as many as suit one transaction, and returns the rest.
func (p *partition) commitSome(ctx context.Context, events []*event) ([]*event, error) {
	var to inbox.Position
	var refusals *inbox.Unverified
	done, err := p.pacer.commit(ctx, func(ctx context.Context, tx pgx.Tx, opening *pgx.Batch, limit int) ([]*event, error) {
		some := events[:min(limit, len(events))]
		if err := p.s.refresh(ctx, some); err != nil { // a key may have been revoked while they waited
			return some, err
		}
		refusals = unverifiedAmong(some)
		to = p.position
		to.Unverified = to.Unverified.Merge(refusals)
		if last := some[len(some)-1]; !last.sidePass {
			to.Next, to.Epoch = last.received.Offset+1, last.received.LeaderEpoch
		}
		// The offset commits with the effects, never before them (Once).
		p.s.inbox.Advance(opening, p.position.Next, to)
		var holding bool
		p.s.parked.Share(opening, &holding)
		return some, p.s.apply(ctx, tx, opening, some, &holding)
	})
	if err != nil {
		return nil, err
	}
	p.position, p.since = to, p.since.Merge(refusals)
	p.next.Store(to.Next)
	p.s.client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{p.topic: {p.partition: {Epoch: to.Epoch, Offset: to.Next}}})
	return events[len(done):], nil
}
