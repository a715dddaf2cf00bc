package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/seal/sealtest"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/trust"
	"github.com/postern/postern/schemas/campus"
)

func TestMain(m *testing.M) { rig.Main(m) }

// fixture is a topic of one partition, and all that a webhook needs to read it.
type fixture struct {
	testing.TB
	config   Config
	pool     *pgxpool.Pool
	kafka    *kgo.Client
	contract *contract.Contract
	schemaID int
	wantErr  error // of the webhook's end
	signers  map[string]*keys.Private
}

func newFixture(t testing.TB) *fixture {
	source, topic, registryURL := rig.Name(t), rig.Topic(t, 1), registrytest.Start(t)
	f := &fixture{TB: t, pool: rig.Pool(t, rig.Database(t)), kafka: rig.Client(t, rig.Brokers(t)), signers: map[string]*keys.Private{}}
	_, err := f.pool.Exec(t.Context(), ddl.Script(ddl.Consumer...))
	rig.Check(t, err)

	f.contract, err = contract.Of(campus.ReservaCancelada{})
	rig.Check(t, err)
	registry, err := subjects.New(sr.URLs(registryURL))
	rig.Check(t, err)
	f.schemaID, err = registry.Ensure(t.Context(), f.contract, topic, true)
	rig.Check(t, err)

	file := filepath.Join(t.TempDir(), "trust.yaml")
	for _, producer := range []string{source, "other"} {
		f.signers[producer] = keys.New(producer)
		rig.Check(t, trust.Add(file, producer, []string{trust.AnyType}, f.signers[producer].Public()))
	}
	trusted, err := consumer.LoadTrust(file)
	rig.Check(t, err)
	key := keys.New(source)
	f.config = Config{
		Source: source, Key: func() *keys.Private { return key }, Trust: trusted, Topics: []string{topic}, Timeout: rig.Patience,
		Kafka: consumer.KafkaConfig{Brokers: rig.Brokers(t), Registry: registryURL}, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	return f
}

// record makes the event with the id key-n, with any headers that pairs of names and values give.
func (f *fixture) record(key string, n int, pairs ...string) *kgo.Record {
	id := fmt.Sprintf("%s-%d", key, n)
	payload := fmt.Appendf(nil, `{"tipo":"ReservaCancelada","version":1,"eventId":%q,"reservaId":%q}`, id, key)
	value, err := f.contract.Encode(subjects.AppendPrefix(nil, f.schemaID), payload, []byte(id), []byte(key))
	rig.Check(f, err)
	r := &kgo.Record{Topic: f.config.Topics[0], Key: []byte(key), Value: value}
	for pair := range slices.Chunk(append([]string{
		envelope.EventID, id, envelope.Source, f.config.Source, envelope.Type, f.contract.Type, envelope.Version, "1",
		envelope.Time, "2026-09-24T08:00:00.5Z", envelope.Fingerprint, "print of " + id,
	}, pairs...), 2) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return r
}

func (f *fixture) publish(records ...*kgo.Record) {
	f.publishAs(f.signers[f.config.Source], records...)
}

func (f *fixture) publishAs(key *keys.Private, records ...*kgo.Record) {
	sealtest.Sign(key, time.Now(), records...)
	rig.Check(f, f.kafka.ProduceSync(f.Context(), records...).FirstErr())
}

// start runs a webhook until stop is called, or the test ends.
func (f *fixture) start() (w *webhook, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	w, err := newWebhook(ctx, f.pool, f.config)
	rig.Check(f, err)
	ended := make(chan error, 1)
	go func() { ended <- w.run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; !errors.Is(err, f.wantErr) {
			f.Errorf("the webhook ended with %v, want %v", err, f.wantErr)
		}
	})
	f.Cleanup(stop)
	return w, stop
}

func (f *fixture) awaitDone(w *webhook, events int64) {
	f.Helper()
	rig.Eventually(f, fmt.Sprint(events, " events are done"), func() bool { return w.endpoints[0].consumer.Stats().Applied == events })
}

// call is one request that a receiver got.
type call struct {
	httpsig.Event
	req  *http.Request
	body []byte
	at   time.Time
	try  int // 1 for the first with its id
}

type receiver struct {
	mu    sync.Mutex
	calls []call
	tries map[string]int
}

// receive adds an endpoint that answers 200 unless answer does otherwise.
func (f *fixture) receive(name string, answer func(http.ResponseWriter, call)) *receiver {
	r := &receiver{tries: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		c := call{req: req, at: time.Now()}
		c.Event, _ = httpsig.ReadEvent(req.Header)
		c.body, _ = io.ReadAll(req.Body)
		r.mu.Lock()
		r.tries[c.ID]++
		c.try = r.tries[c.ID]
		r.calls = append(r.calls, c)
		r.mu.Unlock()
		answer(w, c)
	}))
	f.Cleanup(server.Close)
	f.config.Endpoints = append(f.config.Endpoints, Endpoint{name, server.URL + "/events?token=s3cret"})
	return r
}

func accept(http.ResponseWriter, call) {}

func (r *receiver) all() []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// ids lists the requests for one key, in order of arrival.
func (r *receiver) ids(key string) (ids []string) {
	for _, c := range r.all() {
		if c.Key == key {
			ids = append(ids, c.ID)
		}
	}
	return ids
}
