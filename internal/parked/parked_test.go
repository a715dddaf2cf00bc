package parked_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var owner = parked.Relay("slot")

func store(t testing.TB) *pgxpool.Pool {
	t.Helper()
	pool := rig.Pool(t, rig.Database(t))
	_, err := pool.Exec(t.Context(), ddl.Script(ddl.Parked))
	rig.Check(t, err)
	return pool
}

func event(id, topic, key string, state parked.State) parked.Event {
	return parked.Event{Ref: parked.RefOf([]byte(id)), ID: id, Topic: topic, Key: []byte(key), State: state, Holds: true, Payload: []byte(id)}
}

// settleAll gives every due event the state that outcome names, or else Gone, and returns their ids in order.
func settleAll(t testing.TB, pool *pgxpool.Pool, outcome map[string]parked.State) (ids []string) {
	t.Helper()
	for {
		if due, err := owner.AnyDue(t.Context(), pool); err != nil || !due {
			rig.Check(t, err)
			return ids
		}
		rig.Check(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			events, err := owner.Due(t.Context(), tx, 4096)
			rig.Check(t, err)
			for i := range events {
				ids, events[i].State = append(ids, events[i].ID), outcome[events[i].ID]
			}
			return owner.Settle(t.Context(), tx, events)
		}))
	}
}

func TestHoldsArePerOwnerTopicAndKey(t *testing.T) {
	t.Parallel()
	pool := store(t)
	powerless := event("3", "t", "c", parked.Failed)
	powerless.Holds = false
	events := []parked.Event{event("1", "t", "a", parked.Failed), event("2", "", "b\x00\xff", parked.Failed), powerless}
	for _, want := range []int64{3, 0} {
		if n, err := owner.Park(t.Context(), pool, events); err != nil || n != want {
			t.Fatalf("parked %d, %v; want %d", n, err, want)
		}
	}
	keys := []parked.Key{{"t", "a"}, {"u", "a"}, {"u", "b\x00\xff"}, {"t", "c"}, {"t", "d"}}
	held, err := owner.Held(t.Context(), pool, keys)
	if want := map[parked.Key]bool{keys[0]: true, keys[2]: true}; err != nil || !maps.Equal(held, want) {
		t.Errorf("got %v, %v", held, err)
	}
	if held, err = parked.Consumer("slot").Held(t.Context(), pool, keys); err != nil || len(held) != 0 {
		t.Errorf("another owner's keys are held: %v, %v", held, err)
	}
}

func TestRetriesKeepEachKeysOrder(t *testing.T) {
	t.Parallel()
	pool := store(t)
	_, err := owner.Park(t.Context(), pool, []parked.Event{
		event("1", "", "k", parked.Failed), event("2", "t", "k", parked.Waiting), event("3", "t", "k", parked.Failed),
		event("4", "t", "k", parked.Waiting), event("5", "u", "k", parked.Waiting),
	})
	rig.Check(t, err)
	for _, step := range []struct {
		retry   string
		outcome map[string]parked.State
		want    []string
	}{
		{"3", nil, nil}, // out of turn, so it only waits
		{"1", map[string]parked.State{"1": parked.Failed}, []string{"1"}},
		{"1", nil, []string{"1", "2", "3", "4", "5"}},
	} {
		_, err := parked.MarkRetry(t.Context(), pool, parked.Filter{ID: step.retry}, parked.Actor{Name: "operator"})
		rig.Check(t, err)
		if got := settleAll(t, pool, step.outcome); !slices.Equal(got, step.want) {
			t.Fatalf("retrying %s gave %v, want %v", step.retry, got, step.want)
		}
	}
	if history, err := parked.History(t.Context(), pool, 1); err != nil || len(history) != 2 || history[0].Actor != "operator" {
		t.Errorf("history: %+v, %v", history, err)
	}
}

