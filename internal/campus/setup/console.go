package setup

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/ddl"
)

// consoleLogin makes the console's role, and the user that it admits where it is not on loopback.
func consoleLogin(ctx context.Context, admin *pgx.ConnConfig, dir Dir) error {
	if _, err := dir.secret(Console, UsersFile, "campus:"); err != nil {
		return err
	}
	_, err := role(ctx, admin, dir, Console, PasswordFile, Console, "")
	return err
}

// consoleRights lets the console read how things stand, but no payload and none of the service's own tables.
func consoleRights(service string, parts []ddl.Part) string {
	sql := fmt.Sprintf(`
		GRANT CONNECT ON DATABASE %[1]s TO %[2]s;
		GRANT USAGE ON SCHEMA postern TO %[2]s;
		GRANT SELECT ON postern.inbox_offset TO %[2]s;
		GRANT SELECT (seq, owner, ref, state, holds, topic, key, producer, event_id, type, version, code, reason, revision,
			attempts, parked_at, changed_at) ON postern.parked TO %[2]s;`, service, Console)
	for _, table := range []string{"inbox_offset", "parked"} { // callbackRights turns row security on
		sql += fmt.Sprintf(`
			DROP POLICY IF EXISTS console ON postern.%[1]s;
			CREATE POLICY console ON postern.%[1]s FOR SELECT TO %[2]s USING (true);`, table, Console)
	}
	if slices.Contains(parts, ddl.Ledger) {
		sql += fmt.Sprintf("GRANT SELECT ON postern.relays, postern.backfills TO %[1]s; GRANT SELECT (seq, type) ON postern.outbox TO %[1]s", Console)
	}
	return sql
}
