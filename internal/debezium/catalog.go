package debezium

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/relay"
)

// candidate is a table of the database.
type candidate struct {
	OID          uint32
	Schema, Name string
	Quoted       string
	Root         uint32 // the top of its partition tree, or itself
	Partitioned  bool
	Published    bool
	Identified   bool // it has a replica identity
}

const candidatesSQL = `
	SELECT c.oid, nspname, relname, format('%I.%I', nspname, relname), coalesce(pg_partition_root(c.oid)::oid, c.oid),
		relkind = 'p', t.tablename IS NOT NULL,
		relreplident = 'f' OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisreplident OR indisprimary AND relreplident = 'd'))
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		LEFT JOIN pg_publication_tables t ON pubname = $1 AND schemaname = nspname AND tablename = relname
	WHERE relkind IN ('r', 'p') AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'postern')
	ORDER BY nspname, relname`

// Tables returns the SQL names of the tables that a relay would watch in db, or why it would refuse them.
func (c *Connector) Tables(ctx context.Context, db *pgxpool.Pool) ([]string, error) {
	m, config := &Mapping{Connector: c, catalog: db}, relay.Config{Slot: c.Slot, Publication: c.Publication}
	m.definitions = m.readDefinitions
	err := m.findTables(ctx, &config)
	return config.Tables, err
}

// Captures reports whether the connector's lists take a table.
func (c *Connector) Captures(schema, table string) bool {
	return c.schemas.takes([]byte(schema)) && c.tables.takes([]byte(schema+"."+table))
}

// findTables names the tables that the relay must watch, having checked that their columns can be
// reproduced. Tables that appear later are taken by their names.
func (m *Mapping) findTables(ctx context.Context, config *relay.Config) error {
	var published, viaRoot, slotExists bool
	err := m.catalog.QueryRow(ctx, `
		SELECT count(*) > 0, bool_and(pubviaroot) IS NOT FALSE, EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $2)
		FROM pg_publication WHERE pubname = $1`, config.Publication, config.Slot).Scan(&published, &viaRoot, &slotExists)
	if err != nil {
		return err
	}
	rows, _ := m.catalog.Query(ctx, candidatesSQL, config.Publication)
	all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[candidate])
	if err != nil {
		return err
	}
	chosen := m.choose(all, viaRoot)
	if m.tables.include == nil && (published || m.noTables) { // then the publication chooses
		chosen = slices.DeleteFunc(chosen, func(t candidate) bool { return !t.Published })
	}
	if len(chosen) == 0 && !m.messages {
		return backoff.Permanent(errors.New("no table of the database matches the connector's table.include.list and " +
			"schema.include.list; check them and database.dbname, and create the outbox table first"))
	}
	config.Tables, config.PublishUpdates = []string{}, true
	for _, table := range chosen {
		if err := m.check(ctx, table); err != nil {
			return err
		}
		// Partitions come and go, so one is named only if its rows may be owed or it has yet to be published.
		if table.Root == table.OID || !slotExists || !table.Published {
			config.Tables = append(config.Tables, table.Quoted)
		}
		if slices.ContainsFunc(all, func(t candidate) bool { return t.Root == table.Root && !t.Identified }) {
			config.PublishUpdates = false // that would make the application's updates fail
		}
	}
	return nil
}

// choose returns the captured tables under the names that the publication gives them. A partitioned
// table counts as captured if all its partitions are.
func (c *Connector) choose(all []candidate, viaRoot bool) (chosen []candidate) {
	leaves, taken := map[uint32]int{}, map[uint32][]candidate{} // by root
	for _, t := range all {
		if !t.Partitioned {
			if leaves[t.Root]++; c.Captures(t.Schema, t.Name) {
				taken[t.Root] = append(taken[t.Root], t)
			}
		}
	}
	for _, t := range all {
		some, named := taken[t.OID], c.Captures(t.Schema, t.Name)
		switch {
		case t.OID != t.Root:
		case named && some == nil: // if it is not published by its root, the relay says how to
			chosen = append(chosen, t)
		case viaRoot && some != nil && (named || len(some) == leaves[t.OID]):
			chosen = append(chosen, t)
		default:
			chosen = append(chosen, some...)
		}
	}
	return chosen
}

func (m *Mapping) check(ctx context.Context, table candidate) error {
	rows, _ := m.catalog.Query(ctx,
		"SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = ''",
		table.OID)
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[pgoutput.Column])
	if err != nil {
		return err
	}
	mapper, err := m.bind(&pgoutput.Relation{OID: table.OID, Schema: table.Schema, Name: table.Name, Columns: columns})
	if err != nil {
		return backoff.Permanent(err)
	}
	err = mapper.define(ctx)
	if _, refused := errors.AsType[*relay.BadRow](err); refused {
		return backoff.Permanent(err)
	}
	return err
}

// definitionsSQL reads today's catalog for a row of the past, as Debezium does. A column that has gone counts as nullable.
const definitionsSQL = `
	SELECT c.name, c.type, c.modifier, format_type(c.type, c.modifier),
		(SELECT array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = c.type),
		attnotnull IS TRUE, coalesce(pg_get_expr(adbin, adrelid), '')
	FROM unnest($4::text[], $5::oid[], $6::int[]) WITH ORDINALITY c(name, type, modifier, place)
		LEFT JOIN pg_attribute ON attname = c.name AND attrelid = coalesce(nullif($1::oid, 0), (
			SELECT r.oid FROM pg_class r JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $2 AND relname = $3))
		LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
	ORDER BY place`

func (m *Mapping) readDefinitions(ctx context.Context, table *pgoutput.Relation) ([]definition, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	var names []string
	var types []uint32
	var modifiers []int32
	for _, c := range table.Columns {
		names, types, modifiers = append(names, c.Name), append(types, c.Type), append(modifiers, c.Modifier)
	}
	rows, _ := m.catalog.Query(ctx, definitionsSQL, table.OID, table.Schema, table.Name, names, types, modifiers)
	definitions, err := pgx.CollectRows(rows, pgx.RowToStructByPos[definition])
	if err != nil {
		return nil, fmt.Errorf("read the columns of %s from Postgres: %w", table, err)
	}
	return definitions, nil
}
