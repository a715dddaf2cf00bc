package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/consumer/access"
	"github.com/postern/postern/docs/examples/versions"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas/campus"
)

// A BEFORE trigger fires for every attempt, so ON CONFLICT cannot hide a second one.
const countEffects = `
	CREATE TABLE effects (n serial, what text, reservation_id text);
	CREATE FUNCTION count_effect() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN INSERT INTO effects (what, reservation_id) VALUES (TG_TABLE_NAME, NEW.reservation_id); RETURN NEW; END$$;
	CREATE TRIGGER counted BEFORE INSERT ON grants FOR EACH ROW EXECUTE FUNCTION count_effect();
	CREATE TRIGGER counted BEFORE INSERT ON cancellations FOR EACH ROW EXECUTE FUNCTION count_effect()`

func TestVersionTwoCodeIsCurrent(t *testing.T) {
	dir := rig.Path(t, "docs/examples/versions")
	rig.Output(t, rig.Command{Path: rig.Postern(t), Dir: dir, Args: []string{"schemas", "gen", "contracts", "--out", ".", "--check"}})
}

// TestABreakingChangeThroughItsLife takes the steps of docs/versions.md, while rooms are being booked.
func TestABreakingChangeThroughItsLife(t *testing.T) {
	s := newCampusSite(t)
	s.exec(s.inbox, countEffects)
	door, board := s.source+"-access", s.source+"-board"
	relay := s.startRelay("key")
	relay.WaitFor(t, "streaming")
	oldAccess, stopOldAccess := s.read(door, 1, access.Subscribe)
	s.read(board, 1, func(c *consumer.Consumer) {
		consumer.Handle(c, func(context.Context, pgx.Tx, consumer.Message[campus.AulaReservada]) error { return nil })
	})
	flow := s.startBookings()
	rig.Eventually(t, "access applies version 1", func() bool { return oldAccess.Stats().Applied > 10 })

	t.Log("1. The change is refused in place, and until the new topic has every type")
	s.copyContract("next", cancelledV1)
	s.copyContract("next", bookedV1, `{"name": "fin"`, `{"name": "montajeMinutos", "type": "int"}, {"name": "fin"`)
	s.check(1, "[field-added]")
	s.copyContract("next", bookedV1)
	s.copyContract("next", bookedV2)
	s.check(1, "[version-incomplete]")
	s.copyContract("next", cancelledV2)
	s.check(0, "4 contracts checked: 0 breaking changes, 0 warnings")

	t.Log("2. The running relay takes the contracts, once it has them all")
	s.copyContract("contracts", bookedV2)
	relay.WaitFor(t, "lacks ReservaCancelada")
	s.copyContract("contracts", cancelledV2)
	relay.WaitFor(t, "using the changed contracts")

	t.Log("3. Reservations publishes both")
	flow.release.Store(writesBoth)
	flow.await(t, 20)

	t.Log("4. Access, past the last event that has only version 1, moves in a rolling deploy")
	oldOnly := column(t, s.outbox, "SELECT id FROM postern.outbox GROUP BY id HAVING max(version) = 1")
	rig.Eventually(t, "access has every event from before", func() bool {
		return len(column(t, s.inbox, "SELECT id FROM postern.inbox WHERE consumer = $1 AND id = ANY($2)", door, oldOnly)) == len(oldOnly)
	})
	passed := oldAccess.Stats().Applied
	rig.Eventually(t, "access applies events that have both versions", func() bool { return oldAccess.Stats().Applied > passed+10 })
	s.deprecate("2999-01-01")
	s.awaitReaders(door, board)
	newAccess, stopNewAccess := s.read(door, 2, versions.Subscribe)
	rig.Eventually(t, "the new release meets what the old has applied", func() bool { return newAccess.Stats().Duplicates > 10 })
	flow.await(t, 50)
	stopOldAccess()
	rig.Eventually(t, "access applies version 2", func() bool { return newAccess.Stats().Applied > 10 })

	t.Log("5. Status and the console name the group that still reads version 1")
	s.awaitReaders(board)
	for _, try := range []struct {
		name string
		code int
		want string
	}{{board, 1, "still reads"}, {door, 0, "has left"}, {door, 1, "no offsets"}} {
		got := rig.Run(t, s.command("consumer", "leave", try.name, "--topic", s.topic, "--database", s.inbox.Config().ConnString()))
		if got.Code != try.code || !strings.Contains(got.Stdout+got.Stderr, try.want) {
			t.Errorf("leave: want %+v, got %+v", try, got)
		}
	}
	text := rig.Output(t, s.watching("status"))
	t.Log(text)
	if want := "AulaReservada version 1 is deprecated (sunset 2999-01-01), and still read by " + board + "\n"; !strings.Contains(text, want) {
		t.Errorf("status lacks %q", want)
	}
	address := rig.FreeAddr(t)
	rig.Start(t, s.watching("console", "--listen", address, "--interval", "1s"))
	rig.Eventually(t, "the console names the reader", func() bool {
		return strings.Contains(page("http://"+address+"/contract?name="+s.topic+"-campus.reservas.v1.AulaReservada"), "Still read by "+board+".")
	})

	t.Log("6. Version 1 goes, but not before its sunset")
	s.removeVersionOne("next")
	s.check(1, "deleted before its sunset")
	flow.release.Store(writesNew)
	flow.await(t, 2)
	last := column(t, s.outbox, "SELECT id FROM postern.outbox ORDER BY seq DESC LIMIT 1")
	rig.Eventually(t, "the relay is past the last row of version 1", func() bool {
		return len(column(t, s.inbox, "SELECT id FROM postern.inbox WHERE consumer = $1 AND id = ANY($2)", door, last)) == 1
	})
	s.deprecate("2026-06-30")
	s.check(0, "2 contracts checked: 0 breaking changes")
	s.removeVersionOne("contracts")
	relay.WaitFor(t, "contracts=2")
	flow.await(t, 20)
	flow.stop()
	s.expectEachEffectOnce(door)

	stopNewAccess()
	for _, g := range s.status().Groups {
		if g.Name == door && !slices.Equal(g.Topics, []string{s.versionTopic(2)}) {
			t.Errorf("once stopped, access counts as a reader of %v", g.Topics)
		}
	}
	if code := relay.Terminate(t); code != 0 {
		t.Errorf("the relay exited with %d", code)
	}
}

