package consumer_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/seal/sealtest"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/trust"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

func TestMain(m *testing.M) { rig.Main(m) }

const source = "reservas"

type (
	booked    = consumer.Message[campus.AulaReservada]
	cancelled = consumer.Message[campus.ReservaCancelada]
)

// world is a consumer's database, a trust file and, with a topic, a producer that signs as a relay does.
type world struct {
	testing.TB
	name      string
	url       string
	pool      *pgxpool.Pool
	key       *keys.Private
	trustFile string

	topic        string
	partitions   int32
	brokers      []string
	client       *kgo.Client
	registry     string
	registryDown atomic.Bool
	schemaIDs    map[*contract.Contract]int
}

func newWorld(t testing.TB) *world { return newWorldAt(t, rig.Database(t)) }

func newWorldAt(t testing.TB, url string) *world {
	w := &world{TB: t, name: rig.Name(t), url: url, key: keys.New(source), trustFile: filepath.Join(t.TempDir(), "trust.yaml")}
	w.pool = rig.Pool(t, w.url)
	w.exec(ddl.Script(ddl.All...) + "CREATE TABLE effects (seq bigserial, id text, key text)")
	w.trust(w.key, "AulaReservada", "ReservaCancelada", envelope.TombstoneType)
	return w
}

func newTopic(t *testing.T, partitions int32) *world {
	t.Parallel()
	return newWorld(t).withTopic(partitions)
}

func (w *world) withTopic(partitions int32) *world {
	w.topic, w.partitions, w.brokers = rig.Topic(w, partitions), partitions, rig.Brokers(w)
	w.client = rig.Client(w, w.brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	registry := registrytest.Handler(w, w.url)
	w.registry = registrytest.Serve(w, http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
		if w.registryDown.Load() {
			http.Error(rw, "down", http.StatusServiceUnavailable)
			return
		}
		registry.ServeHTTP(rw, req)
	}))
	w.schemaIDs = map[*contract.Contract]int{}
	return w
}

func (w *world) trust(key *keys.Private, types ...string) {
	rig.Check(w, trust.Add(w.trustFile, key.Source, types, key.Public()))
}

func (w *world) exec(sql string, args ...any) {
	w.Helper()
	_, err := w.pool.Exec(w.Context(), sql, args...)
	rig.Check(w, err)
}

func (w *world) texts(sql string, args ...any) []string {
	w.Helper()
	rows, _ := w.pool.Query(w.Context(), sql, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	rig.Check(w, err)
	return texts
}

func booking(id, key string) campus.AulaReservada {
	start := time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC)
	return campus.AulaReservada{Tipo: "AulaReservada", Version: 1, EventID: id, ReservaID: key, AulaID: "a-12", Inicio: start, Fin: start.Add(time.Hour)}
}

func cancellation(id, key string) campus.ReservaCancelada {
	return campus.ReservaCancelada{Tipo: "ReservaCancelada", Version: 1, EventID: id, ReservaID: key}
}

// describe returns an event's contract, payload and envelope.
func (w *world) describe(event schemas.Event) (c *contract.Contract, payload []byte, meta envelope.Meta, key string) {
	c, err := contract.Of(event)
	rig.Check(w, err)
	payload, err = json.Marshal(event)
	rig.Check(w, err)
	var fields struct{ EventID, ReservaID string }
	rig.Check(w, json.Unmarshal(payload, &fields))
	fingerprint := envelope.AppendFingerprint(nil, c.Type, c.Version, []byte(fields.ReservaID), payload)
	meta = envelope.Meta{ID: fields.EventID, Source: source, Type: c.Type, Version: c.Version, Time: time.Now(), Fingerprint: string(fingerprint)}
	return c, payload, meta, fields.ReservaID
}

// record returns an event as a relay writes it, not yet signed.
func (w *world) record(event schemas.Event) *kgo.Record {
	c, payload, meta, key := w.describe(event)
	if _, ok := w.schemaIDs[c]; !ok {
		registry, err := subjects.New(sr.URLs(w.registry))
		rig.Check(w, err)
		defer registry.Close()
		w.schemaIDs[c], err = registry.Ensure(w.Context(), c, rig.Name(w), true)
		rig.Check(w, err)
	}
	value, err := c.Encode(subjects.AppendPrefix(nil, w.schemaIDs[c]), payload, []byte(meta.ID), []byte(key))
	rig.Check(w, err)
	r := &kgo.Record{Topic: w.topic, Partition: int32(crc32.ChecksumIEEE([]byte(key)) % uint32(w.partitions)), Key: []byte(key), Value: value}
	return with(r, envelope.ID, meta.ID, envelope.SpecVersion, "1.0", envelope.EventID, meta.ID, envelope.Source, source,
		envelope.Type, c.Type, envelope.Time, meta.Time.Format(time.RFC3339Nano), envelope.ContentType, envelope.AvroContentType,
		envelope.Version, strconv.Itoa(c.Version), envelope.Fingerprint, meta.Fingerprint)
}

// with sets headers, given as names and values in turn.
func with(r *kgo.Record, headers ...string) *kgo.Record {
	for pair := range slices.Chunk(headers, 2) {
		header := kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])}
		if i := slices.IndexFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == header.Key }); i >= 0 {
			r.Headers[i] = header
		} else {
			r.Headers = append(r.Headers, header)
		}
	}
	return r
}

func sign(key *keys.Private, records ...*kgo.Record) []*kgo.Record {
	sealtest.Sign(key, time.Now(), records...)
	return records
}

func (w *world) produce(records ...*kgo.Record) {
	w.Helper()
	rig.Check(w, w.client.ProduceSync(w.Context(), records...).FirstErr())
}

func (w *world) send(records ...*kgo.Record) { w.produce(sign(w.key, records...)...) }

