package cli

import (
	"context"
	"time"
)

// Await polls until check is done or fails, and calls progress every few seconds meanwhile.
func Await(ctx context.Context, check func() (done bool, err error), progress func()) error {
	poll, report := time.NewTicker(100*time.Millisecond), time.NewTicker(2*time.Second)
	defer poll.Stop()
	defer report.Stop()
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-report.C:
			progress()
		case <-poll.C:
		}
	}
}
