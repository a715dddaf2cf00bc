package chaos

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/rig"
)

var (
	seed = flag.Uint64("seed", 0, "seed of the traffic and the faults (default 1, or a random one in the long run)")
	keep = flag.Bool("keep", false, "keep the history and the logs of tests that pass too")

	postgresVersion = flag.String("postgres", "", "version of Postgres to fetch from conda-forge, such as 18.6 (default: the installed one)")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if rig.Long() {
		*seed = cmp.Or(*seed, rand.Uint64N(1e9))
	}
	*seed = cmp.Or(*seed, 1)
	rig.Main(m)
}

const (
	producerName = "counters"
	slotName     = "postern_source"
	partitions   = 6
	// The brokers' listeners, each behind its own proxies.
	relayListener, consumerListener = "RELAY", "CONSUMER"
)

// setup says how a world differs from the plainest.
type setup struct {
	kafka             *rig.Kafka // by default the shared one, which no fault may touch
	relays, consumers int        // by default one each
	relay, tally      string     // binaries; by default the real ones
}

// world is a pipeline as one goroutine sees it.
type world struct {
	t    *testing.T
	rand *rand.Rand
	*pipeline
}

// pipeline is the servers and programs of one test. Its relays and consumers are not started yet.
type pipeline struct {
	root *testing.T
	name string // of the consumer, and the aggregate type that chooses the topic
	dir  string

	postgres     *rig.Postgres
	toPostgres   []*rig.Proxy // all of them
	front        *rig.Proxy   // that of the writers and the test itself
	source, sink *pgxpool.Pool
	kafka        *rig.Kafka
	brokers      []string
	admin        *kadm.Client

	registry          *program
	relays, consumers []*program

	traffic traffic
	tail    tail
	journal journal

	mu      sync.Mutex
	history History
}

const sourceTables = `
CREATE TABLE counters (key text PRIMARY KEY, n bigint NOT NULL);
CREATE TABLE transactions (number bigint NOT NULL)`

const sinkTables = `
CREATE TABLE effects (seq bigint GENERATED ALWAYS AS IDENTITY, id text, key text, n bigint, amount bigint, note text, cursed boolean);
CREATE TABLE totals (key text PRIMARY KEY, n bigint NOT NULL);
CREATE TABLE cured (id text PRIMARY KEY)`

func newWorld(t *testing.T, s setup) *world {
	var config rig.PostgresConfig
	if *postgresVersion != "" {
		config.Bin = rig.Conda(t, "postgresql="+*postgresVersion)
	}
	p := &pipeline{root: t, name: rig.Name(t), dir: t.TempDir(), kafka: s.kafka, postgres: rig.NewPostgres(t, config)}
	w := &world{t: t, rand: rand.New(rand.NewPCG(*seed, 0)), pipeline: p}
	t.Cleanup(w.keepEvidence)

	p.front = w.newProxy()
	for _, database := range []string{"source", "sink", "registry"} {
		rig.Check(t, p.postgres.Exec(t.Context(), "CREATE DATABASE "+database))
	}
	p.source, p.sink = rig.Pool(t, w.url(p.front, "source")+"&pool_max_conns=10"), rig.Pool(t, w.url(p.front, "sink"))
	w.postern("migrate", "--for=producer", "--database", w.url(p.front, "source"))
	w.postern("migrate", "--for=consumer", "--database", w.url(p.front, "sink"))
	w.exec(p.source, sourceTables)
	w.exec(p.sink, sinkTables)
	key, trust := filepath.Join(p.dir, "key"), filepath.Join(p.dir, "trust.yaml")
	w.postern("keys", "new", "--source", producerName, "--out", key, "--trust", trust, "--types=Bumped")

	var relayBrokers, consumerBrokers []string
	if s.kafka != nil {
		p.brokers, relayBrokers, consumerBrokers = s.kafka.Addrs(), s.kafka.ListenerAddrs(relayListener), s.kafka.ListenerAddrs(consumerListener)
	} else {
		p.brokers = rig.Brokers(t)
		relayBrokers, consumerBrokers = p.brokers, p.brokers
	}
	p.admin = kadm.NewClient(rig.Client(t, p.brokers))

	registry := rig.FreeAddr(t)
	p.registry = w.newProgram("registry", "registry", rig.Postern(t), "registry", "--listen", registry)
	for range max(s.relays, 1) {
		p.relays = append(p.relays, w.newProgram("relay", "source", cmp.Or(s.relay, rig.Postern(t)), "relay",
			"--brokers", strings.Join(relayBrokers, ","), "--registry", "http://"+registry, "--contracts", rig.Path(t, "internal/chaos/counter"),
			"--source", producerName, "--signing-key", key, "--retention=1s", "--no-create-topics"))
	}
	for range max(s.consumers, 1) {
		args := []string{
			"--name", p.name, "--brokers", strings.Join(consumerBrokers, ","), "--registry", "http://" + registry, "--trust", trust,
			"--topics", topicOf(p.name) + "," + topicOf(p.late()),
		}
		if s.consumers <= 1 {
			args = append(args, "--instance=only")
		}
		p.consumers = append(p.consumers, w.newProgram("consumer", "sink", cmp.Or(s.tally, rig.Build(t, tallyPackage)), args...))
	}
	w.startRegistry()
	w.createTopic(p.name)
	w.follow(trust)
	return w
}

