package chaos

import "testing"

// A storm found this: a relay that reads a stretch again must not park a row that it has delivered
// behind poison that came later.
func TestReplayOverPoison(t *testing.T) {
	t.Parallel()
	for name, slotGone := range map[string]bool{"from the slot": false, "from the table": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{})
			w.start(w.relays...)
			relay := w.leader()
			bumps := append([]bump{{key: "a"}}, w.randomBumps(moreThanABatch)...)
			bumps = append(bumps, bump{key: "a"}, bump{key: "a", poison: Leaky}, bump{key: "a"})
			bumps = append(bumps, w.randomBumps(moreThanABatch)...)
			w.write(append(bumps, bump{key: "last", late: true})...) // which keeps the position before the transaction
			w.await("the poison is parked", func() bool { return len(w.parked()) > 0 })
			relay.kill()
			if slotGone {
				dropSlot(w, relay)
			}
			requireBroken(t, w.finish())
		})
	}
}
