package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/serve"
	"github.com/postern/postern/schemas/campus"
)

// site is a producer with a real relay, and a consumer whose effect is not idempotent by itself.
// Keys and trust files are made by the postern binary, as an operator would.
type site struct {
	t                  *testing.T
	dir, topic, source string
	registry           string
	outboxURL          string
	outbox, inbox      *pgxpool.Pool
	receiver           receiver
	consumer           *consumer.Consumer
	published          int
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), topic: rig.Topic(t, 2), source: rig.Name(t), registry: registrytest.Start(t), outboxURL: rig.Database(t)}
	inboxURL := rig.Database(t)
	s.outbox, s.inbox = rig.Pool(t, s.outboxURL), rig.Pool(t, inboxURL)
	s.postern("migrate", "--database", s.outboxURL, "--for", "producer")
	s.postern("migrate", "--database", s.outboxURL, "--for", "consumer") // for the webhook
	s.postern("migrate", "--database", inboxURL, "--for", "consumer")
	s.exec(s.inbox, "CREATE TABLE effects (n serial, id text, room text)")
	s.writeContract("")
	s.receiver = receiver{Name: s.source, Database: inboxURL, TrustFile: filepath.Join(s.dir, "trust.yaml"), Topics: []string{s.topic}}
	return s
}

func (s *site) command(args ...string) rig.Command {
	return rig.Command{Path: rig.Postern(s.t), Args: args, Dir: s.dir, Env: []string{
		"POSTERN_BROKERS=" + strings.Join(rig.Brokers(s.t), ","), "POSTERN_REGISTRY=" + s.registry,
	}}
}

func (s *site) postern(args ...string) string { return rig.Output(s.t, s.command(args...)) }

func (s *site) exec(db *pgxpool.Pool, sql string, args ...any) {
	_, err := db.Exec(s.t.Context(), sql, args...)
	rig.Check(s.t, err)
}

// writeContract gives the relay the campus's contract on this site's topic, with any further fields.
func (s *site) writeContract(moreFields string) {
	text, err := os.ReadFile(rig.Path(s.t, "schemas/campus/AulaReservada.avsc"))
	rig.Check(s.t, err)
	contract := strings.Replace(string(text), `"topic": "campus.reservas.v1"`, fmt.Sprintf(`"topic": %q`, s.topic), 1)
	end := strings.LastIndex(contract, "]")
	rig.Check(s.t, os.MkdirAll(filepath.Join(s.dir, "contracts"), 0o700))
	rig.Check(s.t, os.WriteFile(filepath.Join(s.dir, "contracts", "AulaReservada.avsc"), []byte(contract[:end]+moreFields+contract[end:]), 0o600))
}

// newKey makes the key file name, and its public half name.jwk.
func (s *site) newKey(name, source string) *keys.Private {
	public := s.postern("keys", "new", "--source", source, "--out", name)
	rig.Check(s.t, os.WriteFile(filepath.Join(s.dir, name+".jwk"), []byte(public), 0o600))
	key, err := keys.Load(filepath.Join(s.dir, name))
	rig.Check(s.t, err)
	return key
}

func (s *site) trust(file, keyName, types string) {
	s.postern("keys", "trust", keyName+".jwk", "--trust", file, "--types", types)
}

func (s *site) startRelay(keyName string) *rig.Process {
	return rig.Start(s.t, s.command("relay", "--database", s.outboxURL, "--contracts", "contracts", "--source", s.source, "--signing-key", keyName))
}

// startWebhook runs a webhook that trusts what webhook.yaml lists.
func (s *site) startWebhook(keyName, endpoint string) *rig.Process {
	return rig.Start(s.t, s.command("webhook", "--database", s.outboxURL, "--source", s.source, "--signing-key", keyName,
		"--trust", "webhook.yaml", "--topic", s.topic, "--endpoint", endpoint))
}

// receiver describes the site's consumer fully enough for another process to run it.
type receiver struct {
	Name, Database, TrustFile string
	Listen                    string // where it takes callbacks, in place of reading Kafka
	Registry                  string
	Brokers, Topics           []string
}

const insertEffect = "INSERT INTO effects (id, room) VALUES ($1, $2) RETURNING n"

