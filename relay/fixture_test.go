package relay_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// fixture is a database, a topic and a contract, for tests that run the real binary.
type fixture struct {
	*testing.T
	url       string
	pool      *pgxpool.Pool
	brokers   []string
	registry  string
	topic     string
	slot      string
	contracts string

	mu      sync.Mutex
	records []*kgo.Record
	reading sync.Once
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return fixtureOn(t, rig.Database(t))
}

// privateFixture is for a test that stops or configures Postgres, or holds a write open.
func privateFixture(t *testing.T, config rig.PostgresConfig) (*fixture, *rig.Postgres) {
	t.Helper()
	t.Parallel()
	server := rig.NewPostgres(t, config)
	return fixtureOn(t, server.Database(t)), server
}

func fixtureOn(t *testing.T, url string) *fixture {
	t.Helper()
	f := &fixture{T: t, brokers: rig.Brokers(t), registry: registrytest.Start(t), topic: rig.Name(t), slot: rig.Name(t), contracts: t.TempDir()}
	f.moveTo(url)
	f.exec(ddl.Script(ddl.Producer...))
	f.contract("Tick", "")
	return f
}

func (f *fixture) moveTo(url string) { f.url, f.pool = url, rig.Pool(f, url) }

// fakeKafka puts the fixture on a broker that can be told how to fail.
func (f *fixture) fakeKafka() *kfake.Cluster {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, f.topic))
	rig.Check(f, err)
	f.Cleanup(cluster.Close)
	f.brokers = cluster.ListenAddrs()
	return cluster
}

// contract writes one with a number, a note and any more fields.
func (f *fixture) contract(name, more string) {
	text := fmt.Sprintf(`{"type": "record", "name": %q, "namespace": "test", "postern": {"topic": %q}, "fields": [
		{"name": "n", "type": "long"}, {"name": "note", "type": "string", "default": ""}%s]}`, name, f.topic, more)
	file := filepath.Join(f.contracts, name)
	rig.Check(f, os.WriteFile(file, []byte(text), 0o600))
	rig.Check(f, os.Rename(file, file+".avsc"))
}

func (f *fixture) command(args ...string) rig.Command {
	return rig.Command{Path: rig.Postern(f), Args: args, Env: []string{
		"POSTERN_DATABASE=" + f.url, "POSTERN_BROKERS=" + strings.Join(f.brokers, ","), "POSTERN_REGISTRY=" + f.registry,
		"POSTERN_CONTRACTS=" + f.contracts, "POSTERN_SOURCE=clock", "POSTERN_SLOT=" + f.slot, "POSTERN_UNSIGNED=true", "POSTERN_PARTITIONS=1",
	}}
}

func (f *fixture) launch(flags ...string) *rig.Process {
	return rig.Start(f, f.command(append([]string{"relay"}, flags...)...))
}

func (f *fixture) start(flags ...string) *rig.Process {
	f.Helper()
	relay := f.launch(flags...)
	relay.WaitFor(f, "msg=streaming")
	return relay
}

func (f *fixture) stop(relay *rig.Process) {
	f.Helper()
	if code := relay.Terminate(f); code != 0 {
		f.Fatalf("SIGTERM gave exit code %d", code)
	}
}

// refused waits for the relay to give up, saying all of these.
func (f *fixture) refused(relay *rig.Process, says ...string) {
	f.Helper()
	if code := relay.Wait(f); code != 1 {
		f.Fatalf("exit code %d, want 1", code)
	}
	for _, text := range says {
		if !strings.Contains(relay.Log(), text) {
			f.Fatalf("the relay did not say %q", text)
		}
	}
}

func (f *fixture) postern(args ...string) string {
	f.Helper()
	return rig.Output(f, f.command(args...))
}

func (f *fixture) exec(sql string, args ...any) {
	f.Helper()
	_, err := f.pool.Exec(f.Context(), sql, args...)
	rig.Check(f, err)
}

func query[T any](f *fixture, sql string, args ...any) (value T) {
	f.Helper()
	rig.Check(f, f.pool.QueryRow(f.Context(), sql, args...).Scan(&value))
	return value
}

func (f *fixture) until(what, sql string, args ...any) {
	f.Helper()
	rig.Eventually(f, what, func() (holds bool) {
		return f.pool.QueryRow(f.Context(), sql, args...).Scan(&holds) == nil && holds
	})
}

func (f *fixture) begin() pgx.Tx {
	f.Helper()
	conn, err := pgx.Connect(f.Context(), f.url)
	rig.Check(f, err)
	f.Cleanup(func() { _ = conn.Close(context.Background()) })
	tx, err := conn.Begin(f.Context())
	rig.Check(f, err)
	return tx
}

const (
	insertInto = "INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload) "
	// An event's key is the first letter of its id.
	insertRow = insertInto + "VALUES ($1, 'clock', left($1, 1), $2, $3::text::json)"
	good      = `{"n": 1}`
	bad       = `{"n": "one"}`
)

