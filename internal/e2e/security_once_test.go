package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
)

// direct is a site whose consumer hears from the relay's topic, or from a webhook, with nothing between.
type direct struct {
	*site
	relay, webhook *rig.Process
	stopReceiver   func()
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
			t.Run("compatible contract change", func(t *testing.T) { s.testResend(t, s.addField) })
		})
	}
}

func startDirect(t *testing.T, overHTTP bool) *direct {
	s := &direct{site: newSite(t), admin: kadm.NewClient(rig.Client(t, rig.Brokers(t)))}
	for _, name := range []string{"former", "relay", "webhook"} {
		s.newKey(name, s.source)
	}
	s.trust("trust.yaml", "former", "AulaReservada")
	s.trust("webhook.yaml", "relay", "AulaReservada")
	s.relay = s.startRelay("relay")
	if overHTTP {
		s.receiver.Listen = rig.FreeAddr(t)
		s.webhook = s.startWebhook("webhook", "access="+s.receiver.url())
	}
	s.newConsumer()
	s.stopReceiver = s.receive()
	return s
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
	s.trust("trust.yaml", "webhook", "AulaReservada")
	s.trust("trust.yaml", "relay", "AulaReservada")
	rig.Eventually(t, "both are applied, and nothing is left to read again", func() bool {
		var left bool
		rig.Check(t, s.inbox.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM postern.inbox_offset WHERE unverified_from IS NOT NULL)").Scan(&left))
		return s.outcomes()[wasApplied] == 2 && !left
	})
	s.awaitOnce(t, first)
	s.awaitOnce(t, second)
	s.publishHonest(t)
}

// rotate replaces the senders' keys, and returns what `postern tail` shows of the relay's new one.
func (s *direct) rotate(t *testing.T) (mark string) {
	for _, name := range []string{"webhook", "relay"} {
		set := s.postern("keys", "rotate", "--key", name, "--out", "next", "--trust", "trust.yaml")
		rig.Check(t, os.WriteFile(filepath.Join(s.dir, name+".jwk"), []byte(set), 0o600))
		rig.Check(t, os.Rename(filepath.Join(s.dir, "next"), filepath.Join(s.dir, name)))
	}
	s.trust("webhook.yaml", "relay", "AulaReservada")
	s.relay.WaitFor(t, "signing with a new key")
	key, err := keys.Load(filepath.Join(s.dir, "relay"))
	rig.Check(t, err)
	return fmt.Sprintf(`"key_id":%q`, key.ID)
}

// addField makes the contract grow, and returns what `postern tail` shows of that.
func (s *direct) addField(t *testing.T) (mark string) {
	s.writeContract(`, {"name": "planta", "type": "int", "default": 0}`)
	s.relay.WaitFor(t, "using the changed contracts")
	return `"planta":0`
}

// testResend has `postern backfill` send an applied event again, after a change that alters its record.
func (s *direct) testResend(t *testing.T, change func(*testing.T) (mark string)) {
	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	before := now()
	id := s.publishHonest(t)
	rig.Eventually(t, "the event is acknowledged", s.acknowledged)
	mark := change(t)
	changed := now()

	// A consumer that starts afresh has the changed trust file for certain, and only the inbox for a memory.
	s.stopReceiver()
	s.newConsumer()
	s.stopReceiver = s.receive()
	if s.webhook != nil { // its own inbox would stop the copy, so a new endpoint takes over from here
		if s.webhook.Terminate(t) != 0 {
			t.Fatalf("the webhook did not drain:\n%s", s.webhook.LogTail())
		}
		s.postern("consumer", "reset", "webhook."+s.source+"."+id, "--database", s.outboxURL, "--topic", s.topic, "--to", changed)
		s.webhook = s.startWebhook("webhook", id+"="+s.receiver.url())
	}

	s.expect(t, map[string]int64{wasDuplicate: 1}, func() { s.postern("backfill", "--database", s.outboxURL, "--since", before) })
	copies := slices.Collect(strings.Lines(s.postern("tail", s.topic, "--since", before)))
	if len(copies) != 2 || strings.Contains(copies[0], mark) || !strings.Contains(copies[1], mark) {
		t.Errorf("want two records of which only the second has %s, got %s", mark, copies)
	}
	s.publishHonest(t)
	s.awaitOnce(t, id)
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