func (r receiver) newConsumer(pool *pgxpool.Pool, log *slog.Logger) (*consumer.Consumer, error) {
	trust, err := consumer.LoadTrust(r.TrustFile)
	if err != nil {
		return nil, err
	}
	c, err := consumer.New(pool, consumer.Config{Name: r.Name, Trust: trust, Logger: log})
	if err != nil {
		return nil, err
	}
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m consumer.Message[campus.AulaReservada]) error {
		var n int
		err := tx.QueryRow(ctx, insertEffect, m.ID, m.Event.AulaID).Scan(&n)
		m.Reply(http.StatusCreated, fmt.Appendf(nil, "effect %d", n))
		return err
	})
	return c, nil
}

func (r receiver) url() string { return "http://" + r.Listen + "/events" }

func (r receiver) run(ctx context.Context, c *consumer.Consumer, log *slog.Logger) error {
	if r.Listen == "" {
		soon := kgo.SessionTimeout(3 * time.Second) // a killed member's partitions move after this
		return c.Run(ctx, consumer.KafkaConfig{Brokers: r.Brokers, Registry: r.Registry, Topics: r.Topics, Options: []kgo.Opt{soon}})
	}
	listener, err := serve.Listen(ctx, r.Listen)
	if err != nil {
		return err
	}
	return serve.Run(ctx, listener, c.Callbacks(consumer.CallbackConfig{PublicURL: r.url()}), log)
}

func (s *site) log() *slog.Logger { return slog.New(slog.NewTextHandler(s.t.Output(), nil)) }

// newConsumer makes the consumer, which trusts what trust.yaml lists.
func (s *site) newConsumer() {
	var err error
	s.consumer, err = s.receiver.newConsumer(s.inbox, s.log())
	rig.Check(s.t, err)
}

// consume is receive, from these topics.
func (s *site) consume(topics ...string) (stop func()) {
	s.receiver.Topics = topics
	return s.receive()
}

// receive runs the consumer until stop is called, or the test ends.
func (s *site) receive() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	s.receiver.Registry, s.receiver.Brokers = s.registry, rig.Brokers(s.t)
	r, c := s.receiver, s.consumer
	go func() { ended <- r.run(ctx, c, s.log()) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(stop)
	return stop
}

// publish commits the next event, which books room a-12 and is as old as age. All have one key, so
// that whatever held a key back would hold back every later event.
func (s *site) publish(age time.Duration) (id string) {
	s.published++
	id = fmt.Sprint("evt-", s.published)
	payload := fmt.Sprintf(`{"eventId": %q, "reservaId": "r-73", "aulaId": "a-12", "inicio": "2026-09-24T08:00:00Z", "fin": "2026-09-24T10:00:00Z"}`, id)
	s.exec(s.outbox, `INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload, created_at)
		VALUES ($1, 'reserva', 'r-73', 'AulaReservada', $2, $3)`, id, payload, time.Now().Add(-age))
	return id
}

// effects lists the rooms that an event id has booked, once for each time.
func (s *site) effects(id string) (rooms string) {
	rig.Check(s.t, s.inbox.QueryRow(s.t.Context(), "SELECT coalesce(string_agg(room, ' '), '') FROM effects WHERE id = $1", id).Scan(&rooms))
	return rooms
}

func (s *site) awaitOnce(t *testing.T, id string) {
	t.Helper()
	rig.Eventually(t, id+" is applied", func() bool { return s.effects(id) != "" })
	if got := s.effects(id); got != "a-12" {
		t.Errorf("%s booked %q, want a-12 once", id, got)
	}
}

const (
	wasApplied   = "applied"
	wasDuplicate = "duplicate"
)

// outcomes counts what the consumer has made of messages: applied, duplicate, or a refusal's reason.
func (s *site) outcomes() map[string]int64 {
	stats := s.consumer.Stats()
	all := map[string]int64{wasApplied: stats.Applied, wasDuplicate: stats.Duplicates, "skipped": stats.Skipped}
	maps.Copy(all, stats.Refused)
	return all
}

// expect runs act, waits until the consumer has judged as many messages as want counts, and compares.
func (s *site) expect(t *testing.T, want map[string]int64, act func()) {
	t.Helper()
	before, got := s.outcomes(), map[string]int64{}
	act()
	rig.Eventually(t, fmt.Sprint("the outcomes are ", want), func() bool {
		var missing int64
		for outcome, n := range s.outcomes() {
			if n > before[outcome] {
				got[outcome] = n - before[outcome]
				missing -= got[outcome]
			}
		}
		for _, n := range want {
			missing += n
		}
		return missing <= 0
	})
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
