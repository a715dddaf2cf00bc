package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/rig"
)

// target is what a fault takes hold of. Faults on one target come in turn, and those on different ones overlap.
type target int

const (
	onRelays target = iota
	onConsumers
	onServers
	onData
	targets
)

// fault strikes and then undoes what it did. It gets the relay that led when it began.
type fault struct {
	name   string
	target target
	strike func(w *world, leader *program)
	// How often it strikes while the relay streams, and while that catches up through SQL.
	short, long times
}

type times struct{ streaming, catchingUp int }

var faults = []fault{
	{"kill the relay", onRelays, killRelay, times{1, 1}, times{14, 6}},
	{"freeze the relay", onRelays, func(w *world, p *program) { w.freeze(p.process(), outage) }, times{1, 1}, times{10, 4}},
	{"restart the relay", onRelays, func(w *world, p *program) { w.stop(p); w.start(p) }, times{1, 0}, times{4, 2}},
	{"cut the relay off", onRelays, func(w *world, p *program) { w.cut(w.someLinks(p)) }, times{1, 0}, times{10, 2}},
	{"delay the relay", onRelays, func(w *world, p *program) { w.delay(w.someLinks(p)) }, times{1, 0}, times{6, 0}},
	{"black-hole the relay", onRelays, func(w *world, p *program) { w.blackHole(w.someLinks(p)) }, times{1, 0}, times{10, 2}},
	{"drop the slot", onRelays, dropSlot, times{1, 0}, times{4, 2}},

	{"kill a consumer", onConsumers, killConsumer, times{1, 1}, times{12, 2}},
	{"freeze a consumer", onConsumers, func(w *world, _ *program) { w.freeze(w.someConsumer().process(), outage) }, times{1, 0}, times{10, 2}},
	{"rebalance", onConsumers, rebalance, times{1, 0}, times{8, 0}},
	{"cut a consumer off", onConsumers, func(w *world, _ *program) { w.cut(w.someLinks(w.someConsumer())) }, times{1, 0}, times{10, 0}},
	{"delay a consumer", onConsumers, func(w *world, _ *program) { w.delay(w.someLinks(w.someConsumer())) }, times{1, 0}, times{5, 0}},
	{"black-hole a consumer", onConsumers, func(w *world, _ *program) { w.blackHole(w.someLinks(w.someConsumer())) }, times{1, 0}, times{8, 0}},
	{"take the registry down", onConsumers, registryDown, times{1, 0}, times{5, 0}},

	{"kill a broker", onServers, killBroker, times{1, 0}, times{3, 1}},
	{"freeze a broker", onServers, func(w *world, _ *program) { w.freeze(w.someBroker().Process, 2*outage) }, times{1, 1}, times{5, 2}},
	{"restart Postgres", onServers, func(w *world, _ *program) { w.restartPostgres(false) }, times{1, 0}, times{3, 1}},
	{"crash Postgres", onServers, func(w *world, _ *program) { w.restartPostgres(true) }, times{1, 0}, times{3, 1}},
	{"promote a standby", onServers, promote, times{1, 0}, times{2, 0}},
	{"lose the answers to commits", onServers, loseCommits, times{1, 0}, times{6, 0}},
	// The commands need Postgres. What they ask for is then carried out under other faults.
	{"repair", onServers, func(w *world, _ *program) { w.repair() }, times{1, 0}, times{8, 0}},

	{"write a leaky row", onData, poison(Leaky), times{1, 0}, times{6, 0}},
	{"write an oversized row", onData, poison(Oversized), times{1, 0}, times{4, 0}},
	{"write a row with no contract", onData, poison(Junk), times{1, 0}, times{4, 0}},
	{"write an event that fails its handler", onData, poison(Cursed), times{1, 0}, times{9, 0}},
	{"forge records", onData, forge, times{1, 0}, times{4, 0}},
}

// outage is the longest that a fault lasts. About half outlast a relay's lease and a consumer's session.
const outage = 3 * time.Second

func (w *world) someConsumer() *program  { return w.consumers[w.rand.IntN(len(w.consumers))] }
func (w *world) someBroker() *rig.Broker { return w.kafka.Brokers[w.rand.IntN(len(w.kafka.Brokers))] }

func killRelay(w *world, leader *program) {
	leader.kill()
	w.linger(outage / 6)
	w.start(leader)
}

func killConsumer(w *world, _ *program) {
	p := w.someConsumer()
	p.kill()
	w.linger(outage / 6)
	w.start(p)
}

func rebalance(w *world, _ *program) {
	p := w.someConsumer()
	w.stop(p)
	w.linger(outage / 3)
	w.start(p)
}

