package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern/postern/internal/wait"
)

// So many failures in a row, over so many keys, are a bad deploy and not bad rows.
const (
	haltFailures = 1000
	haltKeys     = 100
)

// breaker counts the failures since the last row that was sent.
type breaker struct {
	failures int
	keyless  int
	keys     map[string]bool // up to haltKeys
	overrule bool            // an operator said to park this run
}

// admit returns how many of the items may be parked before the relay must halt.
func (b *breaker) admit(items []item) int {
	for i := range items {
		switch it := &items[i]; {
		case it.skip || it.waiting:
		case it.failure == nil:
			*b = breaker{}
		case !b.overrule && b.count(it.Record.Key):
			return i
		}
	}
	return len(items)
}

func (b *breaker) count(key []byte) (tripped bool) {
	if b.failures++; b.keys == nil {
		b.keys = map[string]bool{}
	}
	if key == nil {
		b.keyless++
	} else if len(b.keys) < haltKeys {
		b.keys[string(key)] = true
	}
	return b.failures >= haltFailures && len(b.keys)+b.keyless >= haltKeys
}

func (s *sender) parkOrHalt(ctx context.Context, b *batch) error {
	for items := b.items; ; {
		n := s.breaker.admit(items)
		if err := s.park(ctx, items[:n], b.revision); err != nil || n == len(items) {
			return err
		}
		items = items[n:]
		if err := s.term.SetHalted(ctx, s.pool, &b.revision); err != nil {
			return err
		}
		if err := s.halt(ctx, b.revision, ", the last because "+items[0].failure.Reason); err != nil {
			return err
		}
	}
}

// resumeHalt keeps a restart from ending a halt, and from parking another thousand rows.
func (s *sender) resumeHalt(ctx context.Context) error {
	if s.row.HaltedOn == nil {
		return nil
	}
	if *s.row.HaltedOn != s.config.Mapping.Revision() {
		return s.term.SetHalted(ctx, s.pool, nil)
	}
	return s.halt(ctx, *s.row.HaltedOn, "")
}

var errOverruled = errors.New("told to park")

// halt waits until an operator says to park the failing rows, or the contracts change.
func (s *sender) halt(ctx context.Context, revision, example string) error {
	s.waits.set(onOperator, fmt.Errorf("%d rows in a row failed%s. Mend the contracts, or run `postern parked resume` to park the rest",
		haltFailures, example))
	err := wait.Every(ctx, watchInterval, func() error {
		if s.config.Mapping.Revision() != revision {
			return errRestart
		}
		orders, err := s.term.Orders(ctx, s.pool)
		if orders.ParkAll {
			return errOverruled
		}
		return err
	})
	if !errors.Is(err, errOverruled) {
		return err
	}
	s.breaker.overrule = true
	s.waits.clear(onOperator)
	return s.term.SetHalted(ctx, s.pool, nil)
}
