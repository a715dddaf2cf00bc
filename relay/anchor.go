package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/pgoutput"
)

// plan is what must happen before streaming, to leave no committed row out (No loss).
type plan struct {
	newSlot   bool
	resend    string  // why the table's rows go first, if they do
	delivered *string // a snapshot of those that need not
}

// anchor carries out the plan. The ledger changes last and at once, so a crash only repeats it.
func (s *session) anchor(ctx context.Context, now ledger.Relay, slot ledger.Slot) error {
	var p plan
	var err error
	if s.row.Progress == 0 {
		now.Progress = slot.Confirmed
		p, err = s.planFirstStart(ctx, slot)
	} else if gap := s.findGap(now, slot); gap != "" {
		p, err = s.planRecovery(ctx, now, gap)
	} else if now.Timeline != s.row.Timeline {
		s.log.Warn("Postgres failed over. If the new primary was behind, Kafka may hold events that it never committed; "+
			"synchronized_standby_slots prevents that", "timeline", now.Timeline, "sentAfter", s.row.Progress)
	}
	if err == nil && p.newSlot {
		now.Progress, err = s.createSlot(ctx, slot.Exists)
	}
	if err != nil {
		return err
	}
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if p.resend != "" {
			if err := ledger.Owe(ctx, tx, s.config.Slot, s.own(), p.resend, p.delivered); err != nil {
				return err
			}
		}
		if p.newSlot || now.Timeline != s.row.Timeline {
			if err := ledger.ForgetMarks(ctx, tx, s.config.Slot); err != nil {
				return err
			}
		}
		return s.term.Anchor(ctx, tx, now)
	})
	if err == nil {
		s.row, s.unreadable = now, nil
	}
	return err
}

func (s *session) planFirstStart(ctx context.Context, slot ledger.Slot) (plan, error) {
	p := plan{newSlot: !slot.Exists || s.row.Installing || slot.Lost && s.own() != "", resend: "first start"}
	if !p.newSlot && s.own() == "" {
		if slot.Lost {
			return p, stopf("Postgres has invalidated slot %s, so events since %s may be missing; drop it, and choose where to start",
				s.config.Slot, slot.Confirmed)
		}
		s.log.Info("taking over the slot where its last reader left it", "position", slot.Confirmed)
		return plan{}, nil
	}
	if s.config.Start == StartNow {
		p.resend = ""
	}
	if s.own() == "" && s.config.Start == "" && !s.row.Installing {
		for _, table := range s.tables {
			var filled bool
			if err := s.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+table.Name+")").Scan(&filled); err != nil {
				return p, err
			}
			if filled {
				return p, stopf("%s already has rows, and nothing says which were delivered; "+
					"give --start beginning to send them all, or --start now to send none", table.Name)
			}
		}
	}
	if !p.newSlot {
		return p, nil
	}
	return p, s.term.SetInstalling(ctx, s.pool)
}

// findGap says why streaming from the recorded position would leave rows out, or returns "".
func (s *session) findGap(now ledger.Relay, slot ledger.Slot) string {
	switch {
	case now.Cluster != s.row.Cluster:
		return "the database was restored, upgraded or copied"
	case !slot.Exists:
		return "the slot is gone"
	case slot.Lost:
		return "Postgres invalidated the slot"
	case slot.Confirmed > s.row.Progress:
		return fmt.Sprintf("the slot was made again or moved, to %s", slot.Confirmed)
	case s.unreadable != nil:
		return "the slot cannot be read: " + s.unreadable.Error()
	}
	return membershipChange(s.row.Membership, now.Membership)
}

func membershipChange(was, now map[string]ledger.Member) string {
	for table, member := range now {
		if before, known := was[table]; known && before != member {
			return table + " was replaced, or left the publication, or the publication was altered"
		}
	}
	return ""
}

func (s *session) planRecovery(ctx context.Context, now ledger.Relay, gap string) (p plan, err error) {
	p = plan{newSlot: true, resend: "gap: " + gap}
	table, sameCluster := s.own(), now.Cluster == s.row.Cluster
	if table != "" && sameCluster {
		if p.delivered, err = ledger.Delivered(ctx, s.pool, s.config.Slot); err != nil {
			return p, err
		}
	}
	removed, err := ledger.Removed(ctx, s.pool, p.delivered)
	if err != nil {
		return p, err
	}
	var uncovered string
	switch {
	case table == "":
		uncovered = "this outbox is not Postern's, so it may not have kept them"
		if s.config.Start != StartBeginning {
			p.resend = ""
		}
	case sameCluster && now.Membership[table].OID != s.row.Membership[table].OID:
		uncovered = "the table that held them was dropped"
	case removed:
		uncovered = "something other than Postern has deleted rows from the outbox"
	}
	switch {
	case uncovered == "":
		s.log.Warn("found a gap, which the outbox covers: sending its rows again", "cause", gap, "after", s.row.Progress)
	case s.config.AcceptGap == s.row.Progress:
		s.log.Warn("going on past a gap, as told; events may be missing", "cause", gap, "after", s.row.Progress)
	default:
		return p, stopf("%s. Events committed after %s (position %s) may be missing from Kafka, and %s. "+
			"To go on without them, start once with --accept-gap %s",
			gap, s.row.ProgressAt.UTC().Format(time.RFC3339), s.row.Progress, uncovered, s.row.Progress)
	}
	s.gaps.Inc()
	return p, nil
}

func (s *session) createSlot(ctx context.Context, replace bool) (start pgoutput.LSN, err error) {
	if replace {
		if _, err := s.pool.Exec(ctx, "SELECT pg_drop_replication_slot($1)", s.config.Slot); err != nil {
			return 0, fmt.Errorf("drop slot %s: %w", s.config.Slot, err)
		}
	}
	failover := ""
	if s.version >= 170000 {
		failover = ", failover => true"
	}
	defer s.waits.ifSlow(onPostgres, func() error {
		return errors.New("a new slot waits for every transaction in the cluster that has written and is still open")
	})()
	err = s.pool.QueryRow(ctx, "SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput'"+failover+")", s.config.Slot).Scan(&start)
	if err != nil {
		return 0, fmt.Errorf("create slot %s: %w", s.config.Slot, err)
	}
	s.log.Info("created the slot", "position", start)
	return start, nil
}
