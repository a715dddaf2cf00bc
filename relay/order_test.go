package relay_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/postern/postern/internal/rig"
)

func TestOnlyCommittedRowsGoInCommitOrder(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{Settings: []string{"logical_decoding_work_mem=64kB"}})
	relay := f.start()
	early, undone := f.begin(), f.begin()
	f.insert(early, "a-early", good)
	f.insert(undone, "a-undone", good)
	_, err := early.Exec(t.Context(), `SAVEPOINT s; `+insertInto+
		`SELECT n, 'clock', 'a', 'Tick', '{"n": 1}' FROM generate_series(1, 2000) n; ROLLBACK TO s`)
	rig.Check(t, err)
	f.publish("a-late")
	f.expect("a-late")

	// The open transaction's rows lie before the position at which the relay stops.
	f.stop(relay)
	rig.Check(t, undone.Rollback(t.Context()))
	rig.Check(t, early.Commit(t.Context()))
	// Rows of one COPY share a position.
	_, err = f.pool.CopyFrom(t.Context(), pgx.Identifier{"postern", "outbox"}, []string{"id", "aggregatetype", "aggregateid", "type", "payload"},
		pgx.CopyFromRows([][]any{{"c1", "clock", "c", "Tick", good}, {"c2", "clock", "c", "Tick", good}, {"c3", "clock", "c", "Tick", good}}))
	rig.Check(t, err)
	f.start()
	f.expect("a-late", "a-early", "c1", "c2", "c3")
}

// A commit that begins exactly where the last one ended must survive a stop between the two.
func TestStopsBetweenAdjacentCommitsLoseAndRepeatNothing(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	f.stop(f.start())
	first, second := f.begin(), f.begin()
	f.insert(first, "a1", good)
	f.insert(second, "a2", good)
	rig.Check(t, first.Commit(t.Context()))
	rig.Check(t, second.Commit(t.Context()))
	// Standing just after the first commit, by the server's own account, is where a relay that had sent only it would be.
	f.exec(`UPDATE postern.relays SET progress = (SELECT min(lsn) FROM pg_logical_slot_peek_binary_changes(
		$1, NULL, NULL, 'proto_version', '1', 'publication_names', 'postern') WHERE get_byte(data, 0) = ascii('C')
		AND xid::text = (SELECT xid::text FROM postern.outbox WHERE id = 'a1'))`, f.slot)
	relay := f.start()
	f.expect("a2")
	f.stop(relay)
	f.publish("a3")
	f.start()
	f.expect("a2", "a3")
}

func TestBacklogIsReadAheadInOrder(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	f.stop(f.start())
	ids := append(f.fill(1, 10_000, 1), f.fill(10_001, 60_000, 1000)...)
	relay := f.start()
	relay.WaitFor(t, "caught up")
	ids = append(ids, f.fill(60_001, 60_010, 1)...)
	f.expect(ids...)
	f.confirmed(f.now())
	f.until("the copy of the slot is gone", "SELECT count(*) = 1 FROM pg_replication_slots")
}

func TestKillsWhileReadingAheadLoseNothing(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	f.stop(f.start())
	ids := f.fill(1, 60_000, 100)
	for _, id := range []string{"1", "15000"} {
		relay := f.launch()
		f.arrived(id)
		relay.Kill()
	}
	f.start()
	f.expectFirsts(ids...)
}

func TestBacklogIsStreamedWhenNoSlotIsFree(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{Settings: []string{"max_replication_slots=1"}})
	f.stop(f.start())
	ids := f.fill(1, 30_000, 1000)
	f.start().WaitFor(t, "cannot read ahead")
	f.expect(ids...)
}

func TestHugeTransactionPassesInLittleMemory(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	rows := 350_000 // more bytes than the limit, as Postgres sends them
	if rig.Long() {
		rows = 2_000_000
	}
	relay := f.start()
	f.exec(insertInto+`SELECT n, 'clock', n % 100, 'Tick', json_build_object('n', n, 'note', repeat('x', 200))
		FROM generate_series(1, $1::int) n`, rows)
	admin := kadm.NewClient(rig.Client(t, f.brokers))
	rig.Eventually(t, "every row is in Kafka", func() bool {
		ends, _ := admin.ListEndOffsets(t.Context(), f.topic)
		return ends[f.topic][0].Offset == int64(rows)
	})
	if runtime.GOOS != "linux" {
		return
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", relay.PID()))
	rig.Check(t, err)
	peakKB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	rig.Check(t, err)
	if t.Logf("peak memory %d MB", peakKB/1000); peakKB > 100_000 {
		t.Error("the relay must stay under 100 MB")
	}
}

func TestRowsFromBeforeTheFirstStart(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	ids := f.fill(1, 45_000, 5000)
	open := f.begin()
	f.insert(open, "open", good)
	relay := f.launch()
	relay.WaitFor(t, "a new slot waits for every transaction")
	rig.Check(t, open.Commit(t.Context()))

	f.arrived("1")
	relay.Kill() // with the slot made, and the table's rows not all sent
	f.publish("after")
	f.start()
	f.expectFirsts(append(ids, "open", "after")...)
}

func TestSendingTheTableReadsEachRowOnce(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{Settings: []string{"autovacuum=off"}})
	const rows = 100_000
	f.fill(1, rows, rows)
	f.start().WaitFor(t, "sent rows from the table")
	const read = "(SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'outbox')"
	f.until("the reader has reported", "SELECT "+read+" >= $1", rows)
	if n := query[int](f, "SELECT "+read); n > rows*11/10 {
		t.Errorf("%d rows were read to send %d", n, rows)
	}
}

func TestAnotherToolsTableNeedsAStart(t *testing.T) {
	for start, want := range map[string]string{"beginning": "old new", "now": "new"} {
		t.Run(start, func(t *testing.T) {
			f := newFixture(t)
			f.exec(`DROP SCHEMA postern CASCADE;
				CREATE TABLE "Old Box" (id text, aggregatetype text, aggregateid text, type text, payload jsonb) PARTITION BY LIST (type);
				CREATE TABLE leaf PARTITION OF "Old Box" DEFAULT`)
			const table, insert = `--table=public."Old Box"`, `INSERT INTO "Old Box" VALUES ($1, 'clock', 'k', 'Tick', '{"n": 1}')`
			f.exec(insert, "old")
			f.refused(f.launch(table), "already has rows", "--start beginning")
			relay := f.start(table, "--start="+start)
			f.stop(relay)
			f.exec(insert, "new")
			f.start(table)
			f.expect(strings.Fields(want)...)
		})
	}
}