// TestStepsTakenTooEarlyLoseNothing publishes version 2 before the relay knows it, and moves access before it has caught up.
func TestStepsTakenTooEarlyLoseNothing(t *testing.T) {
	s := newCampusSite(t)
	s.exec(s.inbox, countEffects)
	relay := s.startRelay("key")
	relay.WaitFor(t, "streaming")
	for n, release := range []int32{writesOld, writesOld, writesBoth, writesBoth} {
		rig.Check(t, s.book(t.Context(), int64(n), release))
	}
	relay.WaitFor(t, "no contract has type")
	s.copyContract("contracts", bookedV2)
	s.copyContract("contracts", cancelledV2)
	rig.Eventually(t, "the parked rows are sent", func() bool { return len(column(t, s.outbox, "SELECT reason FROM postern.parked")) == 0 })

	early, stop := s.read(s.source, 2, versions.Subscribe)
	rig.Eventually(t, "access applies version 2", func() bool { return early.Stats().Applied == 3 })
	stop()
	rolledBack, _ := s.read(s.source, 1, access.Subscribe)
	rig.Eventually(t, "access meets those events in version 1", func() bool { return rolledBack.Stats().Duplicates >= 3 })
	s.expectEachEffectOnce(s.source)
}

func (s *site) deprecate(sunset string) {
	for _, path := range []string{bookedV1, cancelledV1} {
		s.copyContract("contracts", path, `"id": "eventId"}`, `"id": "eventId", "deprecated": "2026-01-01", "sunset": "`+sunset+`"}`)
	}
}

func (s *site) removeVersionOne(folder string) {
	for _, path := range []string{bookedV1, cancelledV1} {
		rig.Check(s.t, os.Remove(filepath.Join(s.dir, folder, filepath.Base(path))))
	}
}

func (s *site) awaitReaders(groups ...string) {
	rig.Eventually(s.t, "version 1 is read by "+strings.Join(groups, " and "), func() bool {
		deprecated := s.status().Deprecated
		differs := func(d pipeline.Deprecated) bool { return d.Version != 1 || !slices.Equal(d.Readers, groups) }
		return len(deprecated) == 2 && !slices.ContainsFunc(deprecated, differs)
	})
}

// expectEachEffectOnce compares what access did, in its order, with what reservations has committed.
func (s *site) expectEachEffectOnce(group string) {
	t := s.t
	events := len(column(t, s.outbox, "SELECT DISTINCT id FROM postern.outbox"))
	rig.Eventually(t, "access has every event", func() bool {
		return len(column(t, s.inbox, "SELECT id FROM postern.inbox WHERE consumer = $1", group)) >= events
	})
	want := column(t, s.outbox, `SELECT id || ' grants' || CASE status WHEN 'cancelled' THEN ' cancellations' ELSE '' END FROM reservations`)
	got := column(t, s.inbox, `SELECT reservation_id || ' ' || string_agg(what, ' ' ORDER BY n) FROM effects GROUP BY reservation_id`)
	if !slices.Equal(got, want) {
		t.Errorf("access did %q, want %q", got, want)
	}
	if early := column(t, s.inbox, "SELECT reservation_id FROM grants WHERE starts_at <> $1", bookingStart); len(early) > 0 {
		t.Errorf("inicio was misread for %q", early)
	}
	for _, db := range []*pgxpool.Pool{s.outbox, s.inbox} {
		if parked := column(t, db, "SELECT reason FROM postern.parked"); len(parked) > 0 {
			t.Errorf("events were parked: %q", parked)
		}
	}
	t.Log(len(want), "reservations,", events, "events")
}

// column returns a query's texts, sorted.
func column(t *testing.T, db *pgxpool.Pool, sql string, args ...any) []string {
	t.Helper()
	rows, _ := db.Query(t.Context(), sql, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	rig.Check(t, err)
	slices.Sort(texts)
	return texts
}
