package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/preflight"
	"github.com/postern/postern/relay"
)

// The tables of the schema postern that each side writes. The outbox is preflight's to check.
var (
	relayTables    = []string{"relays", "marks", "backfills", "removals", "parked"}
	consumerTables = []string{"inbox", "inbox_horizon", "inbox_sweep", "inbox_offset", "parked"}
)

// session is what the role finds on connecting.
type session struct {
	role                     string // quoted for SQL
	pooled, standby          bool
	mayEnter                 bool // the schema postern, if there is one
	mayCreate                bool // that schema
	hasLedger, hasInboxTable bool
}

func (e *exam) database(ctx context.Context, pool *pgxpool.Pool) {
	var s session
	err := e.sources.Within(ctx, func(ctx context.Context) error {
		return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
			// A pooler makes up the process id that it gives its client.
			return conn.QueryRow(ctx, `
				WITH own AS (SELECT tablename FROM pg_tables WHERE schemaname = 'postern')
				SELECT quote_ident(current_user), pg_backend_pid() <> $1::bigint, pg_is_in_recovery(),
					has_schema_privilege(to_regnamespace('postern'), 'USAGE') IS NOT FALSE, has_database_privilege(current_database(), 'CREATE'),
					'relays' IN (TABLE own), 'inbox' IN (TABLE own)`, conn.Conn().PgConn().PID()).
				Scan(&s.role, &s.pooled, &s.standby, &s.mayEnter, &s.mayCreate, &s.hasLedger, &s.hasInboxTable)
		})
	})
	if !e.succeed("connection", err, "check --database, the password and pg_hba.conf, and that Postgres runs") ||
		!e.expect(Failed, "primary", !s.standby, "this server is a standby", "give the primary's address") {
		return
	}
	side := e.For
	if side == "" && s.hasInboxTable && !s.hasLedger && !e.foreign() {
		side = Consumer
	}
	if side != Consumer {
		e.expect(Failed, "direct connection", !s.pooled, "a pooler stands in the way, and the relay needs its sessions to itself",
			"give the relay Postgres's own address; producers and consumers may keep the pooler")
		e.step(ctx, "server", func(ctx context.Context) error {
			checks, err := preflight.Server(ctx, pool)
			e.add(Failed, checks)
			return err
		})
	}
	if !e.expect(Failed, "schema privilege", s.mayEnter, "role "+s.role+" may not use schema postern", "run GRANT USAGE ON SCHEMA postern TO "+s.role) {
		return
	}
	if side != Consumer {
		e.step(ctx, "relay", func(ctx context.Context) error { return e.producer(ctx, pool, s) })
	}
	if side == Consumer || side == Both {
		e.step(ctx, "consumer", func(ctx context.Context) error { return e.consumer(ctx, pool, s) })
	}
}

// ownTables checks that the tables exist and are open to the role.
func (e *exam) ownTables(ctx context.Context, pool *pgxpool.Pool, s session, side Side, tables []string) (usable bool, err error) {
	var missing, closed []string
	err = pool.QueryRow(ctx, `
		SELECT array_agg(name) FILTER (WHERE to_regclass(name) IS NULL), array_agg(name) FILTER (WHERE NOT (
			SELECT bool_and(has_table_privilege(to_regclass(name), p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p))
		FROM unnest($1::text[]) t, concat('postern.', t) name`, tables).Scan(&missing, &closed)
	if err != nil {
		return false, err
	}
	list := strings.Join(closed, ", ")
	return e.expect(Failed, string(side)+"'s tables", missing == nil, "there is no "+strings.Join(missing, ", "),
		"as the database's owner, run postern migrate --for "+string(side)) &&
		e.expect(Failed, string(side)+"'s privileges", closed == nil, "role "+s.role+" may not read and write "+list,
			"run GRANT SELECT, INSERT, UPDATE, DELETE ON "+list+" TO "+s.role), nil
}

// foreign reports that the outbox is another tool's. The relay then makes its own tables and a missing publication.
func (c Config) foreign() bool {
	return c.Connector != nil || c.Table != "" && c.Table != relay.DefaultTable
}

func (e *exam) producer(ctx context.Context, pool *pgxpool.Pool, s session) (err error) {
	var usable bool
	if e.foreign() && !s.hasLedger {
		e.expect(Failed, "producer's tables", s.mayCreate, "they are missing, and role "+s.role+" may not create them",
			"as the database's owner, run postern migrate --for producer")
	} else if usable, err = e.ownTables(ctx, pool, s, Producer, relayTables); err != nil {
		return err
	}
	name := cmp.Or(e.Table, relay.DefaultTable)
	names, target := []string{name}, slotTarget{name: cmp.Or(e.Slot, relay.DefaultSlot(pool.Config(), name))}
	if e.Connector != nil {
		names, err = e.Connector.Tables(ctx, pool)
		e.succeed("connector's tables and columns", err, "mend the connector's file or the database")
	}
	tables := make([]preflight.Table, len(names))
	for i, name := range names {
		if tables[i], err = preflight.FindTable(ctx, pool, name); err != nil {
			return err
		}
	}
	if usable {
		if err := target.recall(ctx, pool, e.Slot == "", tables); err != nil {
			return err
		}
	}
	publication := cmp.Or(e.Publication, target.record.Publication, relay.DefaultPublication(name))
	for i, table := range tables {
		if err := e.outbox(ctx, pool, names[i], table, publication, target.record.Progress == 0); err != nil {
			return err
		}
	}
	return e.slot(ctx, pool, target)
}

func (e *exam) outbox(ctx context.Context, pool *pgxpool.Pool, name string, table preflight.Table, publication string, firstStart bool) error {
	fix := "as the database's owner, run postern migrate --for producer"
	if e.foreign() {
		fix = "check --table, and put a name with capitals in double quotes"
	}
	if !e.expect(Failed, "outbox "+name, table.OID != 0, "there is no such table", fix) {
		return nil
	}
	checks, err := preflight.Publication(ctx, pool, publication, table)
	for _, check := range checks {
		if check.Name == "publication" && e.foreign() && firstStart {
			e.expect(Warning, check.Name, check.Problem == "", check.Problem+" yet", "start the relay, which creates it if its role may; or "+check.Fix)
		} else {
			e.add(Failed, preflight.Checks{check})
		}
	}
	return err
}

func (e *exam) consumer(ctx context.Context, pool *pgxpool.Pool, s session) error {
	if usable, err := e.ownTables(ctx, pool, s, Consumer, consumerTables); !usable {
		return err
	}
	rows, _ := pool.Query(ctx, "SELECT DISTINCT consumer FROM postern.inbox_offset")
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for i := 0; err == nil && i < len(names); i++ {
		e.positions[names[i]], err = inbox.Inbox(names[i]).Positions(ctx, pool)
	}
	if err != nil {
		return fmt.Errorf("read the consumers' offsets: %w", err)
	}
	return nil
}
