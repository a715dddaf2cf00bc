package relay_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/seal"
)

func TestRecordFormat(t *testing.T) {
	f := newFixture(t)
	f.start()
	const payload = `{"note": "é", "n": -3}`
	f.exec(`INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload, headers, created_at)
		VALUES ('e1', 'clock', 'ñ', 'test.Tick', $1::text::json, '{"a": "x\ny", "b": 1.50, "c": null, "d": {"e": 1}}', '2020-02-03 04:05:06.7+01')`, payload)
	f.expect("e1")
	record := f.read()[0]

	registry, err := sr.NewClient(sr.URLs(f.registry))
	rig.Check(t, err)
	schema, err := registry.SchemaByVersion(t.Context(), f.topic+"-test.Tick", 1)
	rig.Check(t, err)
	if want := string(binary.BigEndian.AppendUint32([]byte{0}, uint32(schema.ID))) + "\x05\x04é"; string(record.Value) != want || string(record.Key) != "ñ" {
		t.Errorf("key %q, value %q; want ñ, %q", record.Key, record.Value, want)
	}
	var headers []string
	for _, h := range record.Headers {
		headers = append(headers, h.Key+"="+string(h.Value))
	}
	f.same(headers, []string{
		"id=e1", "ce_specversion=1.0", "ce_id=e1", "ce_source=clock", "ce_type=Tick", "ce_time=2020-02-03T03:05:06.7Z",
		"content-type=application/avro", "postern-version=1",
		"postern-fingerprint=" + string(envelope.AppendFingerprint(nil, "Tick", 1, []byte("ñ"), []byte(payload))),
		"a=x\ny", "b=1.50", "c=", `d={"e": 1}`,
	})
	if time.Since(record.Timestamp) > time.Hour {
		t.Errorf("the record is stamped %s, and would expire with its event's age", record.Timestamp)
	}
}

func TestKeysArePartitionedLikeJava(t *testing.T) {
	f := newFixture(t)
	// murmur2 of each key, from Apache Kafka's UtilsTest.
	hashes := map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107}
	f.start("--partitions=7")
	for key := range hashes {
		f.exec(insertInto+`VALUES ($1, 'clock', $1, 'Tick', '{"n": 1}')`, key)
	}
	rig.Eventually(t, "all arrive", func() bool { return len(f.read()) == len(hashes) })
	for _, record := range f.read() {
		if want := hashes[string(record.Key)] & 0x7fffffff % 7; record.Partition != want {
			t.Errorf("key %s is on partition %d, want %d", record.Key, record.Partition, want)
		}
	}
}

func TestChangedPartitionCountIsReported(t *testing.T) {
	f := newFixture(t)
	relay := f.start()
	f.publish("a1")
	f.expect("a1")
	f.stop(relay)
	admin := kadm.NewClient(rig.Client(t, f.brokers))
	_, err := admin.UpdatePartitions(t.Context(), 3, f.topic)
	rig.Check(t, err)
	rig.Eventually(t, "the broker has the partitions", func() bool {
		topics, _ := admin.ListTopics(kadm.WithAuthorizedOps(t.Context()), f.topic)
		return len(topics[f.topic].Partitions) == 3
	})
	f.start().WaitFor(t, "partition count changed")
}

func TestMissingTopicIsCreatedOrWaitedFor(t *testing.T) {
	f := newFixture(t)
	relay := f.start("--no-create-topics")
	f.publish("a1")
	relay.WaitFor(t, "--no-create-topics is set")
	f.expectParked()
	relay.Kill()

	f.start("--partitions=2")
	f.expect("a1")
	configs, err := kadm.NewClient(rig.Client(t, f.brokers)).DescribeTopicConfigs(t.Context(), f.topic)
	rig.Check(t, err)
	var set []string
	for _, c := range configs[0].Configs {
		if c.Source.String() == "DYNAMIC_TOPIC_CONFIG" {
			set = append(set, c.Key+"="+c.MaybeValue())
		}
	}
	slices.Sort(set)
	f.same(set, []string{"cleanup.policy=delete", "min.insync.replicas=1", "retention.ms=604800000", "unclean.leader.election.enable=false"})
}

