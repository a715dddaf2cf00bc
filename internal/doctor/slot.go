package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/preflight"
)

// slotTarget is the slot to check, and its relay's record if one has run.
type slotTarget struct {
	name   string
	record ledger.Relay
}

// recall finds the record. If the name is only the default, the slot that has served the table counts too.
func (t *slotTarget) recall(ctx context.Context, db parked.DB, isDefault bool, tables []preflight.Table) error {
	records, err := ledger.Relays(ctx, db)
	i := slices.IndexFunc(records, func(r ledger.Relay) bool { return r.Slot == t.name })
	if i < 0 && isDefault {
		i = slices.IndexFunc(records, func(r ledger.Relay) bool {
			return slices.ContainsFunc(tables, func(table preflight.Table) bool { return slices.Contains(r.Tables, table.Name) })
		})
	}
	if i >= 0 {
		t.name, t.record = records[i].Slot, records[i]
	}
	return err
}

// replication is the server's settings, and its room for one more relay.
type replication struct {
	version                      int
	maxSlots, otherSlots         int
	maxSenders, otherSenders     int
	keepMB                       int64
	idleTimeout                  string   // empty before Postgres 18
	standbys, listed, unanswered []string // physical slots: all, those in synchronized_standby_slots, and the idle of these
	failover                     bool
}

func readReplication(ctx context.Context, db parked.DB, slot string) (r replication, err error) {
	err = db.QueryRow(ctx, `
		WITH listed AS (
			SELECT lower(btrim(name, ' "')) AS name FROM string_to_table(current_setting('synchronized_standby_slots', true), ',') name),
		physical AS (SELECT slot_name::text, active FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT temporary)
		SELECT current_setting('server_version_num')::int,
			current_setting('max_replication_slots')::int,
			(SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $1 AND NOT (temporary AND slot_name LIKE 'postern\_ahead\_%')),
			current_setting('max_wal_senders')::int,
			(SELECT count(*) FROM pg_stat_replication WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active_pid = pid)),
			(SELECT setting::bigint FROM pg_settings WHERE name = 'max_slot_wal_keep_size'),
			coalesce(current_setting('idle_replication_slot_timeout', true), ''),
			ARRAY(SELECT slot_name FROM physical WHERE active ORDER BY 1), ARRAY(TABLE listed),
			ARRAY(TABLE listed EXCEPT SELECT slot_name FROM physical WHERE active),
			EXISTS (SELECT FROM pg_replication_slots s WHERE slot_name = $1 AND to_jsonb(s) ->> 'failover' = 'true')`, slot).
		Scan(&r.version, &r.maxSlots, &r.otherSlots, &r.maxSenders, &r.otherSenders, &r.keepMB, &r.idleTimeout,
			&r.standbys, &r.listed, &r.unanswered, &r.failover)
	return r, err
}

func reload(setting, value string) string {
	return fmt.Sprintf("run ALTER SYSTEM SET %s = '%s'; SELECT pg_reload_conf()", setting, value)
}

func restart(setting string, value int) string {
	return fmt.Sprintf("run ALTER SYSTEM SET %s = %d and restart Postgres", setting, value)
}

func (e *exam) slot(ctx context.Context, db parked.DB, target slotTarget) error {
	r, err := readReplication(ctx, db, target.name)
	if err != nil {
		return err
	}
	slot, err := ledger.ReadSlot(ctx, db, target.name)
	if err != nil {
		return err
	}
	e.room(r)
	if !e.expect(Failed, "slot's name", slot.Here || !slot.Exists, "slot "+target.name+" belongs to another database or tool", "give the relay another --slot") {
		return nil
	}
	if target.record.Slot != "" {
		relay, err := pipeline.ReadRelay(ctx, db, target.record)
		if err != nil {
			return err
		}
		e.relay(relay, slot)
		e.topics = append(e.topics, relay.Topics...)
	}
	e.expect(Warning, "limit on retained WAL", r.keepMB >= 0, "max_slot_wal_keep_size is unlimited, so a relay that stays away can fill the disk",
		"with a size that the disk has room for, "+reload("max_slot_wal_keep_size", "50GB"))
	if r.idleTimeout != "" {
		e.expect(Warning, "idle slots kept", r.idleTimeout == "0", "Postgres invalidates the slot once the relay has been away for "+r.idleTimeout,
			reload("idle_replication_slot_timeout", "0"))
	}
	if r.version >= 170000 && len(r.standbys)+len(r.listed) > 0 {
		e.failover(r, target.name, slot.Exists)
	}
	return nil
}

func (e *exam) room(r replication) {
	const spare = 4
	fix := restart("max_replication_slots", r.otherSlots+spare)
	used := fmt.Sprintf("others use %d of the %d replication slots", r.otherSlots, r.maxSlots)
	if e.expect(Failed, "a free slot", r.otherSlots < r.maxSlots, used, fix) {
		e.expect(Warning, "a free slot for reading ahead", r.otherSlots+1 < r.maxSlots, used+", so the relay cannot copy its own to catch up faster", fix)
	}
	e.expect(Failed, "a free WAL sender", r.otherSenders < r.maxSenders,
		fmt.Sprintf("others use %d of the %d WAL senders", r.otherSenders, r.maxSenders), restart("max_wal_senders", r.otherSenders+spare))
}

func (e *exam) relay(r pipeline.Relay, slot ledger.Slot) {
	if e.expect(Failed, "slot", r.SlotFault == "", "relay "+r.Slot+": "+r.SlotFault,
		"start the relay: it makes the slot again and sends the outbox's rows, or stops and says what may be missing") && slot.SafeWALBytes != nil {
		e.expect(Warning, "room for WAL", !r.NearWALLimit(),
			fmt.Sprintf("slot %s keeps %s of WAL, and Postgres will invalidate it after %s more",
				r.Slot, display.Bytes(r.RetainedWALBytes), display.Bytes(max(*slot.SafeWALBytes, 0))),
			"let the relay catch up; to gain time, if the disk has room, "+reload("max_slot_wal_keep_size", fmt.Sprint(2*r.RetainedWALBytes>>20, "MB")))
	}
	switch r.State {
	case pipeline.Stopped:
		e.expect(Warning, "relay", false, "no relay leads slot "+r.Slot, "start one; if it is retired, "+
			fmt.Sprintf("run DELETE FROM postern.relays WHERE slot = '%[1]s'; "+
				"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '%[1]s'", strings.ReplaceAll(r.Slot, "'", "''")))
	case pipeline.Halted:
		e.expect(Failed, "relay", false, "the relay has halted, since every row fails", "mend the contracts, or run postern parked resume")
	default:
		e.expect(Failed, "relay", r.State != pipeline.Waiting, "the relay is "+r.WaitingFor, "mend that, and it goes on by itself")
	}
}

func (e *exam) failover(r replication, name string, exists bool) {
	const setting = "synchronized_standby_slots"
	e.expect(Warning, "failover slot", r.failover || !exists, "slot "+name+" is not copied to standbys, so a promotion loses it",
		"stop the relay, connect with replication=database and run ALTER_REPLICATION_SLOT "+name+" (FAILOVER true)")
	fix := reload(setting, strings.Join(r.standbys, ","))
	e.expect(Warning, "standbys first", len(r.listed) > 0,
		setting+" is empty, so the relay may publish a transaction that a promotion then erases", "naming those that may be promoted, "+fix)
	e.expect(Failed, "standbys connected", len(r.unanswered) == 0,
		"the relay waits for "+strings.Join(r.unanswered, ", ")+" in "+setting+", which no standby is reading", "start that standby, or "+fix)
}
