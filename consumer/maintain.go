package consumer

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/wait"
)

const (
	// watchEvery is how often a consumer looks for what it is not told of: marked events, a moved position.
	watchEvery = time.Second
	pruneEvery = time.Minute
	// pruneMaxLag keeps a consumer that is behind from pruning: its backlog would fall behind the horizon.
	pruneMaxLag = 10_000
)

// Maintain is [Consumer.Run] for a consumer that takes only callbacks. Until ctx is done, it prunes
// the inbox and carries out the retries and discards of parked events.
func (c *Consumer) Maintain(ctx context.Context) error {
	return c.run(ctx, checker{Consumer: c}, func(context.Context) error { return nil })
}

// run runs the background work beside consume, and returns nil if ctx ends them.
func (c *Consumer) run(ctx context.Context, check checker, consume func(context.Context) error) error {
	err := c.outlast(ctx, c.checkTables)
	if err == nil {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			c.config.Trust.store.Run(ctx, c.log)
			return nil
		})
		retries := &retrier{checker: check, pacer: c.newPacer()}
		group.Go(func() error { return wait.Every(ctx, watchEvery, func() error { return retries.drain(ctx) }) })
		group.Go(func() error { return c.keepPruning(ctx) })
		group.Go(func() error { return consume(ctx) })
		err = group.Wait()
	}
	if err == nil || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("consumer %s: %w", c.config.Name, err)
}

// checkTables also marks what a changed contract might now take.
func (c *Consumer) checkTables(ctx context.Context) error {
	_, err := c.inbox.Positions(ctx, c.pool)
	if err == nil {
		err = c.retryRevised(ctx)
	}
	const undefinedTable, insufficientPrivilege = "42P01", "42501"
	switch sqlState(err) {
	case undefinedTable:
		return Permanent(fmt.Errorf("%w; make the tables with `postern migrate --for consumer`", err))
	case insufficientPrivilege:
		return Permanent(fmt.Errorf("%w; the role needs USAGE on schema postern, and SELECT, INSERT, UPDATE and DELETE on its inbox and parked tables", err))
	}
	return err
}

func (c *Consumer) retryRevised(ctx context.Context) error {
	n, err := c.parked.RetryRevised(ctx, c.pool, c.routes.revision())
	if n > 0 {
		c.log.Info("the contracts have changed; retrying what they had parked", "events", n)
	}
	return err
}

// keepPruning waits first, since a consumer that has just started does not know its lag.
func (c *Consumer) keepPruning(ctx context.Context) error {
	for wait.For(ctx, min(pruneEvery, c.config.Retention)) == nil {
		c.prune(ctx)
	}
	return nil
}

// prune runs a sweep, if one is due, taking at most a fifth of one connection's time.
func (c *Consumer) prune(ctx context.Context) {
	for more := true; more; {
		if stats := c.Stats(); stats.Paused != "" || stats.Lag > pruneMaxLag {
			return
		}
		start := time.Now()
		stepCtx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		var err error
		_, more, err = c.inbox.Prune(stepCtx, c.pool, c.config.Retention)
		cancel()
		if err != nil && ctx.Err() == nil {
			c.log.Warn("pruning failed; it will go on later", "error", err)
		}
		if wait.For(ctx, 4*time.Since(start)) != nil {
			return
		}
	}
}
