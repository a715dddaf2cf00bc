package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/doctor"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

// patient is a desk whose printed fixes are carried out word for word, by an administrator.
type patient struct {
	*desk
	server *rig.Postgres // nil on the shared one
	admin  string        // a superuser's URL
	flags  []string
}

// check returns the named check, once it has the status.
func (p *patient) check(name string, status doctor.Status) (found doctor.Check) {
	p.t.Helper()
	rig.Eventually(p.t, fmt.Sprintf("the check %q is %s", name, status), func() bool { // a reload takes a moment
		checks := deskJSON[doctor.Report](p.desk, append([]string{"doctor"}, p.flags...)...).Checks
		i := slices.IndexFunc(checks, func(c doctor.Check) bool { return c.Name == name && c.Status == status })
		if i >= 0 {
			found = checks[i]
		}
		return i >= 0
	})
	return found
}

func (p *patient) mend(name string, status doctor.Status) {
	p.t.Helper()
	p.carryOut(p.check(name, status).Fix)
	p.check(name, doctor.OK)
}

func (p *patient) carryOut(fix string) {
	p.t.Helper()
	advice, command, _ := strings.Cut(fix, "run ")
	command, _, _ = strings.Cut(command, " (RDS")
	command, restart := strings.CutSuffix(command, " and restart Postgres")
	words := strings.Fields(command)
	tools := map[string]string{"kafka-topics": "org.apache.kafka.tools.TopicCommand", "kafka-configs": "org.apache.kafka.tools.ConfigCommand"}
	switch {
	case words[0] == "postern":
		owner := *p.desk
		owner.database = p.admin
		owner.run(0, "", words[1:]...)
	case words[0] == "curl":
		rig.Output(p.t, rig.Command{Path: "/bin/sh", Args: []string{"-c", command}})
	case tools[words[0]] != "":
		jars, err := rig.KafkaJars(p.t.Context())
		rig.Check(p.t, err)
		java := []string{"-XX:TieredStopAtLevel=1", "-cp", filepath.Join(jars, "*"), tools[words[0]]}
		rig.Output(p.t, rig.Command{Path: rig.Program(p.t, "java"), Args: append(java, words[1:]...)})
	case strings.Contains(advice, "replication=database"):
		p.sqlAt(p.admin+"&replication=database", command)
	default:
		p.sql(command)
	}
	if restart {
		p.restart()
	}
}

func (p *patient) sql(statements string) { p.t.Helper(); p.sqlAt(p.admin, statements) }

func (p *patient) sqlAt(address, statements string) {
	p.t.Helper()
	conn, err := pgx.Connect(p.t.Context(), address)
	rig.Check(p.t, err)
	defer conn.Close(p.t.Context())
	for statement := range strings.SplitSeq(statements, "; ") {
		rig.Check(p.t, conn.PgConn().Exec(p.t.Context(), statement).Close())
	}
}

func (p *patient) restart() {
	rig.Check(p.t, p.server.Stop(rig.Fast))
	rig.Check(p.t, p.server.Start(p.t.Context()))
}

func newPatient(t *testing.T, postgres string, settings ...string) *patient {
	server := rig.NewPostgres(t, rig.PostgresConfig{Bin: rig.Conda(t, postgres), Settings: settings})
	d := &desk{t: t, database: server.URL("postgres"), registry: registrytest.Start(t), contracts: t.TempDir(), topic: rig.Name(t)}
	d.writeContract(1, d.topic, "")
	return &patient{desk: d, server: server, admin: d.database}
}

func TestDoctorsFixesTakeAPlainRoleToAWorkingRelay(t *testing.T) {
	t.Parallel()
	p := newPatient(t, rig.PostgresOldest, "wal_level=replica", "max_replication_slots=0", "max_wal_senders=0")
	p.sql(`CREATE ROLE "Relay" LOGIN`)
	p.database = rig.As(p.admin, "Relay")
	p.run(1, "fix: run ALTER SYSTEM SET wal_level = logical", "doctor")
	for _, name := range []string{"wal_level", "a free slot", "a free WAL sender", "replication privilege"} {
		p.mend(name, doctor.Failed)
	}
	p.carryOut(p.check("producer's tables", doctor.Failed).Fix)
	for _, name := range []string{"schema privilege", "producer's privileges", "table privileges"} {
		p.mend(name, doctor.Failed)
	}
	for name, damage := range map[string]string{
		"publication":       "DROP PUBLICATION postern",
		"inserts published": "ALTER PUBLICATION postern SET (publish = 'delete')",
		"table published":   "ALTER PUBLICATION postern DROP TABLE postern.outbox",
	} {
		p.sql(damage)
		p.mend(name, doctor.Failed)
	}
	p.mend("limit on retained WAL", doctor.Warning)

	p.sql(`INSERT INTO postern.outbox (aggregatetype, aggregateid, type, payload) VALUES ('c', 'a', 'Counted', '{"n": 1}'), ('c', 'b', 'Counted', '{}')`)
	p.startRelay("--retention=1ms")
	p.awaitRelay("the relay works", func(r pipeline.Relay) bool { return r.State == pipeline.Streaming && r.Sent == 1 })
	pool := rig.Pool(t, p.admin)
	rig.Eventually(t, "it prunes", func() (empty bool) {
		rig.Check(t, pool.QueryRow(t.Context(), "SELECT count(*) = 0 FROM postern.outbox").Scan(&empty))
		return empty
	})
	p.run(0, "0 warnings, 0 failed", "doctor")

	p.flags = []string{"--for=consumer"}
	p.mend("consumer's tables", doctor.Failed)
	p.mend("consumer's privileges", doctor.Failed)
	p.flags = []string{"--database", rig.PgBouncer(t, p.database)}
	p.check("direct connection", doctor.Failed)
	p.run(0, "0 failed", append([]string{"doctor", "--for=consumer"}, p.flags...)...)
}

