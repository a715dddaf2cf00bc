package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/rig"
)

// direct is a site whose consumer hears from the relay's topic, or from a webhook, with nothing between.
type direct struct {
	*site
	overHTTP       bool
	relay, webhook *rig.Process
	stopConsumer   func()
	url            string
	dropAnswer     atomic.Bool
	generation     int // of the keys in use
	admin          *kadm.Client
}

// TestOnce sends events again, in each way that happens in service, and expects one effect.
func TestOnce(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"kafka", "http"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := startDirect(t, transport == "http")
			t.Run("key trusted after its events", s.testLateKey)
			t.Run("crash between commit and answer", s.testCrash)
			t.Run("key rotation", func(t *testing.T) { s.testResend(t, s.rotate) })
			t.Run("compatible contract change", func(t *testing.T) {
				s.testResend(t, func() { s.writeContract(`, {"name": "planta", "type": "int", "default": 0}`) })
			})
		})
	}
}

func startDirect(t *testing.T, overHTTP bool) *direct {
	s := &direct{site: newSite(t), overHTTP: overHTTP, admin: kadm.NewClient(rig.Client(t, rig.Brokers(t)))}
	for _, name := range []string{"former", "relay0", "webhook0"} {
		s.newKey(name, s.source)
	}
	s.trust("trust.yaml", "former", "AulaReservada")
	s.trust("webhook.yaml", "relay0", "AulaReservada")
	s.newConsumer()
	if overHTTP {
		s.serve()
	} else {
		s.stopConsumer = s.consume(s.topic)
	}
	s.startSenders()
	return s
}

func (s *direct) serve() {
	server := httptest.NewUnstartedServer(nil)
	s.url = "http://" + server.Listener.Addr().String() + "/events"
	callbacks := s.consumer.Callbacks(consumer.CallbackConfig{PublicURL: s.url})
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if s.dropAnswer.Swap(false) {
			callbacks.ServeHTTP(httptest.NewRecorder(), req)
			panic(http.ErrAbortHandler)
		}
		callbacks.ServeHTTP(w, req)
	})
	server.Start()
	s.t.Cleanup(server.Close)
}

// startSenders gives the webhook a new name each time, so that its own inbox filters nothing out.
func (s *direct) startSenders() {
	s.relay = s.startRelay(fmt.Sprint("relay", s.generation))
	if s.overHTTP {
		s.webhook = s.startWebhook(fmt.Sprint("webhook", s.generation), fmt.Sprintf("access%d=%s", s.published, s.url))
	}
}

func (s *direct) publishHonest(t *testing.T) (id string) {
	t.Helper()
	s.expect(t, map[string]int64{wasApplied: 1}, func() { id = s.publish(0) })
	s.awaitOnce(t, id)
	return id
}

func (s *direct) testLateKey(t *testing.T) {
	first, second := s.publish(0), s.publish(0)
	rig.Eventually(t, "the key is refused twice", func() bool { return s.outcomes()["unknown-key"] >= 2 })
	if got := s.effects(first) + s.effects(second); got != "" {
		t.Fatalf("an untrusted key booked %q", got)
	}
	s.trust("trust.yaml", "relay0", "AulaReservada")
	s.trust("trust.yaml", "webhook0", "AulaReservada")
	rig.Eventually(t, "both are applied", func() bool { return s.outcomes()[wasApplied] == 2 })
	s.awaitOnce(t, first)
	s.awaitOnce(t, second)
	s.publishHonest(t)
}

// testCrash loses what follows the commit: the HTTP answer, or the group's offset in Kafka.
func (s *direct) testCrash(t *testing.T) {
	var id string
	if s.overHTTP {
		s.dropAnswer.Store(true)
		s.expect(t, map[string]int64{wasApplied: 1, wasDuplicate: 1}, func() { id = s.publish(0) })
	} else {
		before, err := s.admin.ListEndOffsets(t.Context(), s.topic)
		rig.Check(t, err)
		id = s.publishHonest(t)
		s.stopConsumer()
		rig.Check(t, s.admin.CommitAllOffsets(t.Context(), s.source, before.Offsets()))
		s.newConsumer()
		s.stopConsumer = s.consume(s.topic)
	}
	s.publishHonest(t)
	s.awaitOnce(t, id)
}

