package inbox_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"pgregory.net/rapid"

	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const billing = inbox.Inbox("billing")

func database(t testing.TB) *pgxpool.Pool {
	pool := rig.Pool(t, rig.Database(t))
	_, err := pool.Exec(t.Context(), ddl.Script(ddl.Inbox))
	rig.Check(t, err)
	return pool
}

// claim makes claims in a transaction of their own, and keeps the new ones.
func claim(t *testing.T, pool *pgxpool.Pool, in inbox.Inbox, list ...inbox.Claim) []inbox.Verdict {
	verdicts := make([]inbox.Verdict, len(list))
	err := pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		opening, closing := &pgx.Batch{}, &pgx.Batch{}
		claims := in.Queue(opening, list)
		if err := errors.Join(tx.SendBatch(t.Context(), opening).Close(), claims.Settle(t.Context(), tx)); err != nil {
			return err
		}
		for i := range list {
			if verdicts[i] = claims.Verdict(i); verdicts[i] == inbox.New {
				claims.Keep(i)
			}
		}
		claims.Finish(closing)
		return tx.SendBatch(t.Context(), closing).Close()
	})
	if err != nil {
		t.Error(err)
	}
	return verdicts
}

func TestClaimsAgreeWithAModel(t *testing.T) {
	pool := database(t)
	claims := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) inbox.Claim {
		return inbox.Claim{
			Key: inbox.Key{
				Producer: rapid.SampledFrom([]string{"a", "B", "ñ"}).Draw(t, "producer"),
				ID:       rapid.StringMatching(`[aZñ"\\,{]{1,3}`).Draw(t, "id"),
			},
			Version: rapid.IntRange(1, 2).Draw(t, "version"), Fingerprint: rapid.StringMatching("[xy]").Draw(t, "content"),
		}
	}), 0, 60)
	model := map[inbox.Inbox]map[inbox.Key]inbox.Claim{billing: {}, "shipping": {}}
	for seed := range 100 {
		in, list := []inbox.Inbox{billing, "shipping"}[seed%2], claims.Example(seed)
		for i, got := range claim(t, pool, in, list...) {
			first, seen := model[in][list[i].Key]
			want := inbox.Duplicate
			if !seen {
				want, model[in][list[i].Key] = inbox.New, list[i]
			} else if first.Version == list[i].Version && first.Fingerprint != list[i].Fingerprint {
				want = inbox.Conflict
			}
			if got != want {
				t.Fatalf("seed %d: claim %+v after %+v has verdict %d, want %d", seed, list[i], first, got, want)
			}
		}
	}
}

func TestRivalsInOppositeOrderNeitherDeadlockNorBothWin(t *testing.T) {
	pool := database(t)
	for round := range 10 {
		list := make([]inbox.Claim, 2000)
		for i := range list {
			list[i] = inbox.Claim{Key: inbox.Key{Producer: fmt.Sprint(i % 2), ID: fmt.Sprint(round, "-", i)}, Fingerprint: "x"}
		}
		reversed := slices.Clone(list)
		slices.Reverse(reversed)
		var a, b []inbox.Verdict
		var rivals sync.WaitGroup
		rivals.Go(func() { a = claim(t, pool, billing, list...) })
		rivals.Go(func() { b = claim(t, pool, billing, reversed...) })
		rivals.Wait()
		for i := range a {
			if (a[i] == inbox.New) == (b[len(b)-1-i] == inbox.New) {
				t.Fatalf("both or neither won %v", list[i].Key)
			}
		}
	}
}

func fill(t testing.TB, pool *pgxpool.Pool, in inbox.Inbox, prefix string, n int, happened, claimed string) {
	_, err := pool.Exec(t.Context(), `
		INSERT INTO postern.inbox (consumer, producer, id, version, fingerprint, event_time, claimed_at)
		SELECT $1, 'orders', $2 || lpad(n::text, 30, '0'), 1, 'x', now() - $4::text::interval, now() - $5::text::interval
		FROM generate_series(1, $3::int) n`, string(in), prefix, n, happened, claimed)
	rig.Check(t, err)
}

func sweep(t testing.TB, pool *pgxpool.Pool) (total int64, steps int) {
	for more := true; more; steps++ {
		pruned, again, err := billing.Prune(t.Context(), pool, 14*24*time.Hour)
		rig.Check(t, err)
		total, more = total+pruned, again
	}
	return total, steps
}

func TestPruningTakesSmallStepsAndLeavesAHorizon(t *testing.T) {
	pool := database(t)
	fill(t, pool, billing, "old", 30_000, "20 days", "15 days")
	fill(t, pool, billing, "backlog", 10, "30 days", "1 day")
	fill(t, pool, billing, "future", 10, "-1 day", "15 days")
	fill(t, pool, "shipping", "other", 10, "20 days", "15 days")
	if total, steps := sweep(t, pool); total != 30_000 || steps < 3 {
		t.Fatalf("pruned %d in %d steps", total, steps)
	}
	fill(t, pool, billing, "again", 10, "20 days", "15 days")
	if total, _ := sweep(t, pool); total != 0 {
		t.Errorf("a second sweep began at once")
	}

	at := func(producer, id string, days int) inbox.Claim {
		return inbox.Claim{Key: inbox.Key{Producer: producer, ID: id}, Fingerprint: "x", Time: time.Now().AddDate(0, 0, -days)}
	}
	for _, want := range [][]inbox.Verdict{{inbox.Stale, inbox.New, inbox.New}, {inbox.Stale, inbox.Duplicate, inbox.Duplicate}} {
		if got := claim(t, pool, billing, at("orders", "a", 21), at("orders", "b", 19), at("other", "c", 21)); !slices.Equal(got, want) {
			t.Errorf("got verdicts %v, want %v", got, want)
		}
	}
}

func TestMergeKeepsTheFirstOffsetAndWhatWasAlwaysTrusted(t *testing.T) {
	var none *inbox.Unverified
	a := &inbox.Unverified{From: 9, Trust: []string{"x", "y"}}
	got := none.Merge(a).Merge(&inbox.Unverified{From: 4, Trust: []string{"y", "z"}}).Merge(nil)
	if got.From != 4 || !slices.Equal(got.Trust, []string{"y"}) || !a.Trusted("x") {
		t.Errorf("got %+v from %+v", got, a)
	}
}

func BenchmarkPrune(b *testing.B) {
	pool := database(b)
	fill(b, pool, billing, "old", b.N, "20 days", "15 days")
	b.ResetTimer()
	if total, _ := sweep(b, pool); total != int64(b.N) {
		b.Fatalf("pruned %d of %d", total, b.N)
	}
}
