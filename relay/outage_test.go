package relay_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

// refuseProduce answers produce requests with whatever error judge gives for a batch's bytes.
func refuseProduce(cluster *kfake.Cluster, judge func(batch []byte) *kerr.Error) {
	cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		request := r.(*kmsg.ProduceRequest)
		topic := request.Topics[0]
		refusal := judge(topic.Partitions[0].Records)
		if refusal == nil {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: refusal.Code}},
		}}
		return response, nil, true
	})
}

// failProduce refuses every produce request with the error that the result holds.
func failProduce(cluster *kfake.Cluster, first *kerr.Error) *atomic.Pointer[kerr.Error] {
	var refusal atomic.Pointer[kerr.Error]
	refusal.Store(first)
	refuseProduce(cluster, func([]byte) *kerr.Error { return refusal.Load() })
	return &refusal
}

// fillQueue writes more than a relay holds in memory, so that one which cannot send stops reading too.
func (f *fixture) fillQueue() []string {
	return query[[]string](f, `WITH rows AS (`+insertInto+`SELECT 'large' || n, 'clock', 'b', 'Tick',
		json_build_object('n', n, 'note', repeat('x', 500000)) FROM generate_series(1, 70) n RETURNING id) SELECT array_agg(id) FROM rows`)
}

func TestNothingIsConfirmedBeforeKafkaHasIt(t *testing.T) {
	f, server := privateFixture(t, rig.PostgresConfig{})
	refusal := failProduce(f.fakeKafka(), kerr.NotEnoughReplicas)
	address := rig.FreeAddr(t)
	relay := f.start("--listen", address)
	f.eventuallyServes(address, "/readyz", http.StatusOK, "ok")
	f.publish("a1")
	after := f.now()
	large := f.fillQueue()
	f.eventuallyServes(address, "/readyz", http.StatusServiceUnavailable, "waiting for Kafka")
	f.eventuallyServes(address, "/healthz", http.StatusOK, "ok")
	f.eventuallyServes(address, "/metrics", http.StatusOK, `postern_relay_waiting{for="kafka",slot="`+f.slot+`"} 1`)
	f.until("the relay still sends statuses", "SELECT reply_time > $1 FROM pg_stat_replication", time.Now())
	f.until("the relay records its progress again", "SELECT progress_at > $1 FROM postern.relays", time.Now())
	if confirmed := f.slotState().Confirmed; confirmed >= after {
		t.Fatalf("the slot is confirmed to %s, past an event that Kafka refused", confirmed)
	}
	if n := strings.Count(relay.Log(), "waiting for Kafka"); n != 1 {
		t.Errorf("the outage was logged %d times", n)
	}

	// A WAL sender holds a shutdown up for as long as its reader has not confirmed everything.
	rig.Check(t, server.Stop(rig.Fast))
	rig.Check(t, server.Start(t.Context()))
	relay.Kill()
	refusal.Store(nil)
	f.start()
	f.expect(append([]string{"a1"}, large...)...)
}

func TestSlotMovesWhileOnlyOtherTablesAreWritten(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	f.start()
	f.exec("CREATE TABLE other (n int)")
	const written = 16 << 20
	f.exec("INSERT INTO other SELECT generate_series(1, $1::int / 64)", written)
	f.confirmed(f.now())
	rig.Eventually(t, "the WAL is released", func() bool {
		f.exec("CHECKPOINT") // Postgres moves restart_lsn only at points like this
		return f.slotState().RetainedBytes() < written/8
	})
}

func TestPostgresOutagesAreWaitedOut(t *testing.T) {
	f, server := privateFixture(t, rig.PostgresConfig{})
	proxy := rig.NewProxy(t, server.Addr())
	relay := f.start("--database", rig.Via(f.url, proxy.Addr()))
	f.publish("a1")
	f.expect("a1")

	rig.Check(t, server.Stop(rig.Immediate))
	relay.WaitFor(t, "waiting for Postgres")
	rig.Check(t, server.Start(t.Context()))
	f.pool.Reset()
	f.publish("a2")
	f.expectFirsts("a1", "a2")

	// The connections stay open, and say nothing.
	proxy.BlackHole()
	f.publish("a3")
	relay.WaitFor(t, "context deadline exceeded")
	proxy.Heal()
	f.expectFirsts("a1", "a2", "a3")
	if strings.Contains(relay.Log(), "gap") {
		t.Error("an outage was taken for a gap")
	}
}

