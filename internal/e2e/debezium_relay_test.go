package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

func (l *legacy) insert(route, key, payload string) {
	l.run(fmt.Sprintf("INSERT INTO outbox (id, aggregatetype, aggregateid, type, payload) VALUES (gen_random_uuid(), %s, %s, 'Placed', %s)",
		sqlText(route), sqlText(key), sqlText(payload)))
}

func (l *legacy) awaitParked(codes string) {
	l.t.Helper()
	rig.Eventually(l.t, "the parked rows are "+codes, func() bool {
		return l.holds("SELECT coalesce(string_agg(code, ' ' ORDER BY seq), '') = " + sqlText(codes) + " FROM postern.parked")
	})
}

func valuesOf(records []*kgo.Record) string {
	var values []string
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return strings.Join(values, " ")
}

func (l *legacy) expectDoctor(code int, want string, flags ...string) {
	l.t.Helper()
	got := rig.Run(l.t, l.command("doctor", append(flags, "--timeout", rig.Patience.String())...))
	if got.Code != code || !strings.Contains(got.Stdout, want) {
		l.t.Errorf("doctor %q: %+v, want exit %d and %q", flags, got, code, want)
	}
}

func TestDoctorChecksAChangeOver(t *testing.T) {
	t.Parallel()
	l := newLegacy(t, rig.Name(t), defaultOutbox, "heartbeat.interval.ms=1000", "table.include.list=")
	for _, want := range []string{"warning  heartbeat.interval.ms", "stop the connector before", "ok       outbox public.outbox", "no publication dbz_publication yet"} {
		l.expectDoctor(0, want)
	}
	rig.Output(t, rig.Command{Path: rig.Postern(t), Args: []string{"doctor", "--database", l.url, "--table", "outbox", "--timeout", rig.Patience.String()}})
	l.run("CREATE ROLE " + l.name + " LOGIN REPLICATION")
	l.expectDoctor(1, "may not create them", "--database", rig.As(l.url, l.name))
	l.startRelay()
	l.expectDoctor(0, "ok       relay")
	l.run("DROP PUBLICATION dbz_publication")
	l.expectDoctor(1, "failed   publication")
}

func TestDebeziumModeRefusesAtTheStart(t *testing.T) {
	t.Parallel()
	l := newLegacy(t, rig.Name(t), defaultOutbox+`ALTER TABLE outbox ADD tags text[], ADD at timestamptz, ADD blob bytea; CREATE TABLE orders (n int);`)
	valid := l.settings
	for setting, want := range map[string]string{
		routerOption + "table.fields.additional.placement=tags:header":  "has type text[]",
		routerOption + "table.fields.additional.placement=at:partition": "32-bit integer",
		routerOption + "table.field.event.timestamp=at":                 "timestamp without time zone",
		routerOption + "table.field.event.payload=blob":                 "use BinaryDataConverter",
		"value.converter=" + binaryConverter:                            "takes only bytea",
		"column.exclude.list=public.outbox.payload":                     `no column "payload"`,
		"table.include.list=":                                           "table public.orders has no column",
		"table.include.list=public.absent":                              "no table of the database matches",
		"database.dbname=absent":                                        "does not exist",
	} {
		l.settings = append(valid[:len(valid):len(valid)], setting)
		if result := rig.Run(t, l.relay()); result.Code != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("with %s: exit %d and %q, want 1 and %q", setting, result.Code, result.Stderr, want)
		}
		l.expectDoctor(1, want)
	}
	if result := rig.Run(t, l.relay("--signing-key", "key")); result.Code != 2 {
		t.Errorf("with a signing key: exit %d, want 2", result.Code)
	}
	if l.holds("SELECT EXISTS (SELECT FROM pg_publication) OR EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())") {
		t.Error("a refused relay left a slot or a publication")
	}
}

func TestDebeziumModeParksWhereDebeziumStops(t *testing.T) {
	t.Parallel()
	l := newLegacy(t, rig.Name(t), defaultOutbox, "topic.creation.default.partitions=-1")
	topics, relay := newTap(t, l.tag), l.startRelay()
	l.insert("{t} not a topic", "a", "1")
	l.insert("{t}", "a", "2") // it may be the same topic once the first is mended
	l.insert("{t}", "b", "3")
	l.awaitParked("bad-topic held")
	if got := valuesOf(topics.await(t, 1)); got != "3" {
		t.Fatalf("sent %s, want 3 alone", got)
	}
	if !strings.Contains(relay.Log(), "partitions=1 ") {
		t.Error("the topic did not get the brokers' number of partitions")
	}
	relay.Terminate(t)
	l.settings = append(l.settings, routerOption+`route.topic.regex=(?<routedByValue>\\S+).*`)
	l.startRelay()
	if got := valuesOf(topics.await(t, 3)); got != "3 1 2" {
		t.Errorf("sent %s, want 3 1 2", got)
	}
}

