package chaos

import (
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestKilledWithABacklog(t *testing.T) {
	t.Parallel()
	requireBroken(t, killedWithABacklog(newWorld(t, setup{})))
}

func TestKilledWithABacklogAndNoInbox(t *testing.T) {
	t.Parallel()
	requireBroken(t, killedWithABacklog(newWorld(t, inboxOff.build(t))), Once)
}

// killedWithABacklog kills the relay and the consumer ten times each, in the middle of their work on 100,000 events.
// A kill counts only if work was left after it. Should a program outrun the test, more events are written.
func killedWithABacklog(w *world) *History {
	const events, kills = 100_000, 10
	relay, consumer := w.relays[0], w.consumers[0]
	w.start(relay)
	w.leader() // so that the events come from the slot, and not from the table
	w.stop(relay)
	w.fill(events)

	var relayKills, consumerKills int
	done := func() int64 { return value[int64](w, w.sink, "SELECT count(DISTINCT id) FROM effects") }
	for round := 0; relayKills < kills || consumerKills < kills; round++ {
		if round == 5*kills {
			w.t.Fatalf("after %d rounds, only %d kills of the relay and %d of the consumer met a backlog", round, relayKills, consumerKills)
		}
		sent := w.tail.distinct()
		w.fill(sent + events/kills)
		w.start(relay)
		goal := sent + w.rand.Int64N(events/kills/2)
		w.await("the relay sends new events", func() bool { return w.tail.distinct() > goal })
		relay.kill()
		w.readToEnd()
		sent = w.tail.distinct()
		if sent < w.traffic.committed.Load() {
			relayKills++
		}

		goal = w.applied() + w.rand.Int64N(1+(sent-done())/3)
		w.start(consumer)
		w.await("the consumer applies events", func() bool { return w.applied() > goal })
		consumer.kill()
		left := sent - done()
		if left > 0 {
			consumerKills++
		}
		w.journal.notef("killed both: %d events committed, %d sent, %d of those not applied", w.traffic.committed.Load(), sent, left)
	}
	h := w.finish()
	copies := len(h.Records) - int(w.tail.distinct())
	w.t.Logf("%d events, %d copies; with a backlog, the relay was killed %d times and the consumer %d",
		w.traffic.committed.Load(), copies, relayKills, consumerKills)
	if copies == 0 {
		w.t.Error("no kill made the relay send anything twice, so the inbox was not tested")
	}
	return h
}

// requireLong skips a test in the short run.
func requireLong(t *testing.T) {
	t.Helper()
	if !rig.Long() {
		t.Skip("only in the long run: make chaos")
	}
}