func TestDoctorsFixesKeepTheSlotAlive(t *testing.T) {
	t.Parallel()
	p := newPatient(t, rig.PostgresNewest, "idle_replication_slot_timeout=1d", "max_replication_slots=2")
	p.run(0, "", "migrate")
	p.mend("idle slots kept", doctor.Warning)
	const slot = "postern_postgres"
	relayOnce := func() {
		relay := p.startRelay()
		p.awaitRelay("the relay streams", func(r pipeline.Relay) bool { return r.State == pipeline.Streaming })
		p.check("relay", doctor.OK)
		relay.Terminate(t)
		p.awaitRelay("it has gone", func(r pipeline.Relay) bool { return r.State == pipeline.Stopped })
	}
	relayOnce()

	standby := p.server.Standby(t)
	p.run(1, "this server is a standby", "doctor", "--database", standby.URL("postgres"))
	p.sqlAt(p.admin+"&replication=database", "ALTER_REPLICATION_SLOT "+slot+" (FAILOVER false)")
	p.mend("failover slot", doctor.Warning)
	p.mend("standbys first", doctor.Warning)
	rig.Check(t, standby.Stop(rig.Immediate))
	p.carryOut(p.check("standbys connected", doctor.Failed).Fix)
	p.mend("a free slot for reading ahead", doctor.Warning)
	p.sql("SELECT pg_drop_replication_slot('standby')")

	fill := func(segments int) {
		p.sql(strings.Repeat("SELECT pg_logical_emit_message(false, 'x', ''); SELECT pg_switch_wal(); ", segments) + "SELECT pg_logical_emit_message(true, 'x', '')")
	}
	p.sql("ALTER SYSTEM SET max_slot_wal_keep_size = '96MB'; SELECT pg_reload_conf()")
	p.check("room for WAL", doctor.OK)
	fill(6)
	p.run(0, "Postgres will invalidate slot "+slot, "status")
	p.mend("room for WAL", doctor.Warning)
	p.sql("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'")
	p.restart()
	p.sql("CHECKPOINT")
	p.check("slot", doctor.Failed)
	p.sql("ALTER SYSTEM SET max_slot_wal_keep_size = '1GB'; SELECT pg_reload_conf()")
	relayOnce()
	p.check("slot", doctor.OK)

	p.carryOut(p.check("relay", doctor.Warning).Fix)
	p.run(0, "0 warnings, 0 failed", "doctor")
	p.sql("SELECT pg_create_physical_replication_slot('" + slot + "')") // the name is free again
	p.check("slot's name", doctor.Failed)
}

func TestDoctorsFixesMendTopicsSubjectsAndOffsets(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	p := &patient{desk: d, admin: d.database, flags: []string{"--no-register", "--no-create-topics", "--for=consumer"}}
	p.mend("topic "+d.topic, doctor.Failed)
	client := rig.Client(t, rig.Brokers(t), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	admin := kadm.NewClient(client)
	_, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "unclean.leader.election.enable", Value: new("true")}}, d.topic)
	rig.Check(t, err)
	p.mend("topic "+d.topic+": clean elections", doctor.Warning)

	p.mend("Counted version 1", doctor.Failed)
	registry, err := sr.NewClient(sr.URLs(d.registry))
	rig.Check(t, err)
	rig.Check(t, registry.SetCompatibility(t.Context(), sr.SetCompatibility{Level: sr.CompatNone}, d.topic+"-v1.Counted")[0].Err)
	p.mend("Counted version 1: level", doctor.Warning)

	name := rig.Name(t)
	d.exec("INSERT INTO postern.inbox_offset (consumer, topic, partition, next_offset) VALUES ($1, $2, 0, 0)", name, d.topic)
	rig.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: d.topic}).FirstErr())
	var through kadm.Offsets
	through.AddOffset(d.topic, 0, 1, -1)
	_, err = admin.DeleteRecords(t.Context(), through)
	rig.Check(t, err)
	p.mend("offsets of "+name+" in "+d.topic, doctor.Failed)
	d.exec("INSERT INTO postern.inbox_offset (consumer, topic, partition, next_offset) VALUES ($1, $1, 0, 5)", name)
	p.carryOut(p.check("offsets of "+name+" in "+name, doctor.Warning).Fix)

	schemasWrite(t, d.contracts, "v1.avsc", `{"type": "record", "name": "Counted", "namespace": "v1", "postern": {"topic": "`+d.topic+`"}, "fields": []}`)
	if check := p.check("Counted version 1", doctor.Failed); !strings.Contains(check.Fix, "keep the field") {
		t.Errorf("%+v", check)
	}
}
