package relay_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
)

func (f *fixture) parkedSeq(id string) string {
	return query[string](f, "SELECT seq::text FROM postern.parked WHERE event_id = $1", id)
}

func (f *fixture) correct(id, payload string) {
	f.Helper()
	seq := query[int64](f, "SELECT seq FROM postern.parked WHERE event_id = $1", id)
	rig.Check(f, parked.Correct(f.Context(), f.pool, seq, []byte(payload), parked.Actor{Name: "test"}))
}

func TestBadRowHoldsBackOnlyItsKey(t *testing.T) {
	f := newFixture(t)
	address := rig.FreeAddr(t)
	relay := f.start()
	f.publish("a1")
	f.insert(f.pool, "a2", bad)
	f.publish("a3", "b1")
	f.insert(f.pool, "a4", bad)
	f.expect("a1", "b1")
	f.expectParked("a2 failed bad-payload", "a3 waiting held", "a4 failed bad-payload")
	if stored := query[string](f, "SELECT convert_from(payload, 'UTF8') FROM postern.parked WHERE event_id = 'a2'"); stored != bad {
		t.Errorf("stored %s", stored)
	}

	f.stop(relay)
	f.publish("a5", "b2")
	f.start("--listen", address)
	f.expect("a1", "b1", "b2")
	f.eventuallyServes(address, "/metrics", http.StatusOK, `postern_relay_parked{slot="`+f.slot+`"} 4`)

	// Out of turn, a mended row still waits.
	f.correct("a4", `{"n": 4}`)
	f.expectParked("a2 failed bad-payload", "a3 waiting held", "a4 waiting bad-payload", "a5 waiting held")
	f.postern("parked", "retry", f.parkedSeq("a2"))
	f.until("it fails again", "SELECT attempts = 2 AND state = 'failed' FROM postern.parked WHERE event_id = 'a2'")
	f.postern("parked", "discard", f.parkedSeq("a2"))
	f.expectParked()
	f.publish("a6")
	want := []string{"a1", "b1", "b2", "a3", "a4", "a5", "a6"}
	f.expect(want...)

	// Sent again, the discarded row stays out and the corrected one stays corrected.
	if report := f.postern("backfill", "--key=a"); !strings.Contains(report, "6") {
		t.Errorf("backfill said %s", report)
	}
	f.publish("b3")
	f.expect(append(want, "a1", "a3", "a4", "a5", "a6", "b3")...)
	f.expectParked()
	if first, again := f.read()[4], f.read()[9]; !bytes.Equal(first.Value, again.Value) ||
		header(first, "postern-fingerprint") != header(again, "postern-fingerprint") {
		t.Error("the corrected row was sent again with other content")
	}
}

func TestRepeatedRowDoesNotWaitBehindALaterOne(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	f.stop(f.start())
	f.exec("SELECT pg_copy_logical_replication_slot($1, 'earlier')", f.slot)
	slow, tx := f.begin(), f.begin()
	f.insert(slow, "a-slow", good) // numbered first and committed last, so it must wait
	f.publish("a1")
	f.insert(tx, "a2", good)
	f.insert(tx, "a3", bad)
	f.insert(tx, "a4", good)
	rig.Check(t, tx.Commit(t.Context()))
	relay := f.start()
	f.expectParked("a3 failed bad-payload", "a4 waiting held")
	f.stop(relay)

	// As after a crash between parking and recording.
	f.exec("UPDATE postern.relays SET progress = (SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 'earlier')")
	f.dropSlot()
	f.exec("SELECT pg_copy_logical_replication_slot('earlier', $1)", f.slot)
	rig.Check(t, slow.Commit(t.Context()))
	f.publish("b1")
	f.start()
	f.expect("a1", "a2", "a1", "a2", "b1")
	f.expectParked("a3 failed bad-payload", "a4 waiting held", "a-slow waiting held")

	f.postern("backfill", "--key=a")
	f.publish("b2")
	f.expect("a1", "a2", "a1", "a2", "b1", "a1", "a2", "b2")
}

func TestEachKindOfBadRowIsParked(t *testing.T) {
	f := newFixture(t)
	f.start()
	const insert = `INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload, version, headers, created_at) VALUES `
	f.exec(insert + `
		('a', 'clock', 'a', 'Tock', '{"n": 1}', 1, NULL, now()),
		('b', 'clock', 'b', 'Tick', '{"n": 1}', 2, NULL, now()),
		('c', 'clock', 'c', 'Tick', '{"n": 1, "secret": 2}', 1, NULL, now()),
		('d', 'clock', 'd', 'Tick', '{"n": 1, "n": 2}', 1, NULL, now()),
		('e', 'clock', 'e', 'Tick', '{"n": 1}', 1, '{"CE_type": "Other"}', now()),
		('f', 'clock', 'f', 'Tick', '{"n": 1}', 1, '[]', now()),
		('g', 'clock', 'g', 'Tick', '{"n": 1}', 1, NULL, 'infinity'),
		('', 'clock', 'h', 'Tick', '{"n": 1}', 1, NULL, now()),
		('i', 'clock', 'i', 'postern.tombstone', '{"topic": "someone-elses"}', 1, NULL, now()),
		('j', 'clock', '', 'Tick', '{"n": 1}', 1, 'null', now())`)
	f.expect("j")
	f.expectParked("a failed unknown-contract", "b failed unknown-contract", "c failed bad-payload", "d failed bad-payload",
		"e failed bad-row", "f failed bad-row", "g failed bad-row", " failed bad-row", "i failed bad-topic")
}