func TestContractWithNoTopicFollowsTheAggregateType(t *testing.T) {
	f := newFixture(t)
	aggregate := f.topic
	f.topic = "outbox.event." + aggregate
	rig.Check(t, os.WriteFile(filepath.Join(f.contracts, "Tick.avsc"),
		[]byte(`{"type": "record", "name": "Tick", "fields": [{"name": "n", "type": "long"}]}`), 0o600))
	f.start()
	f.exec(insertInto+`VALUES ('a1', 'no spaces', 'a', 'Tick', '{"n": 1}'), ('b1', $1, 'b', 'Tick', '{"n": 1}')`, aggregate)
	f.expect("b1")
	f.expectParked("a1 failed bad-topic")
}

func TestReplacedKeySignsWithoutARestart(t *testing.T) {
	f := newFixture(t)
	file := filepath.Join(t.TempDir(), "key")
	first, second := keys.New("clock"), keys.New("clock")
	rig.Check(t, first.Save(file))
	relay := f.start("--unsigned=false", "--signing-key", file)
	f.publish("a1")
	f.expect("a1")
	rig.Check(t, second.Save(file+".next"))
	rig.Check(t, os.Rename(file+".next", file))
	relay.WaitFor(t, "signing with a new key")
	f.publish("a2")
	f.expect("a1", "a2")
	for i, key := range []*keys.Private{first, second} {
		record := f.read()[i]
		covered, value, _ := seal.Split(record.Headers)
		proof, err := seal.Parse(value)
		rig.Check(t, err)
		public, err := key.Public().PublicKey()
		rig.Check(t, err)
		if !new(seal.Verifier).Verify(public, &proof, f.topic, record, covered) {
			t.Errorf("record %d does not verify with key %d", i, i)
		}
	}
}

func TestRoleSettingsAndEncodingChangeNoValue(t *testing.T) {
	f, server := privateFixture(t, rig.PostgresConfig{})
	f.exec("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
	f.moveTo(server.URL("latin") + "&client_encoding=UTF8")
	f.postern("migrate")
	f.exec(`ALTER ROLE postgres SET DateStyle = 'SQL, DMY'; ALTER ROLE postgres SET TimeZone = 'Asia/Kolkata';
		ALTER ROLE postgres SET client_encoding = 'LATIN1'`)
	f.url = server.URL("latin")
	const insert = `INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload, created_at)
		VALUES ('%s', 'clock', U&'\00e9', 'Tick', '{"n": 1}', '2020-02-03T04:05:06Z')`
	f.exec(fmt.Sprintf(insert, "from-table"))
	f.start()
	f.exec(fmt.Sprintf(insert, "from-stream"))
	f.expect("from-table", "from-stream")
	for _, record := range f.read() {
		if got := header(record, "ce_time"); got != "2020-02-03T04:05:06Z" || string(record.Key) != "é" {
			t.Errorf("%s has time %s and key %q", header(record, "id"), got, record.Key)
		}
	}
}

func TestColumnsChangeWhileTheRelayLags(t *testing.T) {
	f := newFixture(t)
	f.exec(`CREATE TABLE legacy (extra text, id uuid, aggregatetype varchar(255), aggregateid varchar(255), type varchar(255), payload jsonb)`)
	f.stop(f.start("--table=public.legacy"))
	const insert = `INSERT INTO legacy (id, aggregatetype, aggregateid, type, payload) VALUES ($1, 'clock', 'k', 'Tick', $2)`
	id := func(n int) string { return fmt.Sprintf("00000000-0000-0000-0000-%012d", n) }
	// Incompressible, so that it is stored out of line and an update would leave it out.
	large := query[string](f, "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 3000) n")
	f.exec(insert, id(1), `{"n": 1, "note": "`+large+`"}`)
	f.exec("UPDATE legacy SET extra = 'changed'")
	f.exec("ALTER TABLE legacy DROP COLUMN extra")
	f.exec(insert, id(2), good)
	f.exec("DELETE FROM legacy") // works with no primary key, as only inserts are published
	f.exec("ALTER TABLE legacy ADD COLUMN later int DEFAULT 5")
	f.exec(insert, id(3), good)
	f.start("--table=public.legacy")
	f.expect(id(1), id(2), id(3))
	if !strings.HasSuffix(string(f.read()[0].Value), large) {
		t.Error("the large payload did not arrive whole")
	}
}
