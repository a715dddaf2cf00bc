package rig_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func number(t *testing.T, url, query string, args ...any) (n int) {
	t.Helper()
	rig.Check(t, rig.Pool(t, url).QueryRow(t.Context(), query, args...).Scan(&n))
	return n
}

func TestDatabaseGoesWithItsSlots(t *testing.T) {
	slot := rig.Name(t)
	t.Run("use", func(t *testing.T) {
		number(t, rig.Database(t), `SELECT count(*) FROM pg_create_logical_replication_slot($1, 'pgoutput')`, slot)
	})
	if n := number(t, rig.Database(t), `SELECT count(*) FROM pg_replication_slots WHERE slot_name = $1`, slot); n != 0 {
		t.Fatal("the slot outlived its test")
	}
}

func TestKafkaReturnsARecord(t *testing.T) {
	topic := rig.Topic(t, 2)
	client := rig.Client(t, rig.Brokers(t), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(rig.Name(t)))
	rig.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte("hello")}).FirstErr())
	if got := client.PollRecords(t.Context(), 1).Records(); len(got) != 1 || string(got[0].Value) != "hello" {
		t.Fatalf("read %v", got)
	}
}

func TestBrokersSurviveARestart(t *testing.T) {
	if !rig.Long() {
		t.Skip("three brokers take long to start")
	}
	kafka := rig.NewKafka(t, rig.KafkaConfig{
		Brokers:    3,
		Properties: []string{"auto.create.topics.enable=true"},
		Listeners:  []rig.Listener{{Name: "FAULTY", Protocol: "PLAINTEXT", Proxied: true}},
	})
	rig.Check(t, kafka.Brokers[1].Restart(t.Context()))
	client := rig.Client(t, kafka.ListenerAddrs("FAULTY"), kgo.AllowAutoTopicCreation())
	rig.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "after"}).FirstErr())
}

func TestPromotedStandbyHasTheData(t *testing.T) {
	primary := rig.NewPostgres(t, rig.PostgresConfig{Bin: rig.Conda(t, rig.PostgresNewest), Settings: []string{"work_mem=7MB"}})
	rig.Check(t, primary.Exec(t.Context(), `CREATE TABLE kept AS SELECT 7 AS n`))
	rig.Check(t, primary.Stop(rig.Immediate))
	rig.Check(t, primary.Start(t.Context()))
	standby := primary.Standby(t)
	rig.Check(t, primary.Stop(rig.Fast))
	rig.Check(t, standby.Promote(t.Context()))
	const update = `UPDATE kept SET n = n + pg_size_bytes(current_setting('work_mem')) / 1048576 RETURNING n`
	if n := number(t, standby.URL("postgres"), update); n != 14 {
		t.Fatalf("got %d, want 14", n)
	}
}

func TestAWrongPasswordEndsTheStart(t *testing.T) {
	server := rig.NewPostgres(t, rig.PostgresConfig{Password: "first"})
	rig.Check(t, server.Stop(rig.Fast))
	server.Password = "second"
	if err := server.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "another password") {
		t.Errorf("got %v", err)
	}
}

func TestPgBouncerReachesTheDatabase(t *testing.T) {
	url := rig.Database(t)
	const id = `SELECT oid::int FROM pg_database WHERE datname = current_database()`
	if direct, pooled := number(t, url, id), number(t, rig.PgBouncer(t, url), id); direct != pooled {
		t.Fatalf("database %d through the pool, want %d", pooled, direct)
	}
}

func TestProxyBreaksAndHeals(t *testing.T) {
	url := rig.Database(t)
	config, err := pgx.ParseConfig(url)
	rig.Check(t, err)
	proxy := rig.NewProxy(t, config.Host+":"+strconv.Itoa(int(config.Port)))
	conn, err := pgx.Connect(t.Context(), rig.Via(url, proxy.Addr()))
	rig.Check(t, err)

	proxy.BlackHole()
	answered := make(chan error)
	go func() { answered <- conn.Ping(t.Context()) }()
	select {
	case err := <-answered:
		t.Fatalf("an answer came through a black hole: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	proxy.Heal()
	rig.Check(t, <-answered)

	proxy.Refuse()
	if conn.Ping(t.Context()) == nil {
		t.Fatal("the connection survived")
	}
	if _, err := pgx.Connect(t.Context(), rig.Via(url, proxy.Addr())); err == nil {
		t.Fatal("a new connection was accepted")
	}
	proxy.Heal()
	number(t, rig.Via(url, proxy.Addr()), `SELECT 1`)
}

func TestProcessOutputAndExit(t *testing.T) {
	t.Setenv("POSTERN_SOURCE", "inherited")
	got := rig.Run(t, rig.Command{Path: "sh", Args: []string{"-c", `cat; echo "$POSTERN_SOURCE$A" >&2; exit 3`}, Env: []string{"A=a"}, Stdin: "in"})
	if want := (rig.Result{Code: 3, Stdout: "in", Stderr: "a\n"}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
