package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/migrate"
	"github.com/postern/postern/internal/preflight"
	"github.com/postern/postern/internal/wait"
)

// begin checks the server and the tables, starts a term, and settles where reading starts.
func (s *session) begin(ctx context.Context) error {
	checks, err := preflight.Server(ctx, s.pool)
	if err := refusal(checks, err); err != nil {
		return err
	}
	if err := s.findTables(ctx); err != nil {
		return err
	}
	if err := s.makeLedger(ctx); err != nil {
		return err
	}
	names := preflight.Names(s.tables)
	if s.row, err = ledger.BeginTerm(ctx, s.pool, s.config.Slot, s.config.Source, s.config.Publication, names); err != nil {
		return err
	}
	s.term = ledger.Term{Slot: s.config.Slot, Number: s.row.Term}
	if s.row.Progress != 0 && s.own() != "" && !slices.Contains(s.row.Tables, s.own()) {
		return stopf("slot %s serves %v; give the relay of %s another --slot", s.config.Slot, s.row.Tables, s.own())
	}
	if err := s.makePublication(ctx); err != nil {
		return err
	}
	if err := s.checkPublication(ctx); err != nil {
		return err
	}
	now := s.row
	now.Tables = names
	if err := s.identify(ctx, &now); err != nil {
		return err
	}
	slot, err := s.freeSlot(ctx)
	if err != nil {
		return err
	}
	return s.anchor(ctx, now, slot)
}

func refusal(checks preflight.Checks, err error) error {
	if err == nil && checks.Err() != nil {
		return Stop(checks.Err())
	}
	return err
}

func (s *session) findTables(ctx context.Context) error {
	for _, name := range s.config.Tables {
		table, err := preflight.FindTable(ctx, s.pool, name)
		if err != nil {
			return err
		}
		switch {
		case table.OID != 0:
		case name == DefaultTable:
			return stopf("there is no table %s; run `postern migrate --for producer` on this database", name)
		default:
			return stopf("there is no table %s; check its name, and put a name with capitals in double quotes", name)
		}
		layout, err := s.layoutOf(ctx, table)
		if err != nil {
			return err
		}
		if _, err := s.config.Mapping.Bind(layout); err != nil {
			return Stop(err)
		}
		s.tables = append(s.tables, table)
	}
	return nil
}

// makeLedger spares the user of another tool's table a `postern migrate`.
func (s *session) makeLedger(ctx context.Context) error {
	installed, err := ledger.Installed(ctx, s.pool)
	if installed || err != nil {
		return err
	}
	config, err := s.connConfig(ctx, ledger.Worker)
	if err != nil {
		return err
	}
	if err := migrate.Apply(ctx, config, ddl.Relay...); err != nil {
		return fmt.Errorf("%w; an owner can make the relay's tables with `postern migrate --for producer`", err)
	}
	return nil
}

// makePublication publishes another tool's table at the first start. It commits before the slot
// is made, which could not otherwise decode the WAL between the two.
func (s *session) makePublication(ctx context.Context) error {
	var exists bool
	err := s.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1)", s.config.Publication).Scan(&exists)
	if err != nil || exists || s.row.Progress != 0 {
		return err
	}
	sql := preflight.CreatePublication(s.config.Publication, s.config.PublishUpdates, s.tables...)
	if _, err := s.pool.Exec(ctx, sql); err != nil {
		return fmt.Errorf("%w; as the table's owner, run %s", err, sql)
	}
	s.log.Info("created the publication", "publication", s.config.Publication)
	return nil
}

func (s *session) checkPublication(ctx context.Context) error {
	for _, table := range s.tables {
		if err := refusal(preflight.Publication(ctx, s.pool, s.config.Publication, table)); err != nil {
			return err
		}
	}
	return nil
}

// identify notes which server this is, and how it publishes the tables.
func (s *session) identify(ctx context.Context, now *ledger.Relay) error {
	var database uint32
	err := s.pool.QueryRow(ctx, "SELECT current_setting('server_version_num')::int, oid FROM pg_database WHERE datname = current_database()").
		Scan(&s.version, &database)
	if err != nil {
		return err
	}
	conn, err := s.openReplication(ctx)
	if err != nil {
		return err
	}
	defer conn.close()
	results, err := conn.Exec(context.WithoutCancel(ctx), "IDENTIFY_SYSTEM").ReadAll()
	if err != nil {
		return err
	}
	system := results[0].Rows[0]
	now.Cluster = fmt.Sprintf("%s/%d", system[0], database)
	if now.Timeline, err = strconv.ParseInt(string(system[1]), 10, 64); err != nil {
		return err
	}
	now.Membership, err = ledger.ReadMembership(ctx, s.pool, s.version, s.config.Publication, now.Tables)
	return err
}

// freeSlot describes the slot once nothing reads it: neither the last leader's backend, nor another tool.
func (s *session) freeSlot(ctx context.Context) (ledger.Slot, error) {
	for began := time.Now(); ; {
		slot, err := ledger.ReadSlot(ctx, s.pool, s.config.Slot)
		switch {
		case err != nil:
			return slot, err
		case slot.Exists && !slot.Here:
			return slot, stopf("slot %s belongs to another database or is not a pgoutput slot; choose another name for it", s.config.Slot)
		case slot.Reader == "":
			return slot, nil
		case time.Since(began) > slowAfter:
			s.waits.set(onPostgres, errors.New("the slot is in use by "+slot.Reader+"; the relay starts when that stops"))
		}
		if err := wait.For(ctx, min(time.Since(began), standbyPoll)); err != nil {
			return slot, err
		}
	}
}
