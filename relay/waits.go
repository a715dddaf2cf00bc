package relay

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/postern/postern/internal/broker"
	"github.com/postern/postern/internal/ledger"
)

// What a relay can wait for.
const (
	onPostgres = "Postgres"
	onKafka    = "Kafka"
	onTopics   = "Kafka's topics"
	onRegistry = "the registry"
	onStandby  = "a standby of Postgres"
	onOperator = "an operator"
)

// slowAfter is how long a call may block before it counts as an outage.
const slowAfter = 3 * time.Second

// waits knows what holds the relay up. It logs one line when an outage begins, and one when it ends.
type waits struct {
	log     *slog.Logger
	mu      sync.Mutex
	reasons map[string]string
}

func newWaits(log *slog.Logger) *waits { return &waits{log: log, reasons: map[string]string{}} }

func (w *waits) set(on string, cause error) {
	cause = broker.Explain(cause)
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.reasons[on]; !known {
		w.log.Warn("waiting for "+on, "cause", cause)
	}
	w.reasons[on] = cause.Error()
}

func (w *waits) clear(on string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.reasons[on]; known {
		w.log.Info("no longer waiting for " + on)
		delete(w.reasons, on)
	}
}

// forget drops a wait whose session has ended, and whose outcome is therefore unknown.
func (w *waits) forget(on string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.reasons, on)
}

func (w *waits) hasAny(on []string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(on, func(on string) bool { return w.reasons[on] != "" })
}

func (w *waits) describe() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var parts []string
	for _, on := range slices.Sorted(maps.Keys(w.reasons)) {
		parts = append(parts, "waiting for "+on+": "+w.reasons[on])
	}
	return strings.Join(parts, "; ")
}

// ifSlow reports an outage if done is not called soon. It is for calls that retry within, and so only block.
func (w *waits) ifSlow(on string, cause func() error) (done func()) {
	reported := make(chan struct{})
	timer := time.AfterFunc(slowAfter, func() {
		w.set(on, cause())
		close(reported)
	})
	return func() {
		if !timer.Stop() {
			<-reported
		}
	}
}

// isOutage is false for the errors that trying again cannot mend.
func isOutage(err error) bool {
	_, bad := errors.AsType[*BadRow](err)
	return err != nil && !bad && !isStop(err) &&
		!errors.Is(err, ErrNotAnEvent) && !errors.Is(err, errRestart) && !errors.Is(err, ledger.ErrDeposed)
}

// retry calls try until it gives something other than an outage, or ctx ends.
func (w *waits) retry(ctx context.Context, on string, try func() error) error {
	outcome, err := backoff.Retry(ctx, func() (outcome, outage error) {
		if outcome = try(); isOutage(outcome) {
			return nil, outcome
		}
		return outcome, nil
	}, backoff.WithBackOff(newBackOff()), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { w.set(on, err) }))
	if err != nil {
		return err
	}
	w.clear(on)
	return outcome
}

func newBackOff() *backoff.ExponentialBackOff {
	b := backoff.NewExponentialBackOff()
	b.InitialInterval, b.MaxInterval = 50*time.Millisecond, 2*time.Second
	return b
}
