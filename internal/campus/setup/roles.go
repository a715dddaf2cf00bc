package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The names in this file's SQL are the program's own constants.

// Database makes a party's role and a database that is open to it alone, and returns its way in.
func Database(ctx context.Context, admin *pgx.ConnConfig, dir Dir, party string) (*pgx.ConnConfig, error) {
	password, err := role(ctx, admin, dir, party, PasswordFile, party, "")
	if err != nil {
		return nil, err
	}
	if err := create(ctx, admin, fmt.Sprintf("CREATE DATABASE %[1]s OWNER %[1]s", party)); err != nil {
		return nil, err
	}
	config := admin.Copy()
	config.Database = party
	// Up to Postgres 14, every role may create tables in the schema public.
	err = run(ctx, config, fmt.Sprintf(`
		REVOKE ALL ON DATABASE %[1]s FROM PUBLIC;
		REVOKE CREATE ON SCHEMA public FROM PUBLIC;
		GRANT CREATE ON SCHEMA public TO %[1]s`, party))
	config.User, config.Password = party, password
	return config, err
}

// role makes a role whose password is in a party's file, and returns that password.
func role(ctx context.Context, admin *pgx.ConnConfig, dir Dir, party, file, name, attributes string) (string, error) {
	password, err := dir.Secret(party, file)
	if err != nil {
		return "", err
	}
	if err := create(ctx, admin, fmt.Sprintf("CREATE ROLE %s LOGIN %s", name, attributes)); err != nil {
		return "", err
	}
	return password, run(ctx, admin, fmt.Sprintf("ALTER ROLE %s PASSWORD '%s'", name, strings.ReplaceAll(password, "'", "''")))
}

// callbackRights lets a service's callbacks role record deliveries and keep its own inbox. Other rows of
// Postern's tables are closed to it: a claim there could suppress a cancellation, and a corrected parked
// row would be sent by the relay.
func callbackRights(service string) string {
	name := Callbacks(service)
	sql := fmt.Sprintf(`
		GRANT CONNECT ON DATABASE %[1]s TO %[2]s;
		GRANT INSERT ON notice_deliveries TO %[2]s;
		GRANT USAGE ON SCHEMA postern TO %[2]s;`, service, name)
	own := fmt.Sprintf("consumer = '%s'", name)
	for table, rows := range map[string]string{
		"inbox": own, "inbox_horizon": own, "inbox_sweep": own, "inbox_offset": own,
		"parked": fmt.Sprintf("owner = 'consumer:%s'", name),
	} {
		sql += fmt.Sprintf(`
			GRANT SELECT, INSERT, UPDATE, DELETE ON postern.%[1]s TO %[2]s;
			ALTER TABLE postern.%[1]s ENABLE ROW LEVEL SECURITY;
			DROP POLICY IF EXISTS callbacks ON postern.%[1]s;
			CREATE POLICY callbacks ON postern.%[1]s TO %[2]s USING (%[3]s);`, table, name, rows)
	}
	return sql
}

// create runs a statement that has no IF NOT EXISTS.
func create(ctx context.Context, config *pgx.ConnConfig, sql string) error {
	const duplicateDatabase, duplicateObject = "42P04", "42710"
	err := run(ctx, config, sql)
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && (e.Code == duplicateDatabase || e.Code == duplicateObject) {
		return nil
	}
	return err
}

func run(ctx context.Context, config *pgx.ConnConfig, sql string) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}
