package wait_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/internal/wait"
)

func TestEveryBeginsAtOnceAndEndsWithTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause, began := errors.New("deposed"), time.Now()
		ctx, cancel := context.WithTimeoutCause(t.Context(), 150*time.Second, cause)
		defer cancel()
		var calls []time.Duration
		err := wait.Every(ctx, time.Minute, func() error {
			calls = append(calls, time.Since(began))
			return nil
		})
		if !errors.Is(err, cause) || !slices.Equal(calls, []time.Duration{0, time.Minute, 2 * time.Minute}) {
			t.Errorf("got %v after calls at %v", err, calls)
		}
	})
}

func TestKeepLoadingLogsAFailureOnceUntilItHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		broken := errors.New("broken")
		outcomes := []error{broken, broken, nil, broken, broken, nil}
		var log strings.Builder
		wait.KeepLoading(ctx, slog.New(slog.NewTextHandler(&log, nil)), "key", func() error {
			next := outcomes[0]
			if outcomes = outcomes[1:]; len(outcomes) == 0 {
				cancel()
			}
			return next
		})
		if n := strings.Count(log.String(), "cause=broken"); n != 2 {
			t.Errorf("%d lines, want 2:\n%s", n, &log)
		}
	})
}
