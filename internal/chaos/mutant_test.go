package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/rig"
)

// mutant is the product with a known fault put in, which proves that the checks can fail.
type mutant struct {
	name, file string
	from, to   string
}

var (
	confirmOnReceipt = mutant{
		"confirm-on-receipt", "relay/queue.go",
		"return q.read, q.delivered", "return q.read, q.read",
	}
	positionArithmetic = mutant{
		"position-arithmetic", "relay/read.go",
		"return s.reach(end, at)", "return s.reach(end+pgoutput.LSN(len(message)), at)",
	}
	overtaking = mutant{
		"overtaking", "relay/send.go",
		"if !it.skip && held.admit(it) {", "if !it.skip && (held.admit(it) || it.failure == nil) {",
	}
	offsetsFirst = mutant{
		"offsets-first", "consumer/partition.go",
		"p.s.inbox.Advance(opening, p.position.Next, to)", `early := &pgx.Batch{}
		p.s.inbox.Advance(early, p.position.Next, to)
		if err := p.s.pool.SendBatch(ctx, early).Close(); err != nil {
			return some, err
		}`,
	}
	inboxOff = mutant{
		"inbox-off", "consumer/apply.go",
		"claims.Verdict(next)", "inbox.New",
	}
)

// source returns the mutated file.
func (m mutant) source(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(rig.Path(t, m.file))
	rig.Check(t, err)
	if n := strings.Count(string(text), m.from); n != 1 {
		t.Fatalf("mutant %s needs %q once in %s, and finds it %d times; adapt the mutant to the code", m.name, m.from, m.file, n)
	}
	return strings.Replace(string(text), m.from, m.to, 1)
}

// build compiles the mutant through an overlay, so the product has no switch for it.
func (m mutant) build(t *testing.T) setup {
	t.Helper()
	dir := rig.Path(t, filepath.Join("bin", "test", "mutants", m.name))
	source, overlay := filepath.Join(dir, "source.txt"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {rig.Path(t, m.file): source}})
	rig.Check(t, err)
	writeFile(t, source, []byte(m.source(t)))
	writeFile(t, overlay, replace)
	if strings.HasPrefix(m.file, "relay/") {
		return setup{relay: rig.Build(t, "./cmd/postern", "-overlay", overlay)}
	}
	return setup{tally: rig.Build(t, tallyPackage, "-overlay", overlay)}
}

// TestMutants runs each scenario on the real code, which must pass, and on mutants, which must break one named promise.
func TestMutants(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name     string
		scenario func(*world)
		mutants  []mutant
		breaks   Promise
		short    bool // each mutant takes a build, so the short run has few
	}{
		{"relay killed between two commits", killBetweenCommits, []mutant{confirmOnReceipt, positionArithmetic}, NoLoss, false},
		{"oversized event amid its key", oversizeAmidKey, []mutant{overtaking}, Ordered, true},
		{"consumer killed in its handler", killInHandler, []mutant{offsetsFirst}, Once, false},
		{"record sent again", sendAgain, []mutant{inboxOff}, Once, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, m := range c.mutants {
				m.source(t) // even the short run notices a mutant that no longer fits
			}
			if !c.short {
				requireLong(t)
			}
			t.Parallel()
			run := func(t *testing.T, s setup, broken ...Promise) {
				w := newWorld(t, s)
				w.start(w.relays...)
				w.leader()
				c.scenario(w)
				requireBroken(t, w.finish(), broken...)
			}
			t.Run("real", func(t *testing.T) { run(t, setup{}) })
			for _, m := range c.mutants {
				t.Run(m.name, func(t *testing.T) { run(t, m.build(t), c.breaks) })
			}
		})
	}
}

// killBetweenCommits has two commit records touch in the WAL. The relay delivers the first transaction,
// stalls on the last row of the second, records its position and is killed.
func killBetweenCommits(w *world) {
	ctx, relay := w.t.Context(), w.relays[0]
	w.stop(relay)
	first, err := w.begin(ctx, []bump{{key: "first"}})
	rig.Check(w.t, err)
	second, err := w.begin(ctx, append(w.randomBumps(moreThanABatch), bump{key: "last", late: true}))
	rig.Check(w.t, err)
	rig.Check(w.t, w.commit(ctx, first))
	rig.Check(w.t, w.commit(ctx, second))

	w.start(relay)
	relay.process().WaitFor(w.t, "--no-create-topics is set")
	w.pad(512 << 10)
	stalled := value[time.Time](w, w.source, "SELECT now()")
	w.await("the relay has recorded its position well into the stall", func() bool {
		return value[bool](w, w.source, "SELECT progress_at > $1 FROM postern.relays", stalled.Add(2*time.Second))
	})
	relay.kill()
}

func oversizeAmidKey(w *world) {
	w.write(bump{key: "a"}, bump{key: "a", poison: Oversized}, bump{key: "a"}, bump{key: "b"})
}

func killInHandler(w *world) {
	ctx := w.t.Context()
	blocker, err := w.sink.Begin(ctx)
	rig.Check(w.t, err)
	defer blocker.Rollback(ctx)
	_, err = blocker.Exec(ctx, "LOCK effects")
	rig.Check(w.t, err)
	w.write(bump{key: "a"}, bump{key: "a"})
	w.start(w.consumers...)
	w.await("the handler waits for its table", func() bool {
		return value[bool](w, w.sink, "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'effects'::regclass AND NOT granted)")
	})
	w.consumers[0].kill()
}

// sendAgain repeats a record as it is, as a relay does that wakes from a freeze.
func sendAgain(w *world) {
	w.write(bump{key: "a"}, bump{key: "a"})
	w.await("the events are in Kafka", func() bool { return w.tail.distinct() == 2 })
	w.tail.mu.Lock()
	again := w.tail.sample
	w.tail.mu.Unlock()
	w.produce(again.Key, again.Value, again.Headers)
}
