package relay_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/rig"
)

func (f *fixture) outboxHas(ids string) {
	f.Helper()
	f.until("the outbox has "+ids, "SELECT coalesce(string_agg(id, ' ' ORDER BY seq), '') = $1 FROM postern.outbox", ids)
}

// pruningRuns waits for two more passes, and so for one whole.
func (f *fixture) pruningRuns() {
	f.Helper()
	f.until("pruning runs", "SELECT count(*) > 2 FROM postern.marks WHERE position > $1", f.now())
}

func TestPruningNeverOutrunsDelivery(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	refusal := failProduce(f.fakeKafka(), nil)
	f.start("--retention=1ms")
	// Its number, time and transaction id all come before those of a row that is delivered and pruned.
	slow := f.begin()
	f.insert(slow, "a-slow", good)
	ids := f.fill(1, 12_000, 1000)
	f.expect(ids...)
	f.outboxHas("")

	refusal.Store(kerr.NotEnoughReplicas)
	rig.Check(t, slow.Commit(t.Context()))
	f.pruningRuns()
	f.outboxHas("a-slow")
	refusal.Store(nil)
	f.expect(append(ids, "a-slow")...)
	f.outboxHas("")
	if query[bool](f, "SELECT EXISTS (SELECT FROM postern.removals)") {
		t.Error("pruning was taken for someone else's removal")
	}
}

func TestRowsStayForTheirRetention(t *testing.T) {
	f := newFixture(t)
	f.deliverAndStop("a1")
	f.deliverAndStop("a2")
	f.deliverAndStop("a3")
	f.outboxHas("a1 a2 a3")
	// As if the oldest mark, which sees only the first row, had been passed long ago.
	f.exec("UPDATE postern.marks SET passed_at = now() - interval '73 hours' WHERE position = (SELECT min(position) FROM postern.marks)")
	f.start()
	f.outboxHas("a2 a3")
}

func TestPruningWaitsForEveryRelayOfTheTable(t *testing.T) {
	f := newFixture(t)
	other := []string{"--slot", rig.Name(t)}
	f.stop(f.start(other...))
	relay := f.start("--retention=1ms")
	f.publish("a1")
	relay.WaitFor(t, "pruning waits for other relays")
	f.pruningRuns()
	f.outboxHas("a1")
	f.start(other...)
	f.outboxHas("")
}

func TestBackfillSendsARange(t *testing.T) {
	f := newFixture(t)
	if result := rig.Run(t, f.command("backfill", "--all")); result.Code != 1 || !strings.Contains(result.Stderr, "no relay has run") {
		t.Errorf("with no relay: %+v", result)
	}
	f.exec(`INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload, created_at)
		SELECT 'a' || n, 'clock', 'a', 'Tick', '{"n": 1}', '2026-01-01T00:00:00Z'::timestamptz + n * interval '1 day' FROM generate_series(1, 4) n`)
	f.stop(f.start())
	// It is asked for while a newer row is owed, which nothing may overtake.
	f.publish("a5", "a6")
	f.postern("backfill", "--no-wait", "--since=2026-01-03T00:00:00Z", "--until=2026-01-05T00:00:00Z")
	f.start()
	f.postern("backfill", "--type=Tock")
	f.publish("a7")
	f.expect("a1", "a2", "a3", "a4", "a5", "a6", "a2", "a3", "a7")
}

func TestErase(t *testing.T) {
	f := newFixture(t)
	f.stop(f.start())
	f.publish("a1", "b1")
	f.insert(f.pool, "a2", bad)
	f.publish("a3")
	if result := rig.Run(t, f.command("erase", "--key=a", "--timeout=200ms")); result.Code != 1 || !strings.Contains(result.Stderr, "nothing was erased") {
		t.Errorf("with rows undelivered: %+v", result)
	}
	f.outboxHas("a1 b1 a2 a3")

	f.start()
	if report := f.postern("erase", "--key=a", "--topic", f.topic, "--tombstone"); !strings.Contains(report, "3 delivered and 2 parked") {
		t.Errorf("erase said %s", report)
	}
	rig.Eventually(t, "the tombstone arrives", func() bool { return len(f.read()) == 3 })
	if last := f.read()[2]; last.Value != nil || string(last.Key) != "a" || header(last, "ce_type") != "postern.tombstone" {
		t.Errorf("got %+v", last)
	}
	f.expectParked()
	if left := query[int](f, `SELECT (SELECT count(*) FROM postern.outbox WHERE aggregateid = 'a' AND type = 'Tick')
		+ (SELECT count(*) FROM postern.parked WHERE payload IS NOT NULL OR origin IS NOT NULL)`); left != 0 {
		t.Errorf("%d payloads are left", left)
	}
}
