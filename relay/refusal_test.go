package relay_test

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestUnsafeSetUpsAreRefused(t *testing.T) {
	const columns = "(id text, aggregatetype text, aggregateid text, type text, payload jsonb)"
	const partitioned = "CREATE TABLE box " + columns + " PARTITION BY LIST (type);"
	for name, test := range map[string]struct{ sql, flags, says string }{
		"no outbox":     {"DROP TABLE postern.outbox", "", "postern migrate"},
		"no column":     {"ALTER TABLE postern.outbox DROP aggregateid", "", "has no column aggregateid"},
		"no inserts":    {"ALTER PUBLICATION postern SET (publish = 'update')", "", "SET (publish = 'insert')"},
		"not published": {"ALTER PUBLICATION postern DROP TABLE postern.outbox", "", "ADD TABLE postern.outbox"},
		"row filter":    {"ALTER PUBLICATION postern SET TABLE postern.outbox WHERE (version = 1)", "", "filters the rows"},
		"by partition":  {partitioned + "CREATE PUBLICATION p FOR TABLE box", "--table=box --publication=p", "publish_via_partition_root"},
		"unlogged leaf": {partitioned + "CREATE UNLOGGED TABLE leaf PARTITION OF box DEFAULT", "--table=box", "SET LOGGED"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.exec(test.sql)
			relay := f.launch(strings.Fields(test.flags)...)
			f.refused(relay, test.says)
			if _, fix, found := strings.Cut(relay.Stderr(), "as its owner, run "); found {
				f.exec(fix)
				f.start(strings.Fields(test.flags)...)
			}
		})
	}
}

func TestUnfitServerIsRefused(t *testing.T) {
	f, server := privateFixture(t, rig.PostgresConfig{Settings: []string{"wal_level=replica", "synchronous_standby_names=*", "synchronous_commit=local"}})
	f.exec("CREATE DATABASE loose ENCODING 'SQL_ASCII' TEMPLATE template0")
	f.exec("CREATE ROLE plain LOGIN")
	f.refused(f.launch("--database", rig.As(server.URL("loose"), "plain")),
		"wal_level = logical", "SQL_ASCII", "ALTER ROLE plain REPLICATION", "synchronous_standby_names")
	f.refused(f.launch("--database", server.URL("absent")), "does not exist")
}

func TestPoolerIsNamed(t *testing.T) {
	f := newFixture(t)
	f.launch("--database", rig.PgBouncer(t, f.url)).WaitFor(t, "needs a direct connection")
}

func TestNoSuperuserIsNeeded(t *testing.T) {
	f, _ := privateFixture(t, rig.PostgresConfig{})
	f.exec(`CREATE ROLE relay LOGIN REPLICATION; GRANT USAGE ON SCHEMA postern TO relay;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA postern TO relay`)
	flags := []string{"--database", rig.As(f.url, "relay"), "--retention=1ms"}
	f.publish("a1")
	f.stop(f.start(flags...))
	f.insert(f.pool, "b1", bad)
	ids := f.fill(1, 25_000, 500)
	f.start(flags...).WaitFor(t, "caught up")
	f.expect(append([]string{"a1"}, ids...)...)
	f.expectParked("b1 failed bad-payload")
	f.until("the outbox is pruned", "SELECT count(*) = 0 FROM postern.outbox")
}

func TestUsageErrors(t *testing.T) {
	f := newFixture(t)
	for flags, says := range map[string]string{
		"relay --unsigned=false":           "--signing-key",
		"relay --slot=Not-A-Slot":          "cannot name a slot",
		"relay --retention=0s":             "must be positive",
		"relay --accept-gap=yes":           "not a WAL position",
		"backfill":                         "--all",
		"backfill --since=yesterday":       "--since",
		"erase --key=k --tombstone":        "--topic",
		"migrate --for=somebody-else-here": "--for",
	} {
		if result := rig.Run(t, f.command(strings.Fields(flags)...)); result.Code != 2 || !strings.Contains(result.Stderr, says) {
			t.Errorf("%s: exit code %d, %s", flags, result.Code, result.Stderr)
		}
	}
}
