// Package wait holds the ways to pass time that end with a context.
package wait

import (
	"context"
	"log/slog"
	"time"
)

// For waits until d has passed, or returns the cause of ctx's end.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Every calls step now and after each interval, until it fails or ctx ends.
func Every(ctx context.Context, interval time.Duration, step func() error) error {
	for {
		if err := step(); err != nil {
			return err
		}
		if err := For(ctx, interval); err != nil {
			return err
		}
	}
}

// KeepLoading calls load each second until ctx ends. A failure keeps what was loaded before, and is logged once.
func KeepLoading(ctx context.Context, log *slog.Logger, what string, load func() error) {
	var logged string
	_ = Every(ctx, time.Second, func() error {
		switch err := load(); {
		case err == nil:
			logged = ""
		case err.Error() != logged && ctx.Err() == nil:
			logged = err.Error()
			log.Error("keeping the "+what+" in use, as the new cannot be taken", "cause", err)
		}
		return nil
	})
}
