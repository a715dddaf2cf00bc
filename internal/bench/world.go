package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/rig"
)

// patience bounds each wait.
const patience = 5 * time.Minute

// world is the servers that every contender shares.
type world struct {
	*command
	ctx context.Context
	log *slog.Logger
	out cli.Output

	dir      string
	postern  string
	postgres *rig.Postgres
	kafka    *rig.Kafka
	admin    *kadm.Client
	registry string
	serial   int
	bars     []bar
	cleanups []func()
}

func (w *world) start() {
	w.dir = must(os.MkdirTemp("", "postern-bench-"))
	w.later(func() { _ = os.RemoveAll(w.dir) })
	w.postern = must(rig.Compile(w.ctx, "./cmd/postern"))
	// A paused relay must keep its connection, and nothing may run by itself during a timed drain.
	w.postgres = must(rig.StartPostgres(w.ctx, rig.PostgresConfig{Settings: []string{
		"fsync=on", "shared_buffers=1GB", "max_wal_size=16GB", "checkpoint_timeout=1h", "wal_sender_timeout=0", "autovacuum=off",
	}}))
	w.later(func() { _ = w.postgres.Close() })
	w.kafka = must(rig.StartKafka(w.ctx, rig.KafkaConfig{FullSpeed: true}))
	w.later(func() { _ = w.kafka.Close() })
	w.admin = kadm.NewClient(w.client())

	address := fmt.Sprint("127.0.0.1:", must(rig.Port()))
	w.registry = "http://" + address
	url, pool := w.database()
	w.spawn("registry", "--database", url, "--listen", address)
	w.run("keys", "new", "--source", source, "--out", w.path("key"), "--trust", w.path("trust.yaml"), "--types", "*")
	w.writeContracts()
	var version string
	check(pool.QueryRow(w.ctx, "SHOW server_version").Scan(&version))
	w.out.Printf("%d cores, Postgres %s, Kafka %s, Debezium %s, %s\n", runtime.NumCPU(), version, rig.KafkaVersion, rig.DebeziumVersion, runtime.Version())
}

func (w *world) later(cleanup func()) { w.cleanups = append(w.cleanups, cleanup) }

// scope returns a function that undoes all that was started since.
func (w *world) scope() func() {
	n := len(w.cleanups)
	return func() {
		for _, cleanup := range slices.Backward(w.cleanups[n:]) {
			cleanup()
		}
		w.cleanups = w.cleanups[:n]
	}
}

func (w *world) close() {
	for _, cleanup := range slices.Backward(w.cleanups) {
		cleanup()
	}
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) name(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}

func (w *world) scaled(n int) int { return max(int(float64(n)*w.Scale), 1) }

func (w *world) client(options ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(w.kafka.Addrs()...))...))
	w.later(client.Close)
	return client
}

func (w *world) database() (string, *pgxpool.Pool) {
	url := must(w.postgres.CreateDatabase(w.ctx))
	config := must(pgxpool.ParseConfig(url))
	config.MaxConns = 8
	config.ConnConfig.RuntimeParams["plan_cache_mode"] = "force_generic_plan" // planning a shape costs more than its INSERT
	pool := must(pgxpool.NewWithConfig(w.ctx, config))
	w.later(func() {
		pool.Close()
		// A slot that is left would keep all later WAL.
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_ = rig.Poll(ctx, "the database is dropped", func() bool {
			return w.postgres.Exec(ctx, "DROP DATABASE "+config.ConnConfig.Database+" WITH (FORCE)") == nil
		})
	})
	return url, pool
}

func (w *world) exec(pool *pgxpool.Pool, sql string, args ...any) {
	must(pool.Exec(w.ctx, sql, args...))
}

func (w *world) spawn(args ...string) *rig.Process {
	process := must(rig.Spawn(rig.Command{Path: w.postern, Args: args}))
	w.later(process.Kill)
	return process
}

func (w *world) run(args ...string) { must(rig.Exec(w.ctx, rig.Command{Path: w.postern, Args: args})) }

// await polls often enough to time what takes a second.
func (w *world) await(what string, holds func() bool) {
	for began := time.Now(); !holds(); w.sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			failf("gave up waiting until %s", what)
		}
	}
}

func (w *world) awaitSQL(pool *pgxpool.Pool, sql string, args ...any) {
	w.await(sql, func() (holds bool) {
		w.sleep(20 * time.Millisecond)
		return pool.QueryRow(w.ctx, sql, args...).Scan(&holds) == nil && holds
	})
}

func (w *world) sleep(d time.Duration) {
	select {
	case <-w.ctx.Done():
		check(w.ctx.Err())
	case <-time.After(d):
	}
}

func (w *world) table(title string, columns ...string) {
	w.out.Printf("\n### %s\n\n", title)
	w.row(columns...)
	w.out.Printf("%s|\n", strings.Repeat("|---", len(columns)))
}

func (w *world) row(cells ...string) { w.out.Printf("| %s |\n", strings.Join(cells, " | ")) }

func median(values []float64) float64 { return percentile(values, 0.5) }

func percentile(values []float64, p float64) float64 {
	return slices.Sorted(slices.Values(values))[int(p*float64(len(values)))]
}

func rate(perSecond float64) string {
	if perSecond < 10_000 {
		return fmt.Sprintf("%.1fk/s", perSecond/1000)
	}
	return fmt.Sprintf("%.0fk/s", perSecond/1000)
}

func ratio(a, b float64) string {
	if b == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2fx", a/b)
}
