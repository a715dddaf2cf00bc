package main

import (
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/schemas/campus"
)

const source = "bench"

// shape is a kind of backlog. Its SQL sees each event's number as n and its id and key as id and key.
type shape struct {
	name       string
	events     int
	perCommit  int
	keys       int
	partitions int32
	eventType  string
	payload    string
}

const booking = `'{"tipo":"AulaReservada","version":1,"eventId":"' || id || '","reservaId":"' || key || '","aulaId":"a-' || n % 500 ||
	'","inicio":"2026-09-24T08:' || lpad((n % 60)::text, 2, '0') || ':00Z","fin":"2026-09-24T10:00:00Z"}'`

// document is hexadecimal text that differs per event, so that no compression makes light of it.
func document(bytes int) string {
	return fmt.Sprintf(`'{"id":"' || id || '","text":"' ||
		(SELECT string_agg(encode(sha512((n::text || ' ' || part)::bytea), 'hex'), '') FROM generate_series(1, %d) part) || '"}'`, bytes/128)
}

const order = `'{"id":"' || id || '","customer":{"name":"Customer ' || n || '","address":{"street":"' || n % 90 ||
	' Long Road","city":"Valparaíso"}},"note":null,"tags":{"channel":"web","campaign":"c' || n % 7 || '"},"lines":[' ||
	(SELECT string_agg('{"sku":"s-' || (n * line) % 9973 || '","quantity":' || line || ',"price":"' || (n + line) % 500 ||
		'.95","state":"PACKED"}', ',') FROM generate_series(1, 8) line) || ']}'`

var (
	oneRow   = shape{"one-row", 300_000, 1, 100_000, 6, "AulaReservada", booking}
	manyRows = shape{"1000-row", 300_000, 1000, 100_000, 6, "AulaReservada", booking}
	others   = []shape{
		{"2KB", 50_000, 100, 100_000, 6, "Document", document(2048)},
		{"100KB", 1500, 10, 100_000, 6, "Document", document(100 << 10)},
		{"nested", 100_000, 100, 100_000, 6, "Order", order},
		{"hot-key", 300_000, 1000, 1, 6, "AulaReservada", booking},
		{"million-keys", 1_000_000, 1000, 1_000_000, 6, "AulaReservada", booking},
		{"1-partition", 300_000, 1000, 100_000, 1, "AulaReservada", booking},
		{"48-partitions", 300_000, 1000, 100_000, 48, "AulaReservada", booking},
	}
)

// writeContracts names no topic, so that both relays route by aggregatetype.
func (w *world) writeContracts() {
	check(os.Mkdir(w.path("contracts"), 0o755))
	reserved := must(fs.ReadFile(campus.Contracts, "AulaReservada.avsc"))
	for name, text := range map[string]string{
		"AulaReservada": strings.Replace(string(reserved), `"topic": "campus.reservas.v1", `, "", 1),
		"Document":      `{"type": "record", "name": "Document", "fields": [{"name": "id", "type": "string"}, {"name": "text", "type": "string"}]}`,
		"Order": `{"type": "record", "name": "Order", "fields": [
			{"name": "id", "type": "string"},
			{"name": "customer", "type": {"type": "record", "name": "Customer", "fields": [{"name": "name", "type": "string"},
				{"name": "address", "type": {"type": "record", "name": "Address", "fields": [
					{"name": "street", "type": "string"}, {"name": "city", "type": "string"}]}}]}},
			{"name": "note", "type": ["null", "string"]},
			{"name": "tags", "type": {"type": "map", "values": "string"}},
			{"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
				{"name": "sku", "type": "string"}, {"name": "quantity", "type": "int"},
				{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}},
				{"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PACKED"]}}]}}}]}`,
	} {
		check(os.WriteFile(w.path("contracts/"+name+".avsc"), []byte(text), 0o600))
	}
}

// idOf gives an event's id, which rises with its number as those of producer.Publish do.
const idOf = "'0199c5a0-7b3e-7000-8000-' || lpad(n::text, 12, '0')"

// insert returns the statement that writes the events from low to high.
func (s shape) insert(table, aggregateType, low, high string) string {
	return fmt.Sprintf(`INSERT INTO %s (id, aggregatetype, aggregateid, type, payload)
		SELECT id, '%s', key, '%s', (%s)::json FROM (SELECT n, %s AS id, 'r-' || n %% %d AS key FROM generate_series(%s, %s) n OFFSET 0) e`,
		table, aggregateType, s.eventType, s.payload, idOf, s.keys, low, high)
}

// write commits events from first on, over two connections, and returns when they are on disk.
func (w *world) write(pool *pgxpool.Pool, s shape, table, aggregateType string, first, events int) {
	var writers errgroup.Group
	for _, half := range [][2]int{{first, first + events/2 - 1}, {first + events/2, first + events - 1}} {
		if half[0] <= half[1] {
			writers.Go(func() error {
				_, err := pool.Exec(w.ctx, s.transactions(table, aggregateType, half[0], half[1]))
				return err
			})
		}
	}
	check(writers.Wait())
}

// transactions waits for the disk only in its last commit.
func (s shape) transactions(table, aggregateType string, first, last int) string {
	return fmt.Sprintf(`DO $$ BEGIN SET synchronous_commit = off; FOR low IN %d..%d BY %d LOOP
		%s; IF low + %[3]d > %[2]d THEN RESET ALL; END IF; COMMIT; END LOOP; END $$`,
		first, last, s.perCommit, s.insert(table, aggregateType, "low::bigint", fmt.Sprintf("least(low + %d, %d)", s.perCommit-1, last)))
}
