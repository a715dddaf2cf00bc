package parked

import (
	"context"
	"fmt"
)

// DropSamples removes the failed events under refs that hold no key: samples of refused records
// that have since been taken.
func (o Owner) DropSamples(ctx context.Context, db DB, refs []Ref) error {
	_, err := db.Exec(ctx, `
		DELETE FROM postern.parked WHERE owner = $1 AND ref = ANY($2::bytea[]) AND state = 'failed' AND NOT holds`,
		string(o), column(refs, func(r *Ref) []byte { return r[:] }))
	if err != nil {
		return fmt.Errorf("drop samples of refused records: %w", err)
	}
	return nil
}
