// Package ddl holds the SQL that makes Postern's tables. Each folder is one part, a series of goose
// migrations. All are safe to repeat, so that an owner may also run them as a plain script.
package ddl

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed */*.sql
var files embed.FS

// Part names a group of tables that is migrated together.
type Part string

// The parts.
const (
	Parked Part = "parked"
	Ledger Part = "relay"
	Outbox Part = "outbox"
	Inbox  Part = "inbox"
)

// The parts that each side needs. A relay on another tool's table needs only Relay.
var (
	Relay    = []Part{Parked, Ledger}
	Producer = []Part{Parked, Ledger, Outbox}
	Consumer = []Part{Parked, Inbox}
	All      = []Part{Parked, Ledger, Outbox, Inbox}
)

// CreateSchema precedes every part.
const CreateSchema = "CREATE SCHEMA IF NOT EXISTS postern;\n"

// Publish follows the Outbox part on every run, and so mends a publication that was dropped or lost its table.
const Publish = `
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'postern') THEN
        CREATE PUBLICATION postern FOR TABLE postern.outbox WITH (publish = 'insert', publish_via_partition_root = true);
    ELSIF NOT EXISTS (SELECT FROM pg_publication_tables WHERE pubname = 'postern' AND schemaname = 'postern' AND tablename = 'outbox') THEN
        ALTER PUBLICATION postern ADD TABLE postern.outbox;
    END IF;
END $$;
`

// FS returns the part's migrations.
func (p Part) FS() fs.FS {
	sub, _ := fs.Sub(files, string(p)) // fails only for an invalid path
	return sub
}

// Script returns the parts as one SQL script.
func Script(parts ...Part) string {
	var script strings.Builder
	script.WriteString(CreateSchema)
	for _, part := range parts {
		names, _ := fs.Glob(part.FS(), "*.sql") // embedded files cannot fail to list or read
		for _, name := range names {
			text, _ := fs.ReadFile(part.FS(), name)
			script.WriteString("\n")
			for line := range strings.Lines(string(text)) {
				if !strings.HasPrefix(line, "-- +goose") {
					script.WriteString(line)
				}
			}
		}
		if part == Outbox {
			script.WriteString(Publish)
		}
	}
	return script.String()
}