// Marking them all at once would outlast any transaction's time limit, for enough of them.
func TestWhatWaitsIsReleasedInStepsPastAnotherTopicsHeldEvents(t *testing.T) {
	t.Parallel()
	pool := store(t)
	events := []parked.Event{event("stays", "u", "k", parked.Failed), event("first", "t", "k", parked.Retry)}
	var want []string
	for i := range 1000 {
		topic := "u"
		if i >= 500 {
			topic, want = "t", append(want, fmt.Sprint(i))
		}
		events = append(events, event(fmt.Sprint(i), topic, "k", parked.Waiting))
	}
	_, err := owner.Park(t.Context(), pool, events)
	rig.Check(t, err)
	due, err := owner.Due(t.Context(), pool, 1)
	rig.Check(t, err)
	due[0].State = parked.Gone
	rig.Check(t, owner.Settle(t.Context(), pool, due))
	if tallies, err := parked.Count(t.Context(), pool, owner); err != nil || tallies[0].Marked > 100 {
		t.Errorf("after one event: %+v, %v", tallies, err)
	}
	if got := settleAll(t, pool, nil); !slices.Equal(got, want) {
		t.Errorf("released %v", got)
	}
}

func TestDueIsBoundedInBytesWhereverTheyAre(t *testing.T) {
	t.Parallel()
	large := make([]byte, 1<<20)
	for part, inflate := range map[string]func(*parked.Event){
		"payload": func(e *parked.Event) { e.Payload = large },
		"key":     func(e *parked.Event) { e.Key = large },
		"origin":  func(e *parked.Event) { e.Origin = large },
	} {
		pool, events := store(t), make([]parked.Event, 10)
		for i := range events {
			events[i] = event(fmt.Sprint(i), "t", "k", parked.Retry)
			inflate(&events[i])
		}
		_, err := owner.Park(t.Context(), pool, events)
		rig.Check(t, err)
		if due, err := owner.Due(t.Context(), pool, 100); err != nil || len(due) != 4 {
			t.Errorf("with 1 MiB in each %s: got %d events, %v; want 4", part, len(due), err)
		}
	}
}

func TestAnInterruptedRetryRevisedKeepsItsProgress(t *testing.T) {
	t.Parallel()
	pool, events := store(t), make([]parked.Event, 6000)
	for i := range events {
		events[i] = event(fmt.Sprint(i), "t", fmt.Sprint(i), parked.Failed)
		events[i].Revision = "old"
	}
	events[0].Revision, events[1].Revision = "", "new"
	_, err := owner.Park(t.Context(), pool, events)
	rig.Check(t, err)
	_, err = pool.Exec(t.Context(), "ALTER TABLE postern.parked ADD CONSTRAINT obstacle CHECK (seq < 6000 OR state = 'failed')")
	rig.Check(t, err)
	first, err := owner.RetryRevised(t.Context(), pool, "new")
	if first == 0 || err == nil {
		t.Fatalf("marked %d before the obstacle: %v", first, err)
	}
	_, err = pool.Exec(t.Context(), "ALTER TABLE postern.parked DROP CONSTRAINT obstacle")
	rig.Check(t, err)
	rest, err := owner.RetryRevised(t.Context(), pool, "new")
	rig.Check(t, err)
	if tallies, err := parked.Count(t.Context(), pool, owner); err != nil || first+rest != 5998 || tallies[0].Marked != 5998 {
		t.Errorf("marked %d and %d; the store has %+v, %v", first, rest, tallies, err)
	}
}

func TestPlannerSettingsDoNotReachHandlers(t *testing.T) {
	t.Parallel()
	rig.Check(t, pgx.BeginFunc(t.Context(), store(t), func(tx pgx.Tx) error {
		_, err := owner.Held(t.Context(), tx, []parked.Key{{"t", "a"}})
		rig.Check(t, err)
		var setting string
		if err = tx.QueryRow(t.Context(), "SHOW enable_seqscan").Scan(&setting); setting != "on" {
			t.Errorf("enable_seqscan is %q", setting)
		}
		return err
	}))
}

// BenchmarkRetry should take the same time per event at every size and number of keys.
func BenchmarkRetry(b *testing.B) {
	for _, size := range []struct{ events, keys int }{{10_000, 1}, {100_000, 1}, {10_000, 5000}, {100_000, 50_000}} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			pool := store(b)
			for b.Loop() {
				b.StopTimer()
				events := make([]parked.Event, size.events)
				for i := range events {
					if events[i] = event(fmt.Sprint(i), "t", fmt.Sprint(i%size.keys), parked.Waiting); i < size.keys {
						events[i].State = parked.Failed
					}
				}
				_, err := owner.Park(b.Context(), pool, events)
				rig.Check(b, err)
				b.StartTimer()
				_, err = parked.MarkRetry(b.Context(), pool, parked.Filter{}, parked.Actor{})
				rig.Check(b, err)
				settleAll(b, pool, nil)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size.events), "µs/event")
		})
	}
}