// registryDown restarts a consumer meanwhile, which then has no schema in its cache.
func registryDown(w *world, _ *program) {
	w.registry.kill()
	rebalance(w, nil)
	w.linger(outage)
	w.startRegistry()
}

func killBroker(w *world, _ *program) { rig.Check(w.t, w.someBroker().Restart(w.t.Context())) }

// someLinks returns the proxies between a program and Postgres, or Kafka, or both.
func (w *world) someLinks(p *program) []*rig.Proxy {
	listener := relayListener
	if p.role == "consumer" {
		listener = consumerListener
	}
	links := []*rig.Proxy{p.toPostgres}
	for _, b := range w.kafka.Brokers {
		links = append(links, b.Proxy(listener))
	}
	return [][]*rig.Proxy{links[:1], links[1:], links}[w.rand.IntN(3)]
}

func each(links []*rig.Proxy, do func(*rig.Proxy)) {
	for _, link := range links {
		do(link)
	}
}

// cut slows the links first, so that requests and answers are on their way when they break.
func (w *world) cut(links []*rig.Proxy) {
	each(links, func(p *rig.Proxy) { p.Delay(20 * time.Millisecond) })
	w.linger(outage / 10)
	each(links, (*rig.Proxy).Refuse)
	w.linger(outage / 6)
	each(links, (*rig.Proxy).Heal)
}

func (w *world) delay(links []*rig.Proxy) {
	by := time.Duration(10+w.rand.IntN(400)) * time.Millisecond
	each(links, func(p *rig.Proxy) { p.Delay(by) })
	w.linger(outage)
	each(links, (*rig.Proxy).Heal)
}

// blackHole ends with what was held up either arriving late or being lost.
func (w *world) blackHole(links []*rig.Proxy) {
	each(links, (*rig.Proxy).BlackHole)
	w.linger(outage)
	if w.rand.IntN(2) == 0 {
		each(links, (*rig.Proxy).Cut)
	}
	each(links, (*rig.Proxy).Heal)
}

// loseCommits leaves writers not knowing whether they committed.
func loseCommits(w *world, _ *program) {
	for range 3 {
		w.cut([]*rig.Proxy{w.front})
	}
}

func dropSlot(w *world, _ *program) {
	w.exec(w.source, `SELECT pg_terminate_backend(active_pid, 1000), pg_drop_replication_slot(slot_name)
		FROM pg_replication_slots WHERE slot_name = $1`, slotName)
}

func (w *world) restartPostgres(crash bool) {
	mode := rig.Fast
	if crash {
		mode = rig.Immediate
	}
	rig.Check(w.t, w.postgres.Stop(mode))
	rig.Check(w.t, w.postgres.Start(w.t.Context()))
}

// promote switches over to a standby that has all of the primary's WAL, but not its slot. One that lags
// loses commits, which no relay can make good.
func promote(w *world, _ *program) {
	ctx := w.t.Context()
	standby := w.postgres.Standby(w.root)
	w.await("the standby streams", func() bool {
		return value[bool](w, w.source, "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE application_name = 'walreceiver' AND state = 'streaming')")
	})
	rig.Check(w.t, w.postgres.Stop(rig.Fast)) // which sends the rest of the WAL
	rig.Check(w.t, standby.Promote(ctx))
	each(w.toPostgres, func(p *rig.Proxy) { p.Retarget(standby.Addr()) })
	w.postgres = standby
}

func poison(kind Poison) func(*world, *program) {
	return func(w *world, _ *program) {
		key := w.randomKey()
		w.write(bump{key: key}, bump{key: key, poison: kind}, bump{key: key}, bump{key: w.randomKey()})
	}
}

// forge copies a real record under new ids, with its signature and without.
func forge(w *world, _ *program) {
	w.tail.mu.Lock()
	real := w.tail.sample
	w.tail.mu.Unlock()
	for _, headers := range [][]kgo.RecordHeader{real.Headers, real.Headers[:len(real.Headers)-1]} {
		w.mu.Lock()
		id := fmt.Sprint("forged-", len(w.history.Forged))
		w.history.Forged = append(w.history.Forged, id)
		w.mu.Unlock()
		headers = slices.Clone(headers)
		for i, header := range headers {
			if header.Key == envelope.ID || header.Key == envelope.EventID {
				headers[i].Value = []byte(id)
			}
		}
		w.produce(real.Key, real.Value, headers)
	}
}

// produce writes to the topic past the relay.
func (w *world) produce(key, value []byte, headers []kgo.RecordHeader) {
	client := rig.Client(w.t, w.brokers)
	w.outlast("Kafka takes a record", func(ctx context.Context) error {
		return client.ProduceSync(ctx, &kgo.Record{Topic: topicOf(w.name), Key: key, Value: value, Headers: headers}).FirstErr()
	})
}
