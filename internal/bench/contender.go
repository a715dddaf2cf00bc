package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

// The contenders. Debezium, like Postern in its place, copies the payload's bytes.
const (
	debeziumThroughput = "debezium"
	debeziumSmallHeap  = "debezium-256m"
	debeziumLatency    = "debezium-latency"
	posternSigned      = "postern"
	posternUnsigned    = "postern-unsigned"
	posternCopying     = "postern-copying"
	noRelay            = "no-relay" // not safe, but what Postgres and Kafka take by themselves
)

var (
	forThroughput = []string{
		"max.batch.size=8192", "max.queue.size=65536", "poll.interval.ms=10",
		"producer.override.linger.ms=20", "producer.override.batch.size=524288", "producer.override.compression.type=lz4",
	}
	forLatency = []string{"poll.interval.ms=1", "producer.override.linger.ms=0"}
)

// contender is a relay with a database of its own.
type contender struct {
	*world
	kind    string
	url     string
	pool    *pgxpool.Pool
	outbox  string
	slot    string
	process *rig.Process
	written int

	aggregateType string
	topic         string
}

// contender makes the database, and does not start the relay.
func (w *world) contender(kind string) *contender {
	c := &contender{world: w, kind: kind, outbox: "postern.outbox", slot: w.name("slot")}
	c.url, c.pool = w.database()
	if kind == posternSigned || kind == posternUnsigned || kind == noRelay {
		w.run("migrate", "--database", c.url)
	} else {
		// The least that Debezium needs, and with json, which is cheaper to decode than its usual jsonb.
		c.outbox = "public.outbox"
		w.exec(c.pool, `CREATE TABLE outbox (id text PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text NOT NULL, type text NOT NULL, payload json)`)
	}
	return c
}

func (c *contender) connector() []string {
	settings := []string{
		"name=outbox", "connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput",
		"database.hostname=127.0.0.1", fmt.Sprint("database.port=", c.postgres.Port), "database.user=postgres",
		"database.dbname=" + c.pool.Config().ConnConfig.Database, "slot.name=" + c.slot, "topic.prefix=" + c.slot,
		"table.include.list=public.outbox", "publication.autocreate.mode=filtered", "extended.headers.enabled=false",
		"transforms=outbox", "transforms.outbox.type=io.debezium.transforms.outbox.EventRouter",
		"key.converter=org.apache.kafka.connect.storage.StringConverter", "value.converter=org.apache.kafka.connect.storage.StringConverter",
	}
	if c.kind == debeziumLatency {
		return append(settings, forLatency...)
	}
	return append(settings, forThroughput...)
}

func (c *contender) launch(flags ...string) {
	flags = append([]string{"relay", "--brokers", strings.Join(c.kafka.Addrs(), ",")}, flags...)
	own := slices.Concat(flags, []string{
		"--database", c.url, "--slot", c.slot, "--registry", c.registry, "--contracts", c.path("contracts"), "--source", source,
	})
	switch c.kind {
	case posternSigned:
		c.process = c.spawn(append(own, "--signing-key", c.path("key"))...)
	case posternUnsigned:
		c.process = c.spawn(append(own, "--unsigned")...)
	case posternCopying:
		file := c.path(c.slot + ".properties")
		check(os.WriteFile(file, []byte(strings.Join(c.connector(), "\n")), 0o600))
		c.process = c.spawn(append(flags, "--debezium-config", file)...)
	default:
		heap := "-Xmx2g"
		if c.kind == debeziumSmallHeap {
			heap = "-Xmx256m"
		}
		c.process = must(rig.StartDebezium(c.ctx, rig.DebeziumConfig{
			Dir: c.path(c.slot), Brokers: c.kafka.Addrs(), Connectors: [][]string{c.connector()}, JVM: []string{"-Xms256m", heap},
		}))
		c.later(c.process.Kill)
	}
}

// start launches the relay and waits until it streams.
func (c *contender) start(flags ...string) {
	c.launch(flags...)
	c.await(c.kind+" streams", func() (streams bool) {
		c.alive()
		return c.pool.QueryRow(c.ctx, `SELECT state = 'streaming' FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
			WHERE slot_name = $1`, c.slot).Scan(&streams) == nil && streams
	})
}

func (c *contender) alive() {
	if c.process.Exited() {
		failf("%s ended:\n%s", c.kind, c.process.LogTail())
	}
}

// newTopic sends the next events to a topic of their own.
func (c *contender) newTopic(partitions int32) {
	c.aggregateType = c.name("t")
	c.topic = "outbox.event." + c.aggregateType
	must(c.admin.CreateTopic(c.ctx, partitions, 1, nil, c.topic))
	topic := c.topic
	c.later(func() { _, _ = c.admin.DeleteTopic(c.ctx, topic) })
}

func (c *contender) write(s shape, events int) {
	c.world.write(c.pool, s, c.outbox, c.aggregateType, c.written+1, events)
	c.written += events
}

// ends returns the topic's end offsets, and their sum.
func (c *contender) ends() (offsets map[int32]kgo.Offset, sum int) {
	for {
		listed, err := c.admin.ListEndOffsets(c.ctx, c.topic)
		if err != nil || listed.Error() != nil || len(listed[c.topic]) == 0 {
			c.sleep(20 * time.Millisecond) // a new topic's partitions take a moment to be led
			continue
		}
		for _, end := range listed[c.topic] {
			sum += int(end.Offset)
		}
		return listed.KOffsets()[c.topic], sum
	}
}

// storedBytes is what a record of the topic takes on the broker's disk.
func (c *contender) storedBytes() int64 {
	var size int64
	for _, dirs := range must(c.admin.DescribeAllLogDirs(c.ctx, nil)) {
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			if p.Topic == c.topic {
				size += p.Size
			}
		})
	}
	_, records := c.ends()
	return size / int64(records)
}

func (c *contender) awaitRecords(total int) {
	c.await(c.kind+" has sent its backlog", func() bool {
		c.alive()
		c.sleep(10 * time.Millisecond)
		_, sum := c.ends()
		return sum >= total
	})
}

// roundTrip writes one event and waits for that one. A count would not do: a relay that was paused
// for long has lost its lease, and first repeats what it had not recorded.
func (c *contender) roundTrip(s shape) {
	defer c.scope()()
	from, _ := c.ends()
	reader := c.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: from}))
	c.write(s, 1)
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	for {
		fetches := reader.PollFetches(ctx)
		check(fetches.Err())
		if slices.ContainsFunc(fetches.Records(), func(r *kgo.Record) bool { return number(r) == c.written }) {
			return
		}
	}
}

// number returns the number in a record's id.
func number(record *kgo.Record) int {
	for _, h := range record.Headers {
		if h.Key == "id" {
			return must(strconv.Atoi(string(h.Value[len(h.Value)-12:])))
		}
	}
	return 0
}

// verify reads the topic from these offsets, and fails unless it has each of the last events once.
func (c *contender) verify(from map[int32]kgo.Offset, events int) {
	defer c.scope()()
	reader := c.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: from}))
	seen := make([]bool, events)
	for read := 0; read < events; {
		fetches := reader.PollFetches(c.ctx)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			i := c.written - number(record)
			if i < 0 || i >= events || seen[i] || len(record.Value) == 0 {
				failf("%s sent event %d twice, empty or unasked", c.kind, number(record))
			}
			seen[i] = true
			read++
		})
	}
}
