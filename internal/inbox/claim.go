// Package inbox holds the SQL behind the promise Once: which events a consumer has applied, where
// it stands in each partition, and how both are pruned or reset. It keeps no session state, so it
// works through a pooler in transaction mode.
package inbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Inbox is the inbox of the consumer with this name.
type Inbox string

// Key identifies an event.
type Key struct{ Producer, ID string }

// Claim asks for the right to apply an event.
type Claim struct {
	Key
	Version     int
	Fingerprint string // empty for a discarded event: whatever comes under its id is a duplicate
	Time        time.Time
}

// digest narrows a fingerprint of any length to what the inbox stores.
func (c *Claim) digest() []byte {
	if c.Fingerprint == "" {
		return []byte{}
	}
	sum := sha256.Sum256([]byte(c.Fingerprint))
	return sum[:16]
}

// Reply is the answer that an event's first delivery got. A zero Status means that none was set.
type Reply struct {
	Status int
	Body   []byte
}

// Verdict is the inbox's answer to a claim.
type Verdict int

// The verdicts.
const (
	New       Verdict = iota // not seen before
	Stale                    // unknown, but as old as what was pruned, so it may have been applied
	Duplicate                // applied before, or earlier in this list
	Conflict                 // its id was used for other content
)

// Claims is a list of claims within one transaction. Queue it, send the batch, Settle it, Keep the
// events that will be applied, and Finish it.
type Claims struct {
	inbox    Inbox
	claims   []Claim
	states   []claimState
	firsts   []int // the first claim of each key, in key order
	horizons map[string]time.Time
}

type claimState struct {
	first    int // index of the first claim with this key
	inserted bool
	kept     bool
	stored   *storedClaim
	reply    Reply
}

type storedClaim struct {
	version int
	digest  []byte
}

// The insert waits for a rival transaction with the same id, then yields to its commit or wins on
// its rollback. Every transaction inserts in key order, so that two of them cannot deadlock.
const insertClaims = `
INSERT INTO postern.inbox (consumer, producer, id, version, fingerprint, event_time)
SELECT $1, $2, * FROM unnest($3::text[], $4::int[], $5::bytea[], $6::timestamptz[])
ON CONFLICT DO NOTHING RETURNING id`

// Queue adds the claims' statements to batch, which must run in a READ COMMITTED transaction.
func (in Inbox) Queue(batch *pgx.Batch, claims []Claim) *Claims {
	cs := &Claims{inbox: in, claims: claims, states: make([]claimState, len(claims)), horizons: map[string]time.Time{}}
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(claims[a].compare(claims[b].Key), a-b) })
	cs.firsts = order[:0]
	for _, i := range order {
		if n := len(cs.firsts); n == 0 || claims[cs.firsts[n-1]].Key != claims[i].Key {
			cs.firsts = append(cs.firsts, i)
		}
		cs.states[i].first = cs.firsts[len(cs.firsts)-1]
	}
	for rest := cs.firsts; len(rest) > 0; {
		n := 1
		for n < len(rest) && claims[rest[n]].Producer == claims[rest[0]].Producer {
			n++
		}
		cs.queueProducer(batch, claims[rest[0]].Producer, rest[:n])
		rest = rest[n:]
	}
	return cs
}

func (k Key) compare(other Key) int {
	if k.Producer != other.Producer {
		return strings.Compare(k.Producer, other.Producer)
	}
	return strings.Compare(k.ID, other.ID)
}

func (cs *Claims) queueProducer(batch *pgx.Batch, producer string, indexes []int) {
	n := len(indexes)
	ids, versions, digests, times := make([]string, n), make([]int32, n), make([][]byte, n), make([]time.Time, n)
	for j, i := range indexes {
		c := &cs.claims[i]
		ids[j], versions[j], digests[j], times[j] = c.ID, int32(c.Version), c.digest(), c.Time
	}
	batch.Queue(insertClaims, string(cs.inbox), producer, ids, versions, digests, times).Query(func(rows pgx.Rows) error {
		for j := 0; rows.Next(); j++ {
			// Rows return in the order of insertion, so a search is needed only past a duplicate.
			if id := rows.RawValues()[0]; j >= n || ids[j] != string(id) {
				j, _ = slices.BinarySearch(ids, string(id))
			}
			cs.states[indexes[j]].inserted = true
		}
		return rows.Err()
	})
	// Read after the insert: a claim that succeeded because its row was just pruned sees that pruning's horizon.
	batch.Queue(`SELECT pruned_through FROM postern.inbox_horizon WHERE consumer = $1 AND producer = $2`,
		string(cs.inbox), producer).Query(func(rows pgx.Rows) error {
		var horizon time.Time
		_, err := pgx.ForEachRow(rows, []any{&horizon}, func() error {
			cs.horizons[producer] = horizon
			return nil
		})
		return err
	})
}