func TestNewContractRetriesWhatWasParked(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.exec(insertRow, "a1", "Tock", good)
	f.publish("a2", "b1")
	f.expect("b1")
	f.expectParked("a1 failed unknown-contract", "a2 waiting held")
	f.contract("Tock", "")
	f.expect("b1", "a1", "a2")
	f.expectParked()
}

func TestRetryThatFailsForAnotherReasonIsReported(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.insert(f.pool, "a1", bad)
	f.expectParked("a1 failed bad-payload")
	f.exec("UPDATE postern.parked SET code = 'too-large'")
	if result := rig.Run(t, f.command("parked", "retry", "--code=too-large", "--wait")); result.Code != 1 || !strings.Contains(result.Stdout, "bad-payload") {
		t.Errorf("got %+v", result)
	}
}

func TestTooLargeRowGoesOnceTheTopicTakesIt(t *testing.T) {
	f := newFixture(t)
	f.start()
	large := query[string](f, "SELECT json_build_object('n', 1, 'note', string_agg(md5(n::text), ''))::text FROM generate_series(1, 50000) n")
	tx := f.begin()
	f.insert(tx, "a1", good)
	f.insert(tx, "a2", large)
	f.insert(tx, "a3", good)
	f.insert(tx, "b1", good)
	rig.Check(t, tx.Commit(t.Context()))
	f.expect("a1", "b1")
	f.expectParked("a2 failed too-large", "a3 waiting held")

	admin := kadm.NewClient(rig.Client(t, f.brokers))
	_, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("3000000")}}, f.topic)
	rig.Check(t, err)
	rig.Eventually(t, "the row is sent", func() bool {
		_, err := parked.MarkRetry(t.Context(), f.pool, parked.Filter{}, parked.Actor{})
		return err == nil && len(f.read()) > 2
	})
	f.expect("a1", "b1", "a2", "a3")
}

func TestNoRecordOvertakesOneThatKafkaRefuses(t *testing.T) {
	f := newFixture(t)
	refuseProduce(f.fakeKafka(), func(raw []byte) *kerr.Error {
		var batch kmsg.RecordBatch
		_ = batch.ReadFrom(raw)
		records, _ := kgo.DefaultDecompressor().Decompress(batch.Records, kgo.CompressionCodecType(batch.Attributes&7))
		if bytes.Contains(records, []byte("unwanted")) {
			return kerr.InvalidRecord
		}
		return nil
	})
	f.start()
	tx := f.begin()
	f.insert(tx, "a1", good)
	f.insert(tx, "a2", `{"n": 1, "note": "unwanted"}`)
	f.insert(tx, "b1", good)
	f.insert(tx, "a3", good)
	rig.Check(t, tx.Commit(t.Context()))
	f.publish("a4", "b2")
	f.expect("a1", "b1", "b2")
	f.expectParked("a2 failed refused-by-kafka", "a3 waiting held", "a4 waiting held")
	f.correct("a2", good)
	f.expect("a1", "b1", "b2", "a2", "a3", "a4")
}

// failMany writes rows of a type with no contract, over so many keys, and then a good one.
func (f *fixture) failMany(rows, keys int) (ids []string) {
	f.exec(insertInto+`SELECT n, 'clock', n % $2, 'Tock', '{"n": 1}' FROM generate_series(1, $1::int) n`, rows, keys)
	for n := range rows {
		ids = append(ids, fmt.Sprint(n+1))
	}
	return ids
}

func TestBadDeployHaltsUntilTheContractsChange(t *testing.T) {
	f := newFixture(t)
	relay := f.start()
	ids := f.failMany(6000, 200)
	relay.WaitFor(t, "waiting for an operator")
	relay.Kill()
	f.start().WaitFor(t, "waiting for an operator")
	if n := query[int](f, "SELECT count(*) FROM postern.parked"); n != 999 {
		t.Errorf("%d rows are parked, want the 999 before the halt", n)
	}
	f.contract("Tock", "")
	last := map[string]int{} // per key, of first deliveries
	seen, firsts := 0, 0
	rig.Eventually(t, "every row arrives", func() bool {
		for _, record := range f.read()[seen:] {
			seen++
			n, _ := strconv.Atoi(header(record, "id"))
			if previous := last[string(record.Key)]; n > previous+200 {
				t.Fatalf("key %s has %d after %d", record.Key, n, previous)
			} else if n > previous {
				last[string(record.Key)], firsts = n, firsts+1
			}
		}
		return firsts == len(ids)
	})
	f.expectParked()
}

func TestOperatorOverrulesAHalt(t *testing.T) {
	f := newFixture(t)
	relay := f.start()
	f.failMany(6000, 200)
	f.publish("a1")
	relay.WaitFor(t, "waiting for an operator")
	f.postern("parked", "resume")
	f.expect("a1")
	f.until("all are parked", "SELECT count(*) = 6000 FROM postern.parked")
}

func TestFailuresOfFewKeysDoNotHalt(t *testing.T) {
	f := newFixture(t)
	f.start()
	ids := f.failMany(10_000, 1)
	f.publish("a1")
	f.expect("a1")
	f.contract("Tock", "")
	f.expect(append([]string{"a1"}, ids...)...)
}
