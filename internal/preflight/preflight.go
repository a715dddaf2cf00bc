// Package preflight checks that a Postgres can feed a relay, and says how to mend what cannot.
// The relay runs the checks at each start, and `postern doctor` prints them.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/parked"
)

// Check is one condition. It holds if Problem is empty.
type Check struct {
	Name    string `json:"name"`
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Checks is a list of conditions.
type Checks []Check

// Require adds a condition, with its problem and fix unless it holds.
func (c *Checks) Require(name string, holds bool, problem, fix string) {
	if holds {
		problem, fix = "", ""
	}
	*c = append(*c, Check{Name: name, Problem: problem, Fix: fix})
}

// Err describes every condition that does not hold, or is nil.
func (c Checks) Err() error {
	var problems []error
	for _, check := range c {
		if check.Problem != "" {
			problems = append(problems, fmt.Errorf("%s; %s", check.Problem, check.Fix))
		}
	}
	return errors.Join(problems...)
}

// Server checks the server, the database and the role.
func Server(ctx context.Context, db parked.DB) (Checks, error) {
	var version int
	var walLevel, encoding, standbyNames, role string
	var replicates bool
	err := db.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int, current_setting('wal_level'), current_setting('server_encoding'),
			current_setting('synchronous_standby_names'), quote_ident(rolname),
			rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles g WHERE g.rolname = 'rds_replication' AND pg_has_role(g.oid, 'member'))
		FROM pg_roles WHERE rolname = current_user`).Scan(&version, &walLevel, &encoding, &standbyNames, &role, &replicates)
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	var c Checks
	c.Require("Postgres version", version >= 140000, fmt.Sprintf("this is Postgres %d", version/10000), "upgrade to 14 or later")
	c.Require("wal_level", walLevel == "logical", "wal_level is "+walLevel,
		"run ALTER SYSTEM SET wal_level = logical and restart Postgres "+
			"(RDS: rds.logical_replication = 1; Cloud SQL: cloudsql.logical_decoding = on)")
	c.Require("encoding", encoding != "SQL_ASCII", "the database's encoding is SQL_ASCII, where one stray byte stops replication for good",
		"move the service to a UTF8 database")
	c.Require("replication privilege", replicates, "role "+role+" may not replicate",
		"run ALTER ROLE "+role+" REPLICATION (RDS: GRANT rds_replication TO "+role+")")
	c.Require("synchronous standbys", !strings.Contains(standbyNames, "*"),
		"synchronous_standby_names has *, which would make the application's commits wait for the relay",
		"name the standbys in it")
	return c, nil
}

// Table is an outbox table, as the catalog describes it.
type Table struct {
	OID      uint32
	Schema   string
	Relation string
	Name     string // both, quoted for SQL
	// Own is true for a table that `postern migrate` made. Only that can be pruned, or cover a gap.
	Own bool
}

// FindTable looks up a table by its SQL name. OID is zero if there is none.
func FindTable(ctx context.Context, db parked.DB, name string) (Table, error) {
	rows, _ := db.Query(ctx, `
		SELECT c.oid, nspname, relname, format('%I.%I', nspname, relname),
			EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'postern_removals')
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1) AND relkind IN ('r', 'p')`, name)
	table, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Table])
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return table, fmt.Errorf("look up table %s: %w", name, err)
	}
	return table, nil
}

// Publication checks that every row inserted into the table reaches the publication whole.
func Publication(ctx context.Context, db parked.DB, publication string, table Table) (Checks, error) {
	var exists, inserts, listed, filtered, narrowed, viaRoot, readable bool
	var setLogged, role string
	// Columns that came with later versions are read through JSON.
	err := db.QueryRow(ctx, `
		SELECT p.oid IS NOT NULL, pubinsert IS NOT FALSE,
			EXISTS (SELECT FROM pg_publication_tables t WHERE t.pubname = $1 AND t.tablename = relname AND t.schemaname = nspname),
			to_jsonb(r) ->> 'prqual' IS NOT NULL, to_jsonb(r) ->> 'prattrs' IS NOT NULL, relkind <> 'p' OR pubviaroot IS NOT FALSE,
			(SELECT coalesce(string_agg(format('ALTER TABLE %s SET LOGGED', part.oid::regclass), '; '), '') FROM pg_class part
				WHERE part.relpersistence <> 'p' AND part.oid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))),
			has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'DELETE'), quote_ident(current_user)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN pg_publication p ON pubname = $1
			LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid
		WHERE c.oid = $2`, publication, table.OID).
		Scan(&exists, &inserts, &listed, &filtered, &narrowed, &viaRoot, &setLogged, &readable, &role)
	if err != nil {
		return nil, fmt.Errorf("read publication %s: %w", publication, err)
	}
	quoted := pgx.Identifier{publication}.Sanitize()
	alter := "as its owner, run ALTER PUBLICATION " + quoted
	var c Checks
	c.Require("publication", exists, "there is no publication "+publication, "as the table's owner, run "+CreatePublication(publication, false, table))
	c.Require("inserts published", inserts, "publication "+publication+" leaves out inserts", alter+" SET (publish = 'insert')")
	c.Require("partitions published", viaRoot, table.Name+" is partitioned, and published under its partitions' names",
		alter+" SET (publish_via_partition_root = true)")
	c.Require("table published", listed || !exists || !viaRoot, table.Name+" is not in publication "+publication, alter+" ADD TABLE "+table.Name)
	c.Require("whole rows published", !filtered && !narrowed, "publication "+publication+" filters the rows or columns of "+table.Name,
		alter+" DROP TABLE "+table.Name+"; ALTER PUBLICATION "+quoted+" ADD TABLE "+table.Name)
	c.Require("table logged", setLogged == "", table.Name+" or one of its partitions is unlogged, so its rows never reach the WAL",
		"as its owner, run "+setLogged)
	c.Require("table privileges", readable || !table.Own, "role "+role+" may not read and prune "+table.Name,
		"run GRANT SELECT, DELETE ON "+table.Name+" TO "+role)
	return c, nil
}

// CreatePublication returns the statement that publishes the tables' inserts, and perhaps updates. With
// nothing else published, deleting from a table with no primary key keeps working.
func CreatePublication(publication string, updates bool, tables ...Table) string {
	sql := "CREATE PUBLICATION " + pgx.Identifier{publication}.Sanitize()
	if len(tables) > 0 {
		sql += " FOR TABLE " + strings.Join(Names(tables), ", ")
	}
	operations := "insert"
	if updates {
		operations += ", update"
	}
	return sql + " WITH (publish = '" + operations + "', publish_via_partition_root = true)"
}

// Names returns the tables' SQL names.
func Names(tables []Table) []string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	return names
}
