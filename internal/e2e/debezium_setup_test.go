package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

const (
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	binaryConverter = "io.debezium.converters.BinaryDataConverter"
	routerOption    = "transforms.outbox."

	defaultOutbox = `CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL,
		aggregateid varchar(255) NOT NULL, type varchar(255) NOT NULL, payload jsonb);`
)

// legacy is a service's database and the file of the Debezium connector that reads it.
type legacy struct {
	t        *testing.T
	url      string
	db       *pgxpool.Pool
	name     string // of the database, the connector and its slot
	tag      string // stands for {t} in SQL and settings, and is part of every topic
	settings []string
}

func newLegacy(t *testing.T, tag, ddl string, settings ...string) *legacy {
	l := &legacy{t: t, url: rig.Database(t), tag: tag}
	l.db = rig.Pool(t, l.url)
	server := l.db.Config().ConnConfig
	l.name = server.Database
	l.settings = []string{
		"name=" + l.name, "slot.name=" + l.name, "topic.prefix=" + tag,
		"connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput", "poll.interval.ms=50",
		"database.hostname=" + server.Host, fmt.Sprint("database.port=", server.Port),
		"database.user=" + server.User, "database.password=" + server.Password, "database.dbname=" + l.name,
		"table.include.list=public.outbox", "topic.creation.default.partitions=3", "topic.creation.default.replication.factor=1",
		"transforms=outbox", routerOption + "type=io.debezium.transforms.outbox.EventRouter",
		"key.converter=" + stringConverter, "value.converter=" + stringConverter,
	}
	for _, setting := range settings {
		l.settings = append(l.settings, strings.ReplaceAll(setting, "{t}", tag))
	}
	l.run(ddl)
	return l
}

// run executes statements in one transaction, and returns how many rows they inserted or selected.
func (l *legacy) run(sql string) (rows int) {
	l.t.Helper()
	conn, err := l.db.Acquire(l.t.Context())
	rig.Check(l.t, err)
	defer conn.Release()
	results, err := conn.Conn().PgConn().Exec(l.t.Context(), strings.ReplaceAll(sql, "{t}", l.tag)).ReadAll()
	rig.Check(l.t, err)
	for _, result := range results {
		if result.CommandTag.Insert() || result.CommandTag.Select() {
			rows += int(result.CommandTag.RowsAffected())
		}
	}
	return rows
}

func (l *legacy) holds(condition string) (holds bool) {
	l.t.Helper()
	rig.Check(l.t, l.db.QueryRow(l.t.Context(), "SELECT ("+condition+") IS TRUE").Scan(&holds))
	return holds
}

func (l *legacy) streaming() bool {
	return l.holds(`SELECT state IN ('catchup', 'streaming') FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
		WHERE slot_name = current_database()`)
}

// relay is the command that stands in for the connector.
func (l *legacy) relay(flags ...string) rig.Command { return l.command("relay", flags...) }

func (l *legacy) command(name string, flags ...string) rig.Command {
	file := filepath.Join(l.t.TempDir(), "connector.properties")
	rig.Check(l.t, os.WriteFile(file, []byte(strings.Join(l.settings, "\n")), 0o600))
	args := []string{name, "--debezium-config", file, "--brokers", strings.Join(rig.Brokers(l.t), ",")}
	return rig.Command{Path: rig.Postern(l.t), Args: append(args, flags...)}
}

func (l *legacy) startRelay(flags ...string) *rig.Process {
	relay := rig.Start(l.t, l.relay(flags...))
	relay.WaitFor(l.t, "msg=streaming")
	return relay
}

// startConnect runs real Debezium for each of the services, in one worker.
func startConnect(t *testing.T, services ...*legacy) *rig.Process {
	config := rig.DebeziumConfig{Dir: t.TempDir(), Brokers: rig.Brokers(t), Worker: []string{
		"offset.flush.interval.ms=500", "producer.enable.idempotence=false",
	}}
	for _, service := range services {
		config.Connectors = append(config.Connectors, service.settings)
	}
	connect, err := rig.StartDebezium(t.Context(), config)
	rig.Check(t, err)
	t.Cleanup(func() {
		if connect.Kill(); t.Failed() {
			t.Logf("log of Kafka Connect:\n%s", connect.LogTail())
		}
	})
	return connect
}

// tap gathers the records of every topic whose name has a tag, by who sent them.
type tap struct {
	mu                sync.Mutex
	debezium, postern []*kgo.Record
}

func newTap(t *testing.T, tag string) *tap {
	client, p := rig.Client(t, rig.Brokers(t), kgo.ConsumeRegex(), kgo.ConsumeTopics(tag), kgo.FetchMaxWait(tapInterval),
		kgo.MetadataMinAge(tapInterval), kgo.MetadataMaxAge(tapInterval)), &tap{}
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	t.Cleanup(func() { cancel(); polling.Wait() })
	polling.Go(func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachRecord(p.add)
		}
	})
	return p
}

const tapInterval = 250 * time.Millisecond

func (p *tap) add(record *kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	record.Headers = slices.DeleteFunc(record.Headers, func(h kgo.RecordHeader) bool { return strings.HasPrefix(h.Key, "__debezium.") })
	if record.ProducerID < 0 { // only Postern's producer is idempotent
		p.debezium = append(p.debezium, record)
	} else {
		p.postern = append(p.postern, record)
	}
}

// records returns what each has sent so far to the topics with a tag.
func (p *tap) records(tag string) (debezium, postern []*kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	other := func(record *kgo.Record) bool { return !strings.Contains(record.Topic, tag) }
	return slices.DeleteFunc(slices.Clone(p.debezium), other), slices.DeleteFunc(slices.Clone(p.postern), other)
}

// await returns Postern's records once there are n.
func (p *tap) await(t *testing.T, n int) (records []*kgo.Record) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(n, " records arrive"), func() bool {
		_, records = p.records("")
		return len(records) >= n
	})
	return records
}