func TestHealthIsServedWhilePostgresIsDownAtTheStart(t *testing.T) {
	f := newFixture(t)
	connector := filepath.Join(t.TempDir(), "connector.properties")
	rig.Check(t, os.WriteFile(connector, []byte(`connector.class=io.debezium.connector.postgresql.PostgresConnector
topic.prefix=shop
plugin.name=pgoutput
table.include.list=public.outbox
transforms=outbox
transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter`), 0o600))
	for _, mode := range [][]string{nil, {"--contracts=", "--debezium-config", connector}} {
		address := rig.FreeAddr(t)
		relay := f.launch(append(mode, "--listen", address, "--database", rig.Via(f.url, rig.FreeAddr(t)))...)
		relay.WaitFor(t, "waiting for Postgres")
		f.eventuallyServes(address, "/healthz", http.StatusOK, "ok")
		f.eventuallyServes(address, "/readyz", http.StatusServiceUnavailable, "")
		f.stop(relay)
	}
}

func TestForbiddenTopicPausesAndParksNothing(t *testing.T) {
	f := newFixture(t)
	refusal := failProduce(f.fakeKafka(), kerr.TopicAuthorizationFailed)
	relay := f.start()
	f.publish("a1", "a2")
	relay.WaitFor(t, "TOPIC_AUTHORIZATION_FAILED")
	refusal.Store(nil)
	f.expect("a1", "a2")
	f.expectParked()
}

func TestLostAcknowledgementRepeatsNothing(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, rig.Database(t))
	kafka := rig.NewKafka(t, rig.KafkaConfig{Listeners: []rig.Listener{{Name: "FLAKY", Protocol: "PLAINTEXT", Proxied: true}}})
	f.brokers = kafka.Addrs()
	f.start("--brokers", kafka.ListenerAddrs("FLAKY")[0])
	f.publish("a1")
	f.expect("a1")
	proxy := kafka.Brokers[0].Proxy("FLAKY")
	proxy.Delay(time.Second)
	f.publish("a2")
	f.arrived("a2") // appended, with the answer still on its way
	proxy.Cut()
	proxy.Heal()
	f.publish("a3")
	f.expect("a1", "a2", "a3")
}

func TestBrokerThatLostRecordsGetsThemAgain(t *testing.T) {
	f := newFixture(t)
	refusal := failProduce(f.fakeKafka(), nil)
	relay := f.start()
	f.publish("a1")
	f.expect("a1")
	refusal.Store(kerr.OutOfOrderSequenceNumber)
	f.publish("a2")
	relay.WaitFor(t, "Kafka has lost records")
	refusal.Store(nil)
	rig.Eventually(t, "a1 is sent again", func() bool {
		return strings.Count(strings.Join(f.arrived("a2"), " "), "a1") > 1
	})
}

func TestRegistryOutageIsWaitedOut(t *testing.T) {
	f := newFixture(t)
	var down atomic.Bool
	down.Store(true)
	registry := registrytest.Handler(t, rig.Database(t))
	f.registry = registrytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "later", http.StatusServiceUnavailable)
		} else {
			registry.ServeHTTP(w, r)
		}
	}))
	f.publish("a1")
	f.launch().WaitFor(t, "waiting for the registry")
	down.Store(false)
	f.expect("a1")
	down.Store(true) // a running relay does not need it
	f.publish("a2")
	f.expect("a1", "a2")
}

func TestIncompatibleContractIsNeverUsed(t *testing.T) {
	f := newFixture(t)
	relay := f.start()
	f.contract("Tick", `, {"name": "required", "type": "long"}`)
	relay.WaitFor(t, "keeping the contracts in use")
	f.publish("a1")
	f.expect("a1")
	f.stop(relay)

	f.insert(f.pool, "a2", `{"n": 1, "required": 1}`)
	f.refused(f.launch(), "Tick.avsc", "required")
	f.contract("Tick", `, {"name": "required", "type": "long", "default": 0}`)
	f.start()
	f.expect("a1", "a2")
}

func TestStandbyTakesOver(t *testing.T) {
	f := newFixture(t)
	first := f.start()
	address := rig.FreeAddr(t)
	second := f.launch("--listen", address)
	second.WaitFor(t, "standing by")
	f.eventuallyServes(address, "/readyz", http.StatusOK, "ok")
	f.publish("a1")
	f.expectFirsts("a1")

	first.Kill()
	f.publish("a2")
	f.expectFirsts("a1", "a2")

	// A frozen leader keeps its connections. When it wakes, it must stand by.
	third := f.launch()
	third.WaitFor(t, "standing by")
	stoodBy := strings.Count(second.Log(), "standing by")
	second.Signal(syscall.SIGSTOP)
	f.publish("a3", "a4")
	f.expectFirsts("a1", "a2", "a3", "a4")
	second.Signal(syscall.SIGCONT)
	rig.Eventually(t, "the old leader stands by", func() bool { return strings.Count(second.Log(), "standing by") > stoodBy })
	f.publish("a5")
	f.expectFirsts("a1", "a2", "a3", "a4", "a5")
}