// The lateral join makes each id one look-up in the primary key, whatever the statistics say.
const selectClaims = `
SELECT k.n, i.version, i.fingerprint, coalesce(i.reply_status, 0), i.reply_body
FROM unnest($2::text[], $3::text[]) WITH ORDINALITY k (producer, id, n),
LATERAL (SELECT * FROM postern.inbox WHERE consumer = $1 AND producer = k.producer AND id = k.id LIMIT 1) i`

// Settle reads what the inbox holds for the claims that were already taken. Without any, it makes no query.
func (cs *Claims) Settle(ctx context.Context, tx pgx.Tx) error {
	taken, producers, ids := cs.where(func(s *claimState) bool { return !s.inserted })
	if len(taken) == 0 {
		return nil
	}
	var (
		n      int
		stored storedClaim
		reply  Reply
	)
	rows, _ := tx.Query(ctx, selectClaims, string(cs.inbox), producers, ids)
	_, err := pgx.ForEachRow(rows, []any{&n, &stored.version, &stored.digest, &reply.Status, &reply.Body}, func() error {
		state := &cs.states[taken[n-1]]
		state.stored, state.reply = new(stored), reply
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the inbox: %w", err)
	}
	return nil
}

func (cs *Claims) where(match func(*claimState) bool) (indexes []int, producers, ids []string) {
	for _, i := range cs.firsts {
		if match(&cs.states[i]) {
			indexes, producers, ids = append(indexes, i), append(producers, cs.claims[i].Producer), append(ids, cs.claims[i].ID)
		}
	}
	return indexes, producers, ids
}

// Verdict answers claim i. Fingerprints are compared within a version only.
func (cs *Claims) Verdict(i int) Verdict {
	claim, first := &cs.claims[i], cs.states[i].first
	state := &cs.states[first]
	earlier := state.stored
	switch {
	case state.inserted && first == i:
		// Postgres keeps microseconds, so the horizon has no more.
		if horizon, ok := cs.horizons[claim.Producer]; ok && !claim.Time.Truncate(time.Microsecond).After(horizon) {
			return Stale
		}
		return New
	case state.inserted:
		earlier = &storedClaim{cs.claims[first].Version, cs.claims[first].digest()}
	case earlier == nil: // pruned between the insert and the read
		return Duplicate
	}
	if earlier.version == claim.Version && len(earlier.digest) > 0 && !bytes.Equal(earlier.digest, claim.digest()) {
		return Conflict
	}
	return Duplicate
}

// Keep makes claim i, which is New or Stale, last beyond the transaction.
func (cs *Claims) Keep(i int) { cs.states[i].kept = true }

// Reply returns the reply of claim i's event. That of a kept claim may be written until Finish.
func (cs *Claims) Reply(i int) *Reply { return &cs.states[cs.states[i].first].reply }

// Finish adds to batch what gives back the claims that were not kept and stores the replies. Mostly that is nothing.
func (cs *Claims) Finish(batch *pgx.Batch) {
	const row = ` WHERE consumer = $1 AND producer = $2 AND id = $3`
	for _, i := range cs.firsts {
		switch state, claim := &cs.states[i], &cs.claims[i]; {
		case state.inserted && !state.kept:
			batch.Queue(`DELETE FROM postern.inbox`+row, string(cs.inbox), claim.Producer, claim.ID)
		case state.inserted && state.reply.Status != 0:
			batch.Queue(`UPDATE postern.inbox SET reply_status = $4, reply_body = $5`+row,
				string(cs.inbox), claim.Producer, claim.ID, state.reply.Status, state.reply.Body)
		}
	}
}
