package chaos

import (
	"slices"
	"syscall"
	"testing"
	"time"
)

// TestTakeover logs how long it takes from the leader's end until an event written after that is read from Kafka.
func TestTakeover(t *testing.T) {
	requireLong(t)
	w := newWorld(t, setup{relays: 2})
	w.start(w.relays...)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		var took []time.Duration
		for range 5 {
			w.write(w.randomBumps(1)...)
			w.await("the event is in Kafka", w.allSent)
			w.await("a relay stands by", func() bool { return w.relayThatIs(standingBy) != nil })
			leader := w.leader()
			w.linger(outage / 6)

			began, process := time.Now(), leader.release()
			process.Signal(signal)
			w.write(w.randomBumps(1)...)
			w.await("the standby has sent the event", w.allSent)
			took = append(took, time.Since(began).Round(time.Millisecond))
			process.Kill()
			w.start(leader)
		}
		slices.Sort(took)
		t.Logf("takeover after the leader was %s: %v", signal, took)
	}
	requireBroken(t, w.finish())
}

func (w *world) allSent() bool { return w.tail.distinct() == w.traffic.committed.Load() }
