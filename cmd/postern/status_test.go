package main

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/rig"
)

func TestStatusFollowsRelaysAndConsumers(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.publish("1", "a", `{"n": 1}`)
	leader := d.startRelay()
	d.awaitRelay("a relay streams", func(r pipeline.Relay) bool {
		return r.State == pipeline.Streaming && r.Sent == 1 && r.Standbys == 0 && slices.Equal(r.Topics, []string{d.topic})
	})
	standby := d.startRelay()
	d.awaitRelay("another stands by", func(r pipeline.Relay) bool { return r.Leading && r.Standbys == 1 })

	name := rig.Name(t)
	_, stop := d.consume(name, func(string) error { return nil })
	group := func(state string, lag int64) func(pipeline.Snapshot) bool {
		return func(s pipeline.Snapshot) bool {
			return len(s.Groups) == 1 && s.Groups[0].State() == state && *s.Groups[0].Lag == lag && s.Groups[0].Database == s.Databases[0].Name
		}
	}
	d.awaitStatus("the consumer has caught up", group("running", 0))
	d.run(0, "Nothing needs attention", "status")
	stop()
	d.publish("2", "a", `{"n": 2}`)
	d.publish("3", "b", `{"n": 3}`)
	if topic := d.awaitStatus("it falls behind", group("stopped", 2)).Topics[0]; topic.Records != 3 || topic.Partitions != 2 {
		t.Errorf("%+v", topic)
	}
	d.run(0, "is not running, and has 2 records to read", "status")

	standby.Terminate(t)
	leader.Terminate(t)
	d.exec(`INSERT INTO postern.outbox (aggregatetype, aggregateid, type, payload) SELECT 'counter', 'c', 'Counted', '{}' FROM generate_series(4, 1000)`)
	d.exec("ANALYZE postern.outbox")
	d.run(0, "", "backfill", "--key=a", "--no-wait")
	d.awaitRelay("none leads", func(r pipeline.Relay) bool {
		return r.State == pipeline.Stopped && r.LagBytes > 100_000 && r.RetainedWALBytes >= r.LagBytes && len(r.Backfills) == 1
	})
	// Postgres may add a session's own count to that of ANALYZE.
	if outbox := deskJSON[pipeline.Snapshot](d, "status").Databases[0].Outboxes[0]; outbox.Rows < 1000 || outbox.Rows > 2000 || outbox.Bytes < 100_000 {
		t.Errorf("%+v", outbox)
	}
	d.exec("SELECT pg_drop_replication_slot(slot) FROM postern.relays")
	d.run(0, "its slot is gone", "status")
}

func TestStatusSuggestsCommandsThatRun(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.exec("INSERT INTO postern.relays (slot, source, tables, publication, progress) VALUES ($1, 'shop', '{postern.outbox}', 'postern', '0/1')", d.topic)
	if got := deskJSON[pipeline.Snapshot](d, "status").Problems[0].Command; got != "postern doctor" {
		t.Errorf("with the database in the environment, status suggests %q", got)
	}
	given := strings.Replace(d.database, "@", ":hunter2@", 1) + "&sslpassword=hunter2"
	file := filepath.Join(schemasWrite(t, t.TempDir(), "a password", "hunter2"), "a password")
	got := deskJSON[pipeline.Snapshot](d, "status", "--database", given, "--database-password-file", file).Problems[0].Command
	if want := "postern doctor --database '" + d.database + "' --database-password-file '" + file + "'"; got != want {
		t.Fatalf("status suggests %q, want %q", got, want)
	}
	if ran := rig.Run(t, rig.Command{Path: "sh", Args: []string{"-c", `"$0"` + strings.TrimPrefix(got, "postern"), rig.Postern(t)}}); !strings.Contains(ran.Stdout, "ok       connection") {
		t.Errorf("it does not reach the database: %+v", ran)
	}
}

func TestStatusNamesTheReadersOfADeprecatedVersion(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.topic = rig.Topic(t, 1)
	next := rig.Topic(t, 1)
	d.writeContract(1, d.topic, `, "deprecated": "2026-01-01", "sunset": "2026-06-01"`)
	d.writeContract(2, next, "")
	name, brokers := rig.Name(t), rig.Brokers(t)
	admin := kadm.NewClient(rig.Client(t, brokers))
	for _, group := range []string{"-moved", "-stopped"} {
		var offsets kadm.Offsets
		offsets.AddOffset(d.topic, 0, 0, -1)
		rig.Eventually(t, "offsets are committed", func() bool { return admin.CommitAllOffsets(t.Context(), name+group, offsets) == nil })
	}
	rig.Client(t, brokers, kgo.ConsumerGroup(name+"-moved"), kgo.ConsumeTopics(next))
	rig.Client(t, brokers, kgo.ConsumerGroup(name+"-classic"), kgo.ConsumeTopics(d.topic))
	rig.Client(t, brokers, kgo.ConsumerGroup(name+"-modern"), kgo.ConsumeTopics(d.topic), kgo.ServerSideBalancer())
	want := []string{name + "-classic", name + "-modern", name + "-stopped"}
	d.awaitStatus("only the group that has moved is left out", func(s pipeline.Snapshot) bool {
		return len(s.Groups) == 4 && len(s.Deprecated) == 1 && slices.Equal(s.Deprecated[0].Readers, want)
	})
	d.run(0, "Counted version 1 is deprecated (sunset 2026-06-01), and still read by "+strings.Join(want, ", "), "status")
	if got := rig.Output(t, rig.Command{Path: rig.Postern(t), Args: []string{"status", "--contracts", d.contracts}}); !strings.Contains(got, "not known") {
		t.Errorf("without Kafka, nobody can tell who reads it:\n%s", got)
	}
}

func TestStatusShowsWhatIsDownBesideTheRest(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	address, err := url.Parse(d.database)
	rig.Check(t, err)
	refusing, silent := rig.NewProxy(t, address.Host), rig.NewProxy(t, address.Host)
	refusing.Refuse()
	silent.BlackHole()
	args := []string{
		"status", "--brokers", refusing.Addr(), "--registry", "http://me:hunter2@" + refusing.Addr(),
		"--database", rig.PgBouncer(t, d.database), "--database", "postgres://me:hunter2@" + refusing.Addr() + "/other", "--database", rig.Database(t),
	}
	s := deskJSON[pipeline.Snapshot](d, args...)
	if s.Databases[0].Error != "" || len(s.Databases[0].Outboxes) != 1 || s.Databases[1].Error == "" || !strings.Contains(s.Databases[2].Error, "no Postern tables") ||
		s.Kafka.Error == "" || s.Registry.Error == "" || s.Contracts.Count != 1 || len(s.Problems) != 4 {
		t.Errorf("%+v", s)
	}
	if out := d.run(1, "postern.outbox", args...); strings.Contains(out, "hunter2") {
		t.Errorf("a password is shown:\n%s", out)
	}
	d.run(1, "no answer within 200ms", "status", "--database", rig.Via(d.database, silent.Addr()), "--timeout=200ms")
	if got := rig.Run(t, rig.Command{Path: rig.Postern(t), Args: []string{"status"}}); got.Code != 2 {
		t.Errorf("with no part: %+v", got)
	}
}
