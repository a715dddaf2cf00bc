package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/wait"
)

const (
	// firstBatchSize is the size of a transaction before the handlers' speed is known.
	firstBatchSize = 64
	// batchTime is what a transaction should take at most: it holds locks and delays a rebalance.
	batchTime = time.Second
)

// pacer decides how many events go into a goroutine's next transaction, and what follows a failure.
type pacer struct {
	c       *Consumer
	stall   *stall
	size    int
	singles int // events of a failed batch that have yet to run alone
}

func (c *Consumer) newPacer() *pacer {
	return &pacer{c: c, stall: c.newStall(), size: min(firstBatchSize, c.config.BatchSize)}
}

// attempt applies at most limit events within tx and returns them, also when it fails.
type attempt func(ctx context.Context, tx pgx.Tx, opening *pgx.Batch, limit int) ([]*event, error)

// commit makes attempts until one is committed, and returns its events. It fails only when ctx is
// done or with inbox.ErrMoved: nothing else may make a consumer pass an event by (No loss).
func (p *pacer) commit(ctx context.Context, try attempt) ([]*event, error) {
	defer p.stall.end(ctx)
	for ctx.Err() == nil {
		events, err := p.once(ctx, try)
		if err == nil {
			p.c.report(events)
			return events, nil
		}
		if errors.Is(err, inbox.ErrMoved) {
			return nil, err
		}
		if err := p.react(ctx, events, err); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func (p *pacer) once(ctx context.Context, try attempt) (events []*event, err error) {
	select {
	case p.c.workers <- struct{}{}:
		defer func() { <-p.c.workers }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	limit, start := p.size, time.Now()
	if p.singles > 0 {
		limit = 1
	}
	err = p.c.transact(ctx, func(ctx context.Context, tx pgx.Tx, opening *pgx.Batch) (err error) {
		events, err = try(ctx, tx, opening, limit)
		return err
	})
	// A slow attempt counts even if it failed, or else a batch that times out would be followed by its like.
	took, budget := time.Since(start), min(batchTime, p.c.config.Timeout/4)
	if len(events) > 0 && took > budget || err == nil && len(events) == p.size {
		fits := int(budget * time.Duration(len(events)) / max(took, 1))
		p.size = max(1, min(fits, p.c.config.BatchSize))
	}
	if err == nil && p.singles > 0 {
		p.singles--
	}
	return events, err
}

// react prepares the next attempt after a failed one.
func (p *pacer) react(ctx context.Context, events []*event, err error) error {
	if !errors.As(err, new(handlerError)) || len(events) == 0 {
		if errors.Is(err, errTooManyFailures) && events[0].refusal != nil && events[0].refusal.code == parked.CodeHandler {
			events[0].refusal = nil // the handler gets another try
		}
		return p.stall.wait(ctx, err)
	}
	if len(events) > 1 {
		p.c.log.Debug("a batch failed; running its events one by one", "events", len(events), "error", err)
		p.singles = len(events)
		return nil
	}
	e := events[0]
	p.singles = max(p.singles, 1)
	if isTransient(err) {
		return p.stall.wait(ctx, fmt.Errorf("handle %s %q: %w", e.Type, e.ID, err))
	}
	if e.tries++; e.tries < p.c.config.Attempts && !isPermanent(err) {
		return wait.For(ctx, p.stall.delay.NextBackOff())
	}
	if e.refusal != nil { // even parking it failed
		return p.stall.wait(ctx, err)
	}
	e.refusal = &refusal{code: parked.CodeHandler, reason: err.Error(), holds: true}
	return nil
}