func (s *direct) rotate() {
	for role, files := range map[string][]string{"relay": {"trust.yaml", "webhook.yaml"}, "webhook": {"trust.yaml"}} {
		next := fmt.Sprint(role, s.generation+1)
		set := s.postern("keys", "rotate", "--key", fmt.Sprint(role, s.generation), "--out", next)
		rig.Check(s.t, os.WriteFile(filepath.Join(s.dir, next+".jwk"), []byte(set), 0o600))
		for _, file := range files {
			s.trust(file, next, "AulaReservada")
		}
	}
	s.generation++
}

// testResend has the same row sent again after a change that alters its record's bytes.
func (s *direct) testResend(t *testing.T, change func()) {
	id := s.publishHonest(t)
	for _, sender := range []*rig.Process{s.relay, s.webhook} {
		if sender != nil && sender.Terminate(t) != 0 {
			t.Fatalf("it did not drain:\n%s", sender.LogTail())
		}
	}
	ends, err := s.admin.ListEndOffsets(t.Context(), s.topic)
	rig.Check(t, err)
	_, err = s.admin.DeleteRecords(t.Context(), ends.Offsets()) // the next webhook sees only the second copy
	rig.Check(t, err)
	change()

	before := s.outcomes()
	s.exec(s.outbox, "DELETE FROM postern.outbox WHERE id = $1", id)
	s.insert(id, 0)
	s.startSenders()
	s.awaitOnce(t, s.publish(0))
	rig.Eventually(t, "the copy counts as a duplicate", func() bool {
		now := s.outcomes()
		return now[wasDuplicate] > before[wasDuplicate] && now[wasApplied] > before[wasApplied]
	})
	s.awaitOnce(t, id)
	if n := s.outcomes()["conflict"]; n != 0 {
		t.Errorf("%d conflicts", n)
	}
}

// A backlog's records were signed a day ago. A webhook signs them afresh, and their event time stays old.
func TestADayOldBacklogApplies(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	for transport := range interceptors {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := intercept(t, transport)
			id := s.publish(day)
			p := s.next()
			if transport == "kafka" {
				p.sign(s.trusted, time.Now().Add(-day))
			}
			s.send(t, p, wasApplied, http.StatusCreated)
			s.send(t, p, wasDuplicate, http.StatusCreated)
			s.awaitOnce(t, id)
			s.sendHonest(t)
		})
	}
}

func TestOtherVerifiersReadTheRelaysRecords(t *testing.T) {
	t.Parallel()
	const events = 300 // more than one tree
	s := newSite(t)
	s.newKey("relay", s.source)
	s.trust("trust.yaml", "relay", "AulaReservada")
	s.exec(s.outbox, `INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload, headers)
		SELECT 'e' || n, 'reserva', 'sala-ñ', 'AulaReservada', json_build_object('eventId', 'e' || n, 'reservaId', 'sala-ñ',
			'aulaId', repeat('a-12', n * 2), 'inicio', now(), 'fin', now()), '{"año": "", "tenant": "t1"}'
		FROM generate_series(1, $1) n`, events)
	s.startRelay("relay")
	if got := s.postern("tail", s.topic, "--trust", "trust.yaml", "--follow", "--limit", fmt.Sprint(events)); strings.Count(got, `"verdict":"verified"`) != events {
		t.Fatalf("postern tail printed %.2000s", got)
	}

	client := rig.Client(t, rig.Brokers(t), kgo.ConsumeTopics(s.topic))
	r := s.nextRecord(client)
	rig.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: s.topic, Key: r.Key, Value: otherRoom(r.Value), Headers: r.Headers}).FirstErr())
	got := rig.Run(t, rig.Command{Path: rig.Python(t), Dir: s.dir, Args: []string{rig.Path(t, "docs/examples/verify.py"), rig.Brokers(t)[0], s.topic, "relay.jwk"}})
	if got.Code != 1 || strings.Count(got.Stdout, " verified\n") != events || !strings.HasSuffix(got.Stdout, fmt.Sprint(events, " bad-signature\n")) {
		t.Errorf("verify.py gave %+v", got)
	}
}
