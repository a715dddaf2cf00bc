package relay_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/postern/postern/internal/rig"
)

// eachPostgres runs a test on the oldest, the installed and the newest Postgres.
func eachPostgres(t *testing.T, test func(*fixture)) {
	t.Helper()
	t.Parallel()
	for name, build := range map[string]string{"oldest": rig.PostgresOldest, "installed": "", "newest": rig.PostgresNewest} {
		t.Run(name, func(t *testing.T) {
			var config rig.PostgresConfig
			if build != "" {
				config.Bin = rig.Conda(t, build)
			}
			f, _ := privateFixture(t, config)
			test(f)
		})
	}
}

// deliverAndStop leaves a stopped relay that knows the event to be delivered.
func (f *fixture) deliverAndStop(id string) {
	f.Helper()
	f.publish(id)
	relay := f.start()
	f.arrived(id)
	f.until("a mark is taken", "SELECT count(*) > 0 FROM postern.marks")
	f.exec("SELECT pg_logical_emit_message(true, 'other', repeat('x', 300000))")
	f.confirmed(f.now())
	f.stop(relay)
}

func TestGapsAreCoveredFromTheOutbox(t *testing.T) {
	eachPostgres(t, func(f *fixture) {
		var want []string
		// Each fault comes between two events, and only those are sent again.
		for _, fault := range []struct {
			name, says    string
			before, after func()
		}{
			{"dropped", "the slot is gone", f.dropSlot, func() {}},
			{"recreated", "made again", f.dropSlot, func() { f.exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", f.slot) }},
			{"invalidated", "invalidated the slot", func() {}, func() {
				f.exec("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'")
				f.exec("SELECT pg_reload_conf()")
				rig.Eventually(f, "the slot is lost", func() bool {
					f.exec("SELECT pg_logical_emit_message(true, 'other', 'x'), pg_switch_wal()")
					f.exec("CHECKPOINT")
					return f.slotState().Lost
				})
				f.exec("ALTER SYSTEM RESET max_slot_wal_keep_size")
				f.exec("SELECT pg_reload_conf()")
			}},
			{"unpublished", "left the publication", func() { f.exec("DROP PUBLICATION postern") }, func() {
				f.refused(f.launch(), "there is no publication postern")
				f.postern("migrate", "--for", "producer")
			}},
		} {
			f.deliverAndStop("a-before-" + fault.name)
			fault.before()
			f.publish("a-during-" + fault.name)
			fault.after()
			f.publish("a-after-" + fault.name)
			relay := f.start()
			relay.WaitFor(f, fault.says)
			want = append(want, "a-before-"+fault.name, "a-during-"+fault.name, "a-after-"+fault.name)
			f.expect(want...)
			f.stop(relay)
		}
		// Reading ahead differs between versions too.
		want = append(want, f.fill(1, 25_000, 500)...)
		f.start().WaitFor(f, "caught up")
		f.expect(want...)
	})
}

func TestTableThatLeavesThePublicationWhileStreaming(t *testing.T) {
	eachPostgres(t, func(f *fixture) {
		relay := f.start()
		f.exec("ALTER PUBLICATION postern DROP TABLE postern.outbox;" + insertInto + `VALUES ('a1', 'clock', 'a', 'Tick', '{"n": 1}');
			ALTER PUBLICATION postern ADD TABLE postern.outbox`)
		f.publish("b1") // so that the relay has progress to record
		f.arrived("a1")
		relay.WaitFor(f, "found a gap")

		// The newest Postgres only warns of this, and skips the rows.
		f.exec("DROP PUBLICATION postern")
		f.publish("a2")
		f.refused(relay, "there is no publication postern", "CREATE PUBLICATION")
		f.postern("migrate")
		f.start()
		f.arrived("a2")
	})
}

func TestUncoveredGapStopsTheRelay(t *testing.T) {
	for name, test := range map[string]struct{ fault, says string }{
		"deleted":   {"DELETE FROM postern.outbox WHERE id = 'a2'", "something other than Postern has deleted rows"},
		"truncated": {"TRUNCATE postern.outbox", "something other than Postern has deleted rows"},
		"replaced":  {"DROP TABLE postern.outbox", "the table that held them was dropped"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.deliverAndStop("a1")
			f.dropSlot()
			f.publish("a2")
			f.exec(test.fault)
			f.exec(f.postern("migrate", "--print"))
			f.publish("a3")
			relay := f.launch("--accept-gap=0/1")
			f.refused(relay, "may be missing", test.says)
			f.start(strings.Fields(regexp.MustCompile(`--accept-gap \S+`).FindString(relay.Log()))...)
			f.expect("a1", "a3")
		})
	}
}

func TestRestoreIntoAnotherCluster(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	// The recorded position and the rows' transaction ids then lie in the new cluster's future.
	for range 5 {
		f.exec("SELECT pg_logical_emit_message(true, 'other', 'x'), pg_switch_wal()")
	}
	f.exec("DO $$ BEGIN FOR i IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$")
	f.deliverAndStop("a1")
	f.publish("a2")
	dump := rig.Output(t, rig.Command{Path: filepath.Join(filepath.Dir(rig.Psql(t)), "pg_dump"), Args: []string{f.url}})
	f.moveTo(rig.NewPostgres(t, rig.PostgresConfig{}).Database(t))
	rig.Output(t, rig.Command{Path: rig.Psql(t), Args: []string{"-v", "ON_ERROR_STOP=1", f.url}, Stdin: dump})
	f.start("--retention=1ms").WaitFor(t, "restored")
	f.publish("a3")
	f.expectFirsts("a1", "a2", "a3")
	f.until("restored rows are pruned too", "SELECT count(*) = 0 FROM postern.outbox")
}

// failOver stops the primary, once the standby has all of it, and leads the relay to the promoted standby.
func (f *fixture) failOver(primary, standby *rig.Postgres, proxy *rig.Proxy) {
	f.Helper()
	f.until("the standby has caught up", "SELECT bool_or(replay_lsn >= $1) FROM pg_stat_replication WHERE application_name NOT LIKE 'postern%'", f.now())
	rig.Check(f, primary.Stop(rig.Immediate))
	rig.Check(f, standby.Promote(f.Context()))
	f.moveTo(rig.Via(f.url, standby.Addr()))
	proxy.Retarget(standby.Addr())
}

func TestFailoverWithoutTheSlot(t *testing.T) {
	f, primary := privateFixture(t, rig.PostgresConfig{})
	standby, proxy := primary.Standby(t), rig.NewProxy(t, primary.Addr())
	relay := f.start("--database", rig.Via(f.url, proxy.Addr()))
	f.publish("a1")
	f.expect("a1")
	proxy.Refuse()
	f.publish("a2")
	f.failOver(primary, standby, proxy)
	f.publish("a3")
	proxy.Heal()
	f.expectFirsts("a1", "a2", "a3")
	relay.WaitFor(t, "the slot is gone")
}

func TestFailoverSlotSurvivesAndNeverRunsAhead(t *testing.T) {
	f, primary := privateFixture(t, rig.PostgresConfig{Bin: rig.Conda(t, rig.PostgresNewest)})
	standby, proxy := primary.Standby(t, "sync_replication_slots=on"), rig.NewProxy(t, primary.Addr())
	f.exec("ALTER SYSTEM SET synchronized_standby_slots = 'standby'")
	f.exec("SELECT pg_reload_conf()")
	via := rig.Via(f.url, proxy.Addr())
	f.stop(f.start("--database", via))

	// Kafka holds the relay up while it reads ahead, with a full queue. Then the standby falls behind.
	refusal := failProduce(f.fakeKafka(), kerr.NotEnoughReplicas)
	want := append(f.fillQueue(), f.fill(1, 25_000, 500)...)
	f.until("the standby has the backlog", "SELECT restart_lsn >= $1 FROM pg_replication_slots WHERE slot_name = 'standby'", f.now())
	relay := f.start("--database", via)
	relay.WaitFor(t, "reading ahead")
	rig.Check(t, standby.Stop(rig.Fast))
	late := f.fill(25_001, 50_000, 500)
	refusal.Store(nil)
	relay.WaitFor(t, "waiting for a standby")
	if got := f.arrived("1"); len(got) > len(want) {
		t.Fatalf("%d events were sent that the standby lacks", len(got)-len(want))
	}
	rig.Check(t, standby.Start(t.Context()))
	want = append(want, late...)
	f.expect(want...)

	replica := rig.Pool(t, rig.Via(f.url, standby.Addr()))
	rig.Eventually(t, "the standby keeps the slot", func() (kept bool) {
		f.exec("SELECT pg_log_standby_snapshot(), pg_logical_emit_message(true, 'other', repeat('x', 30000))")
		_ = replica.QueryRow(t.Context(), "SELECT synced AND NOT temporary FROM pg_replication_slots WHERE slot_name = $1", f.slot).Scan(&kept)
		return kept
	})
	f.failOver(primary, standby, proxy)
	f.publish("after")
	f.expect(append(want, "after")...)
	if relay.WaitFor(t, "Postgres failed over"); strings.Contains(relay.Log(), "found a gap") {
		t.Error("the failover slot was not used")
	}
}
