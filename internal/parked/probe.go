package parked

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// indexed runs a statement that must follow its indexes. The table goes from empty to millions of rows
// of one key in seconds, so its statistics and cached plans mislead, and a wrong plan takes quadratic time.
func indexed(ctx context.Context, db DB, read func(pgx.Rows) error, sql string, args ...any) error {
	const plan = `SELECT set_config(name, $1::text, true)
		FROM unnest('{enable_seqscan,enable_sort,enable_hashjoin,enable_mergejoin,jit}'::text[]) AS name`
	var batch pgx.Batch
	batch.Queue(plan, "off")
	if query := batch.Queue(sql, args...); read != nil {
		query.Query(read)
	}
	batch.Queue(plan, nil) // the transaction may go on to run a handler
	return db.SendBatch(ctx, &batch).Close()
}

// each reads every row into targets, and calls visit.
func each(visit func(), targets ...any) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			visit()
			return nil
		})
		return err
	}
}

// These select the holding events of k.key. With a range in place of equality, only one index gives the order.
const (
	ofKey      = "FROM postern.parked WHERE owner = $1 AND holds AND key_hash BETWEEN sha256(k.key) AND sha256(k.key)"
	inKeyOrder = "ORDER BY key_hash, seq"
)

// sharesTopic is the condition that an event can hold back the named row: an unknown topic counts as every topic (Ordered).
func sharesTopic(row string) string {
	return "(topic IN (" + row + ".topic, '') OR " + row + ".topic = '')"
}

// firstHolders returns, for each of the keys that has one, the number of the first event in these states that holds it.
func (o Owner) firstHolders(ctx context.Context, db DB, keys []Key, states ...State) (map[Key]int64, error) {
	first := make(map[Key]int64, len(keys))
	for _, key := range keys {
		first[key] = 0
	}
	keys = slices.Collect(maps.Keys(first))
	clear(first)
	var n, seq int64
	err := indexed(ctx, db, each(func() { first[keys[n-1]] = seq }, &n, &seq), `
		SELECT n, min(seq) FROM unnest($2::text[], $3::bytea[]) WITH ORDINALITY AS k(topic, key, n), unnest($4::text[]) AS wanted, LATERAL (
			SELECT seq `+ofKey+` AND state = wanted AND `+sharesTopic("k")+` `+inKeyOrder+` LIMIT 1) p
		GROUP BY n`, string(o),
		column(keys, func(k *Key) string { return storable(k.Topic) }), column(keys, func(k *Key) []byte { return []byte(k.Key) }),
		column(states, func(s *State) string { return string(*s) }))
	if err != nil {
		return nil, fmt.Errorf("look up held keys: %w", err)
	}
	return first, nil
}