const tallyPackage = "./internal/chaos/tally"

// fork gives another goroutine its own test and its own random numbers.
func (w *world) fork(t *testing.T, stream uint64) *world {
	return &world{t: t, rand: rand.New(rand.NewPCG(*seed, stream)), pipeline: w.pipeline}
}

// late is an aggregate type whose topic is made only with the first consumer. Until then its rows stall the relay.
func (p *pipeline) late() string { return p.name + "_late" }

func topicOf(aggregateType string) string { return "outbox.event." + aggregateType }

func (w *world) createTopic(aggregateType string) {
	topic := topicOf(aggregateType)
	config := map[string]*string{"min.insync.replicas": new(strconv.Itoa(len(w.brokers)/2 + 1))}
	_, err := w.admin.CreateTopic(w.t.Context(), partitions, -1, config, topic)
	if !errors.Is(err, kerr.TopicAlreadyExists) {
		rig.Check(w.t, err)
	}
	w.await(topic+" has its leaders", func() bool {
		ends, err := w.admin.ListEndOffsets(w.t.Context(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == partitions
	})
}

func (w *world) newProxy() *rig.Proxy {
	proxy := rig.NewProxy(w.t, w.postgres.Addr())
	w.toPostgres = append(w.toPostgres, proxy)
	return proxy
}

func (*pipeline) url(proxy *rig.Proxy, database string) string {
	return "postgres://postgres@" + proxy.Addr() + "/" + database + "?sslmode=disable"
}

func (w *world) postern(args ...string) {
	w.t.Helper()
	_, err := rig.Exec(w.t.Context(), rig.Command{Path: rig.Postern(w.t), Args: args})
	rig.Check(w.t, err)
}

// await waits until cond holds. It gives up at once if the test has failed, or a program has ended unasked.
func (w *world) await(what string, cond func() bool) {
	w.t.Helper()
	rig.Eventually(w.t, what, func() bool {
		if w.root.Failed() {
			w.t.FailNow()
		}
		for _, p := range slices.Concat(w.relays, w.consumers) {
			if died := p.died(); died != nil {
				w.t.Fatalf("a %s ended by itself (%s):\n%s", p.role, died.State(), died.LogTail())
			}
		}
		return cond()
	})
}

// outlast repeats a step while Postgres is away.
func (w *world) outlast(what string, step func(context.Context) error) {
	w.t.Helper()
	var err error
	defer func() {
		if err != nil {
			w.t.Logf("the last error: %v", err)
		}
	}()
	w.await(what, func() bool {
		ctx, cancel := context.WithTimeout(w.t.Context(), rig.Patience)
		defer cancel()
		err = step(ctx)
		return err == nil
	})
}

// exec runs a statement that may be repeated.
func (w *world) exec(db *pgxpool.Pool, sql string, args ...any) {
	w.t.Helper()
	w.outlast("this runs: "+sql, func(ctx context.Context) error {
		_, err := db.Exec(ctx, sql, args...)
		return err
	})
}

func query[T any](w *world, db *pgxpool.Pool, to pgx.RowToFunc[T], sql string, args ...any) (all []T) {
	w.t.Helper()
	w.outlast("this runs: "+sql, func(ctx context.Context) (err error) {
		rows, _ := db.Query(ctx, sql, args...)
		all, err = pgx.CollectRows(rows, to)
		return err
	})
	return all
}

// value runs a query that returns one.
func value[T any](w *world, db *pgxpool.Pool, sql string, args ...any) T {
	w.t.Helper()
	return query(w, db, pgx.RowTo[T], sql, args...)[0]
}

// linger lets a random time up to limit pass. It is how long a fault lasts, and no wait for anything.
func (w *world) linger(limit time.Duration) {
	time.Sleep(time.Duration(w.rand.Int64N(int64(limit))))
}

func writeFile(t *testing.T, path string, data []byte) {
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	rig.Check(t, os.WriteFile(path, data, 0o600))
}
