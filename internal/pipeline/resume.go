package pipeline

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
)

var errNotHalted = errors.New("no such relay is halted here (see `postern status`). For a paused consumer, give --consumer NAME")

// Resume tells the halted relays, or the one on slot, to park what fails. It records who said so,
// and returns their slots.
func Resume(ctx context.Context, pool *pgxpool.Pool, slot string, by parked.Actor) (slots []string, err error) {
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		installed, err := ledger.Installed(ctx, tx)
		if installed {
			slots, err = ledger.ParkAll(ctx, tx, slot)
		}
		if err == nil && len(slots) == 0 {
			return errNotHalted
		}
		for i := 0; err == nil && i < len(slots); i++ {
			err = parked.Relay(slots[i]).Resume(ctx, tx, by)
		}
		return err
	})
	return slots, err
}