func TestDebeziumModeOnUpdate(t *testing.T) {
	t.Parallel()
	l := newLegacy(t, rig.Name(t), defaultOutbox, routerOption+"table.op.invalid.behavior=fatal")
	topics, relay := newTap(t, l.tag), l.startRelay()
	l.insert("{t}", "a", "1")
	topics.await(t, 1)
	rig.Eventually(t, "the row is confirmed", func() bool {
		return l.holds("SELECT sent > 0 FROM postern.relays")
	})
	l.run("UPDATE outbox SET payload = '2'")
	l.insert("{t}", "a", "3")
	if code := relay.Wait(t); code != 1 || !strings.Contains(relay.Log(), "set it to warn") {
		t.Fatalf("the relay exited with %d, want 1 and the remedy", code)
	}
	l.settings = append(l.settings, routerOption+"table.op.invalid.behavior=warn")
	l.startRelay().WaitFor(t, "passed over an UPDATE")
	if got := valuesOf(topics.await(t, 2)); got != "1 3" {
		t.Errorf("sent %s, want 1 3", got)
	}
}

func TestDebeziumModeFollowsPartitions(t *testing.T) {
	t.Parallel()
	l := newLegacy(t, rig.Name(t), partitionedOutbox+"CREATE PUBLICATION dbz_publication FOR ALL TABLES; ",
		"table.include.list=public.outbox_.*", "topic.creation.default.partitions=1")
	l.run("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
	topics := newTap(t, l.tag)
	l.insert("{t}", "0", "1")
	l.run("DROP TABLE outbox_1")
	l.startRelay()
	l.run("CREATE TABLE outbox_3 PARTITION OF outbox DEFAULT; DROP TABLE outbox_2")
	l.insert("{t}", "9", "2")
	if got := valuesOf(topics.await(t, 2)); got != "1 2" {
		t.Errorf("sent %s, want the rows of a dropped partition and of a new one", got)
	}
}

// TestDebeziumModeAvro takes its expected keys from Confluent's Python serializer.
func TestDebeziumModeAvro(t *testing.T) {
	t.Parallel()
	registry := registrytest.Start(t)
	client, err := sr.NewClient(sr.URLs(registry))
	rig.Check(t, err)
	id, err := client.RegisterSchema(t.Context(), "orders-value",
		sr.Schema{Schema: `{"type": "record", "name": "Placed", "fields": [{"name": "order", "type": "string"}]}`}, -1, -1)
	rig.Check(t, err)
	l := newLegacy(t, rig.Name(t), strings.Replace(defaultOutbox, "jsonb", "bytea", 1), routerOption+"route.topic.replacement=$1",
		"key.converter=io.confluent.connect.avro.AvroConverter", "key.converter.schema.registry.url="+registry, "value.converter="+binaryConverter)
	const script = `
import sys
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext
url, topic, schema, key = sys.argv[1:]
print(AvroSerializer(SchemaRegistryClient({"url": url}), schema)(key, SerializationContext(topic, "key")).hex(), end="")`
	key := strings.Repeat("ñ", 70)
	confluents := func(topic, schema string) string {
		return rig.Output(t, rig.Command{Path: rig.Python(t), Args: []string{"-c", script, registry, l.tag + topic, schema, key}})
	}
	want := map[string]string{l.tag + "old": confluents("old", `["null", {"type": "string", "connect.version": 7}]`)}
	topics := newTap(t, l.tag)
	l.startRelay("--registry", registry)
	good := fmt.Sprintf(`\x00%08x0261`, id)
	for i, bad := range []string{`\x7b7d`, `\x000000ffff0261`, good[:len(good)-2], good + "00"} {
		l.insert("{t}new", fmt.Sprint(i), bad)
	}
	l.insert("{t}old", key, good)
	l.insert("{t}new", key, good)
	got := map[string]string{}
	for _, record := range topics.await(t, 2) {
		if got[record.Topic] = fmt.Sprintf("%x", record.Key); fmt.Sprintf(`\x%x`, record.Value) != good {
			t.Errorf("the value is %x, want %s", record.Value, good)
		}
	}
	want[l.tag+"new"] = confluents("new", `"string"`)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("keys differ (-Confluent +Postern):\n%s", diff)
	}
	l.awaitParked("bad-payload bad-payload bad-payload bad-payload")
}