func (w *world) publish(events ...schemas.Event) {
	records := make([]*kgo.Record, len(events))
	for i, event := range events {
		records[i] = w.record(event)
	}
	w.send(records...)
}

// bookings returns events with ids from e-<from> up to e-<to>, over some keys.
func bookings(from, to, keys int) (events []schemas.Event) {
	for i := from; i < to; i++ {
		events = append(events, booking(fmt.Sprintf("e-%06d", i), fmt.Sprintf("r-%d", i%keys)))
	}
	return events
}

func (w *world) consumer(config consumer.Config) *consumer.Consumer {
	return w.consumerOn(w.pool, config)
}

func (w *world) consumerOn(pool *pgxpool.Pool, config consumer.Config) *consumer.Consumer {
	var err error
	if config.Trust == nil {
		config.Trust, err = consumer.LoadTrust(w.trustFile)
		rig.Check(w, err)
	}
	config.Name = cmp.Or(config.Name, w.name)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(w.Output(), nil)))
	c, err := consumer.New(pool, config)
	rig.Check(w, err)
	return c
}

// effect is not idempotent: an event that is applied twice leaves two rows.
func effect[T any](ctx context.Context, tx pgx.Tx, m consumer.Message[T]) error {
	_, err := tx.Exec(ctx, "INSERT INTO effects (id, key) VALUES ($1, $2)", m.ID, m.Key)
	return err
}

func effectsOf[T any](ctx context.Context, tx pgx.Tx, ms []consumer.Message[T]) error {
	ids, keys := make([]string, len(ms)), make([]string, len(ms))
	for i, m := range ms {
		ids[i], keys[i] = m.ID, m.Key
	}
	_, err := tx.Exec(ctx, "INSERT INTO effects (id, key) SELECT * FROM unnest($1::text[], $2::text[])", ids, keys)
	return err
}

// recorder returns a consumer that records each booking.
func (w *world) recorder(config consumer.Config) *consumer.Consumer {
	c := w.consumer(config)
	consumer.HandleBatch(c, effectsOf[campus.AulaReservada])
	return c
}

func (w *world) kafka() consumer.KafkaConfig {
	return consumer.KafkaConfig{
		Brokers: w.brokers, Registry: w.registry, Topics: []string{w.topic},
		Options: []kgo.Opt{kgo.HeartbeatInterval(100 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond)},
	}
}

func (w *world) run(c *consumer.Consumer) (stop func()) {
	return w.background(func(ctx context.Context) error { return c.Run(ctx, w.kafka()) })
}

func (w *world) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			w.Errorf("the consumer stopped: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	w.Cleanup(stop)
	return stop
}

func (w *world) effects() []string { return w.texts("SELECT id FROM effects ORDER BY seq") }

// parked lists the parked events as "id state code".
func (w *world) parked() []string {
	return w.texts("SELECT concat_ws(' ', event_id, state, code) FROM postern.parked ORDER BY seq")
}

func (w *world) mark(how func(context.Context, parked.DB, parked.Filter, parked.Actor) (int64, error), id string) {
	w.Helper()
	n, err := how(w.Context(), w.pool, parked.Filter{ID: id}, parked.Actor{Name: "test"})
	if err != nil || n == 0 {
		w.Fatalf("marked %d events with id %q: %v", n, id, err)
	}
}

// await waits until list returns want.
func (w *world) await(list func() []string, want ...string) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), rig.Patience)
	defer cancel()
	var got []string
	if rig.Poll(ctx, "the list", func() bool { got = list(); return slices.Equal(got, want) || w.Failed() }) != nil || w.Failed() {
		w.Fatalf("got %q, want %q", got, want)
	}
}

func (w *world) expect(got []string, want ...string) {
	w.Helper()
	if !slices.Equal(got, want) {
		w.Fatalf("got %q, want %q", got, want)
	}
}

// settled waits until the database has every record of the topic.
func (w *world) settled() {
	w.Helper()
	ends, err := kadm.NewClient(w.client).ListEndOffsets(w.Context(), w.topic)
	rig.Check(w, err)
	var total int64
	ends.Each(func(end kadm.ListedOffset) { total += end.Offset })
	w.await(func() []string {
		return w.texts("SELECT coalesce(sum(next_offset), 0)::text FROM postern.inbox_offset WHERE consumer = $1", w.name)
	}, fmt.Sprint(total))
}

// awaitRival closes release once a transaction waits for another's claim.
func (w *world) awaitRival(release chan struct{}) {
	w.Helper()
	defer close(release)
	rig.Eventually(w, "a duplicate waits", func() bool {
		return len(w.texts("SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'")) > 0
	})
}

// expectOnceInOrder checks the promises Once and Ordered for n events whose ids ascend.
func (w *world) expectOnceInOrder(n int) {
	w.Helper()
	w.expect(w.texts(`SELECT format('%s effects of %s events, %s out of order', count(*), count(DISTINCT id), count(*) FILTER (WHERE id <= before))
		FROM (SELECT id, lag(id) OVER (PARTITION BY key ORDER BY seq) AS before FROM effects) e`),
		fmt.Sprintf("%d effects of %d events, 0 out of order", n, n))
}

// committedInKafka sums the group's offsets.
func (w *world) committedInKafka() (total int64) {
	offsets, err := kadm.NewClient(w.client).FetchOffsets(w.Context(), w.name)
	if err == nil { // else the group does not exist yet
		offsets.Each(func(o kadm.OffsetResponse) { total += o.At })
	}
	return total
}

func (w *world) awaitStats(c *consumer.Consumer, what string, cond func(consumer.Stats) bool) {
	w.Helper()
	rig.Eventually(w, what, func() bool { return cond(c.Stats()) || w.Failed() })
}
