package chaos

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/rig"
)

// TestStorm runs writers, two relays and two consumers under every kind of fault.
func TestStorm(t *testing.T) {
	events, brokers := int64(1_000_000), 3
	if !rig.Long() {
		events, brokers = 20_000, 1
		t.Parallel()
	}
	t.Logf("seed %d", *seed)
	w := newWorld(t, setup{relays: 2, consumers: 2, kafka: rig.NewKafka(t, rig.KafkaConfig{
		Brokers: brokers,
		Listeners: []rig.Listener{
			{Name: relayListener, Protocol: "PLAINTEXT", Proxied: true}, {Name: consumerListener, Protocol: "PLAINTEXT", Proxied: true},
		},
		// So that a frozen broker loses its partitions, and a killed one may soon come back.
		Properties: []string{"broker.session.timeout.ms=3000", "broker.heartbeat.interval.ms=500"},
	})})
	began := time.Now()
	stopWriters := w.startWriters()
	w.start(w.consumers...)
	w.start(w.relays...)
	w.awaitFlow()

	s := newStorm(w, events)
	s.run(w)
	stopWriters()
	if t.Failed() {
		return
	}
	w.fill(events)
	h := w.finish()

	outcomes := map[Outcome]int{}
	for _, write := range h.Writes {
		outcomes[write.Outcome]++
	}
	kept := value[int](w, w.source, "SELECT count(*) FROM postern.outbox")
	t.Logf("%d faults in %s; events by outcome: %v; %d copies in Kafka; %d read-aheads; %d gaps recovered; %d rows not yet pruned",
		s.struck.Load(), time.Since(began).Round(time.Second), outcomes, len(h.Records)-int(w.tail.distinct()),
		logged(w.relays, readAheadLine), logged(w.relays, "found a gap"), kept)
	requireBroken(t, h)
	if kept >= outcomes[Committed] {
		t.Error("the relay never pruned the outbox")
	}
	if logged(w.relays, "found a gap") == 0 {
		t.Error("the relay never noticed that its slot was gone")
	}
	if rig.Long() && s.struck.Load() < 200 {
		t.Error("the long run needs at least 200 faults")
	}
}

// blow is one strike of a fault.
type blow struct {
	fault
	catchingUp bool
}

// storm deals blows from one goroutine per target, each in a seeded order.
type storm struct {
	lanes  [targets][]blow
	held   [targets]sync.Mutex
	events int64
	blows  int64
	struck atomic.Int64
}

func newStorm(w *world, events int64) *storm {
	s := &storm{events: events}
	for _, f := range faults {
		n := f.short
		if rig.Long() {
			n = f.long
		}
		for range n.streaming {
			s.lanes[f.target] = append(s.lanes[f.target], blow{f, false})
		}
		for range n.catchingUp { // which takes hold of the relays too
			s.lanes[onRelays] = append(s.lanes[onRelays], blow{f, true})
		}
	}
	for _, lane := range s.lanes {
		w.rand.Shuffle(len(lane), func(i, j int) { lane[i], lane[j] = lane[j], lane[i] })
		s.blows += int64(len(lane))
	}
	return s
}

func (s *storm) run(w *world) {
	var running sync.WaitGroup
	for i, name := range [targets]string{"relays", "consumers", "servers", "data"} {
		running.Go(func() {
			w.t.Run(name, func(t *testing.T) {
				w, lane := w.fork(t, uint64(1+i)), s.lanes[i]
				for n, b := range lane {
					// No lane runs far ahead of the others, so the faults mix to the end.
					for due := s.blows * int64(n) / int64(len(lane)) * 9 / 10; s.struck.Load() < due; {
						before := s.struck.Load()
						w.await("another fault is over", func() bool { return s.struck.Load() > before })
					}
					w.traffic.wanted.Store(s.events * (s.struck.Load() + s.blows/10) / s.blows)
					s.deal(w, b)
					s.struck.Add(1)
					w.awaitFlow()
				}
			})
		})
	}
	running.Wait()
}

func (s *storm) deal(w *world, b blow) {
	s.held[b.target].Lock()
	defer s.held[b.target].Unlock()
	var leader *program
	name := b.name
	if b.catchingUp {
		leader, name = w.fallBehind(), fmt.Sprint(name, " while the relay catches up")
	} else {
		leader = w.leader()
	}
	w.journal.notef("%s", name)
	b.strike(w, leader)
	w.journal.notef("%s: over", name)
	if b.catchingUp {
		leader.toPostgres.Heal()
	}
}

// awaitFlow waits until events take effect again, so that the next fault meets a working pipeline.
func (w *world) awaitFlow() {
	sent := w.tail.distinct()
	w.await("events reach Kafka", func() bool { return w.tail.distinct() > sent })
	applied := w.applied()
	w.await("events take effect", func() bool { return w.applied() > applied })
}

// moveRestartPoint lets the slot go of old WAL, which Postgres otherwise allows only every 15 seconds. The
// relay rightly keeps streaming while each call would decode more of that again than it is behind.
func (w *world) moveRestartPoint() {
	for range 2 { // the first still finds transactions open that began before it
		w.await("a checkpoint", func() bool {
			_, err := w.source.Exec(w.t.Context(), "CHECKPOINT")
			return err == nil
		})
		position := w.pad(512 << 10)
		w.await("a relay passes the checkpoint", func() bool { return w.relayPassed(position) })
	}
}

// fallBehind returns a relay whose log says that it is reading ahead through SQL just now. Its link to
// Postgres is slowed, so that this lasts.
func (w *world) fallBehind() (leader *program) {
	var links []*rig.Proxy
	for _, p := range w.relays {
		links = append(links, p.toPostgres)
	}
	// How far behind is far depends on how much WAL the slot holds, and another fault may come between.
	for try := range 8 {
		if try > 0 {
			w.moveRestartPoint()
		}
		each(links, (*rig.Proxy).Refuse)
		var position string
		for range 4 + 2*try {
			w.write(w.randomBumps(250)...)
			position = w.pad(4 << 20)
		}
		w.await("no relay reads", func() bool { return w.relayThatIs(readingAhead) == nil })
		each(links, func(p *rig.Proxy) { p.Heal(); p.Delay(5 * time.Millisecond) })
		w.await("a relay catches up", func() bool {
			leader = w.relayThatIs(readingAhead)
			return leader != nil || w.relayPassed(position)
		})
		each(links, (*rig.Proxy).Heal)
		if leader != nil {
			leader.toPostgres.Delay(30 * time.Millisecond)
			if w.linger(400 * time.Millisecond >> try); leader.activity() == readingAhead {
				return leader
			}
		}
		w.journal.notef("the relay was not caught reading ahead")
	}
	w.t.Fatal("the relay does not read ahead when it is far behind")
	return nil
}