func (f *fixture) insert(db parked.DB, id, payload string) {
	f.Helper()
	_, err := db.Exec(f.Context(), insertRow, id, "Tick", payload)
	rig.Check(f, err)
}

func (f *fixture) publish(ids ...string) {
	f.Helper()
	for _, id := range ids {
		f.insert(f.pool, id, good)
	}
}

// fill writes the ids from..to over 100 keys, in transactions of the given size, and returns them.
func (f *fixture) fill(from, to, size int) (ids []string) {
	f.Helper()
	f.exec(fmt.Sprintf(`DO $$ BEGIN FOR low IN %d..%d BY %d LOOP
		`+insertInto+`SELECT n, 'clock', n %% 100, 'Tick', json_build_object('n', n, 'note', repeat('x', 200))
		FROM generate_series(low, least(low + %[3]d - 1, %[2]d)) n; COMMIT; END LOOP; END $$`, from, to, size))
	for n := from; n <= to; n++ {
		ids = append(ids, fmt.Sprint(n))
	}
	return ids
}

func header(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// read returns the topic's records so far.
func (f *fixture) read() []*kgo.Record {
	f.reading.Do(func() {
		client := rig.Client(f, f.brokers, kgo.ConsumeTopics(f.topic), kgo.MetadataMinAge(100e6), kgo.MetadataMaxAge(500e6))
		go func() {
			for f.Context().Err() == nil {
				records := client.PollFetches(f.Context()).Records()
				f.mu.Lock()
				f.records = append(f.records, records...)
				f.mu.Unlock()
			}
		}()
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clip(f.records)
}

// arrived waits for an id, and returns every id on the topic.
func (f *fixture) arrived(id string) (ids []string) {
	f.Helper()
	seen := 0
	rig.Eventually(f, "event "+id+" is in Kafka", func() bool {
		for _, record := range f.read()[len(ids):] {
			ids = append(ids, header(record, "id"))
		}
		found := slices.Contains(ids[seen:], id)
		seen = len(ids)
		return found
	})
	return ids
}

func (f *fixture) same(got, want []string) {
	f.Helper()
	if slices.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	f.Fatalf("got %d, want %d; from index %d got %v, want %v", len(got), len(want), at, got[at:min(at+10, len(got))], want[at:min(at+10, len(want))])
}

// expect checks that the topic holds exactly these, in order.
func (f *fixture) expect(ids ...string) {
	f.Helper()
	f.same(f.arrived(ids[len(ids)-1]), ids)
}

// expectFirsts is expect with repeats left out.
func (f *fixture) expectFirsts(ids ...string) {
	f.Helper()
	seen := map[string]bool{}
	f.same(slices.DeleteFunc(f.arrived(ids[len(ids)-1]), func(id string) (repeat bool) {
		repeat, seen[id] = seen[id], true
		return repeat
	}), ids)
}

// expectParked waits until the open events are these, each as "id state code".
func (f *fixture) expectParked(want ...string) {
	f.Helper()
	var got []string
	ctx, cancel := context.WithTimeout(f.Context(), rig.Patience)
	defer cancel()
	_ = rig.Poll(ctx, "parked", func() bool {
		events, err := parked.List(f.Context(), f.pool, parked.Filter{}, 100)
		rig.Check(f, err)
		got = nil
		for _, e := range events {
			got = append(got, fmt.Sprint(e.ID, " ", e.State, " ", e.Code))
		}
		return slices.Equal(got, want)
	})
	f.same(got, want)
}

func (f *fixture) now() pgoutput.LSN {
	return query[pgoutput.LSN](f, "SELECT pg_current_wal_insert_lsn()")
}

func (f *fixture) slotState() ledger.Slot {
	f.Helper()
	slot, err := ledger.ReadSlot(f.Context(), f.pool, f.slot)
	rig.Check(f, err)
	return slot
}

func (f *fixture) confirmed(position pgoutput.LSN) {
	f.Helper()
	f.until("the slot is confirmed", "SELECT confirmed_flush_lsn >= $2 FROM pg_replication_slots WHERE slot_name = $1", f.slot, position)
}

func (f *fixture) dropSlot() {
	f.Helper()
	f.until("the slot is dropped", "SELECT pg_drop_replication_slot($1)::text = ''", f.slot)
}

func (f *fixture) get(address, path string) (int, string) {
	f.Helper()
	request, err := http.NewRequestWithContext(f.Context(), http.MethodGet, "http://"+address+path, nil)
	rig.Check(f, err)
	response, err := http.DefaultClient.Do(request)
	rig.Check(f, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(f, err)
	return response.StatusCode, string(body)
}

func (f *fixture) eventuallyServes(address, path string, status int, text string) {
	f.Helper()
	rig.Eventually(f, fmt.Sprintf("%s answers %d with %q", path, status, text), func() bool {
		code, body := f.get(address, path)
		return code == status && strings.Contains(body, text)
	})
}
