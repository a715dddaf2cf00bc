package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/postern/postern/internal/broker"
	"github.com/postern/postern/internal/wait"
)

// stall is one goroutine's wait for an outage to end. However many there are, the first logs the
// pause and the last logs its end.
type stall struct {
	c      *Consumer
	delay  backoff.ExponentialBackOff
	reason string // guarded by the stats' lock; empty while not stalled
}

func (c *Consumer) newStall() *stall {
	return &stall{c: c, delay: backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, MaxInterval: 5 * time.Second, Multiplier: 2, RandomizationFactor: 0.3,
	}}
}

// wait reports err as the reason for a pause, and backs off. It fails only when ctx is done.
func (s *stall) wait(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = broker.Explain(err)
	stats := &s.c.stats
	stats.mu.Lock()
	first := len(stats.stalls) == 0
	if s.reason == "" {
		stats.stalls = append(stats.stalls, s)
	}
	s.reason = err.Error()
	stats.mu.Unlock()
	if first {
		s.c.log.Warn("paused; trying again until it works", "reason", err)
	}
	return wait.For(ctx, s.delay.NextBackOff())
}

// end is called on success, and when the goroutine leaves.
func (s *stall) end(ctx context.Context) {
	s.delay.Reset()
	if s.reason == "" {
		return
	}
	stats := &s.c.stats
	stats.mu.Lock()
	stats.stalls, s.reason = slices.DeleteFunc(stats.stalls, func(other *stall) bool { return other == s }), ""
	last := len(stats.stalls) == 0
	stats.mu.Unlock()
	if last && ctx.Err() == nil {
		s.c.log.Info("resumed")
	}
}

// outlast calls try until it succeeds, fails permanently or ctx is done.
func (c *Consumer) outlast(ctx context.Context, try func(context.Context) error) error {
	stall := c.newStall()
	defer stall.end(ctx)
	for {
		tryCtx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		err := try(tryCtx)
		cancel()
		if err == nil || isPermanent(err) {
			return err
		}
		if err := stall.wait(ctx, err); err != nil {
			return err
		}
	}
}
