package e2e

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// scenario is a connector's configuration and what its service writes.
type scenario struct {
	name     string
	settings []string
	ddl      string
	// rows runs before the start and again while streaming, with {n} as 1 and 2.
	rows         string
	thenStreamed string
	passedOver   int // how many of thenStreamed's rows are no events
	noSnapshot   bool
	timed        bool // the timestamps are equal too
}

// awkwardJSON is valid JSON, which jsonb would respell and json or text keep as it is.
var awkwardJSON = []string{
	`{}`, `{"id": 1, "name": "plain"}`, `[1, 2]`, `[]`, `"a string"`, `42`, `null`, ` {"leading": "space"}`,
	`{"text": "ñandú \"quoted\" back\\slash / </script> \t\n\r\b\f \u0001\u001f\u007f \u00e9 日本語 😀 \ud83d\ude00 \u2028 \ufeff 한 \ud7ff"}`,
	`{"e": "", " ": {"a": {}}, "a.b": {"c d": {"é\"": 1}}, "1st": true, "no": false}`,
	`{"zero": 0, "minus": -0, "int": 2147483647, "long": 2147483648, "least": -9223372036854775808, "past53": 9007199254740993}`,
	`{"past64": 9223372036854775808}`,
	`{"a": 1.0, "b": 1.10, "c": 0.001, "d": 0.0001, "e": 9999999.0, "f": 10000000.0, "g": -0.0, "h": 0.1234567890123456789, "i": 123456789.125}`,
	`{"a": 1e2, "b": 1.5E-7, "c": 4.9e-324, "d": 1.7976931348623157e308, "e": 19.99, "f": 1e-400}`, `{"endless": 1e999, "down": -1e999}`,
	`{"twice": 1, "between": 2, "twice": {"now": "an object"}}`,
	`{"nothing": null, "empty": [], "inner": {"nothing": null, "empty": []}}`,
	`{"ints": [1, null, 3], "strings": [null, "a", ""], "flags": [true], "doubles": [1.5, 2.0]}`,
	`{"mixed": [1, 2.5]}`, `{"mixed": [1, 3000000000]}`, `{"mixed": [1, "a"]}`, `{"mixed": [{"a": 1}, 2]}`, `{"nulls": [null]}`,
	`{"grid": [[1, 2], [], null, [3]]}`, `{"grid": [[], [1]]}`, `{"grid": [[1], ["a"]]}`, `{"grid": [[{"a": {"b": 1}}], [{"a": {"b": 2}, "c": 3}]]}`,
	`{"lines": [{"sku": "a", "n": 1, "tags": [{"k": "v"}]}, null, {"sku": "b", "n": 2, "tags": [{"k": "w"}]}]}`,
	`{"lines": [{"a": null}, {"a": "x"}, {}]}`, `{"lines": [{"a": 1}, {"a": "x"}]}`, `{"lines": [{"a": 1}, {"a": 1.5}]}`,
	`{"": 1}`, `{"": null}`, `{"lines": [{"a": 1}, null, {}]}`, `{"lines": [{"a": 1, "b": true}, {"a": 2, "b": null}]}`,
	wideJSON(), strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40),
}

// awkwardText is what only a text column takes.
var awkwardText = []string{
	"", " \t\n", "\u00a0", "not JSON", `{"cut": `, `{"a": 1} and more`, `{"a": 01}`, `{"a": 1,}`, `{'a': 1}`, "{\"raw\": \"line\nbreak\"}",
	`{"half": "\ud83d", "other": "x\ude00\ud83dy", "zero": "\u0000"}`, `{"a": NaN}`, `{"a": 1.}`, `{"a": "\x"}`, "{\r\n\t\"a\" : [ 1 , 2 ]\r\n}",
	strings.Repeat("long and compressible ", 5000),
}

var awkwardKeys = []string{"42", "", " padded ", "ñ😀", `"q"\`, "a\nb", "null", "r-73"}

func wideJSON() string {
	var members []string
	for i := range 60 {
		members = append(members, fmt.Sprintf(`"f%d": %d`, i%50, i))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// randomJSON returns seeded objects. An array's objects are alike, since Debezium orders unlike ones by chance.
func randomJSON(n int) []string {
	r := rand.New(rand.NewPCG(7, 73))
	var value func(depth, kind int) string
	value = func(depth, kind int) string {
		var items []string
		switch kind {
		case 0:
			for range r.IntN(5) {
				items = append(items, fmt.Sprintf(`"%c": %s`, 'a'+r.IntN(6), value(depth+1, r.IntN(6)+min(depth/2, 2))))
			}
			return "{" + strings.Join(items, ", ") + "}"
		case 1:
			of := r.IntN(6) + min(depth/2, 2)
			item := value(depth+1, of)
			for range r.IntN(4) {
				if items = append(items, item); of > 1 {
					item = value(depth+1, []int{of, of, of, 5}[r.IntN(4)])
				}
			}
			return "[" + strings.Join(items, ", ") + "]"
		case 2:
			return strconv.FormatInt(r.Int64()>>r.IntN(64)-1000, 10)
		case 3:
			return fmt.Sprintf("%d.%de%d", r.IntN(2000)-1000, r.IntN(1000), r.IntN(24)-14)
		case 4:
			return fmt.Sprintf(`"\u%04x%c"`, r.IntN(0x100), 0xA0+r.IntN(0xD000))
		}
		return []string{"null", "null", "true"}[r.IntN(3)]
	}
	objects := make([]string, n)
	for i := range objects {
		objects[i] = value(0, 0)
	}
	return objects
}

func sqlText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// insertEach gives the five usual columns a row for each payload, and one for NULL. More is appended to each row.
func insertEach(table, more string, payloads ...[]string) string {
	var rows []string
	add := func(payload string) {
		n := len(rows)
		rows = append(rows, fmt.Sprintf("('0000000{n}-0000-4000-8000-%012X', '{t}%s', %s, %s, %s%s)",
			n, []string{"Order", "Order", "customer-2"}[n%3], sqlText(awkwardKeys[n%len(awkwardKeys)]), sqlText(awkwardKeys[n%5]+"Created"), payload, more))
	}
	for _, list := range payloads {
		for _, payload := range list {
			add(sqlText(payload))
		}
	}
	add("NULL")
	return "INSERT INTO " + table + " VALUES " + strings.Join(rows, ",\n") + ";"
}

// typedOutbox has a column of each type that Postern reproduces, and defaults, which Debezium puts in place of NULL.
const typedOutbox = `CREATE TYPE mood AS ENUM ('glad', 'it''s "so"');
	CREATE TABLE outbox (id bigserial PRIMARY KEY, aggregatetype text NOT NULL, aggregateid int, payload json DEFAULT '{"a": 1}',
		small smallint DEFAULT -3, flag boolean DEFAULT true, single real, double float8 DEFAULT 1.5, amount numeric(12, 2), fixed char(4) DEFAULT 'it''s',
		blob bytea DEFAULT '\x01', day date DEFAULT current_date, at timestamp DEFAULT now(), at3 timestamp(3) DEFAULT '2020-01-02 03:04:05.678', at0 timestamp(0),
		zoned timestamptz DEFAULT now(), zoned3 timestamptz(3), zoned0 timestamptz(0) DEFAULT '2020-01-02 03:04:05+02', ref uuid DEFAULT gen_random_uuid(),
		doc xml, meta jsonb DEFAULT jsonb_build_object(), mood mood DEFAULT 'glad', note varchar DEFAULT gen_random_uuid()::text, sum int DEFAULT 1 + 2, who text DEFAULT current_user);`

const typedRows = `INSERT INTO outbox VALUES
	(default, '{t}', -2147483648, '{"n": 1}', 32767, false, 1.1, 1e21, 1234567890.10, 'ab', '\x00ff10fb', '2026-09-24', '2026-09-24 08:00:00.123456',
		'2026-09-24 08:00:00.5', '2026-09-24 08:00:01', '2026-09-24 10:00:00.12+02', '2026-09-24 08:00:00Z', '2026-09-24 08:00:00Z',
		'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '<a b="c">é</a>', '{"b":1, "a":2}', 'it''s "so"', '', 0, 'me'),
	(default, '{t}', 7, '[]', 0, true, 'NaN', '-Infinity', -0.01, '', '', '1969-12-31', '1969-12-31 23:59:59.999999',
		'0001-01-01', '9999-12-31 23:59:59', '2026-09-24 08:00:00Z', 'infinity', '1900-01-01 00:00:00Z', NULL, '', 'null', 'glad', 'ñ', 1, ''),
	(default, '{t}', 8, '{}', 1, true, 0.001, 0.30000000000000004, 0, 'é', '\xfbff', '1500-01-01', '1500-01-01', '1970-01-01', '1970-01-01',
		'1500-01-01 00:00:00.000001Z', '1969-12-31 23:59:59.999Z', '-infinity', NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(default, '{t}', 9, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);`

func placeAll(places ...string) string {
	var items []string
	for column := range strings.FieldsSeq("small flag single double amount fixed blob day at at3 at0 zoned zoned3 zoned0 ref doc meta mood note sum who") {
		for _, place := range places {
			items = append(items, column+":"+place)
		}
	}
	return routerOption + "table.fields.additional.placement=" + strings.Join(items, ",")
}

func emitEach(payloads []string) string {
	var calls []string
	for i, payload := range payloads {
		content := fmt.Sprintf(`{"id": "m-%d", "aggregatetype": "{t}", "aggregateid": %s, "payload": %s, "extra": {"q": "a\"\\é", "n": [1.5], "no": null}}`,
			i, []string{`"k"`, "7", `{"a": 1}`}[i%3], payload)
		calls = append(calls, "SELECT pg_logical_emit_message(true, 'outbox', "+sqlText(content)+");")
	}
	return strings.Join(calls, "\n")
}

func scenarios() []scenario {
	const (
		placement = routerOption + "table.fields.additional.placement="
		expand    = routerOption + "table.expand.json.payload=true"
		decode    = "transforms.decode.type=io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent"
	)
	textOutbox := strings.Replace(defaultOutbox, "jsonb", "text", 1)
	jsonRows, textRows := insertEach("outbox", "", awkwardJSON), insertEach("outbox", "", awkwardJSON, awkwardText, randomJSON(300))
	withSchemas := func(more ...string) []string {
		return append([]string{"key.converter=" + jsonConverter, "value.converter=" + jsonConverter}, more...)
	}
	bareJSON := func(more ...string) []string {
		return withSchemas(append(more, "key.converter.schemas.enable=false", "value.converter.schemas.enable=false")...)
	}
	return []scenario{
		{
			name: "the default route, with rows deleted and updated", ddl: defaultOutbox, rows: jsonRows,
			thenStreamed: `UPDATE outbox SET type = 'changed'; DELETE FROM outbox;` + strings.ReplaceAll(jsonRows, "{n}", "3") + `DELETE FROM outbox;`,
		},
		{
			name: "the official demo",
			settings: bareJSON("tasks.max=1", "schema.include.list=inventory", "table.include.list=inventory.outboxevent", "tombstones.on.delete=false",
				routerOption+"route.topic.replacement=${routedByValue}.events", placement+"type:header:eventType"),
			ddl: `CREATE SCHEMA inventory; CREATE TABLE inventory.OutboxEvent (id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL,
				aggregateid varchar(255) NOT NULL, type varchar(255) NOT NULL, payload varchar(8000), timestamp timestamp(6) NOT NULL, tracingspancontext varchar(256));`,
			rows: insertEach("inventory.outboxevent", ", '2026-09-24 08:00:00'", awkwardJSON, awkwardText[:len(awkwardText)-1]),
		},
		{name: "the container's converters", settings: withSchemas(), ddl: defaultOutbox, rows: jsonRows},
		{name: "expanded jsonb", settings: bareJSON(expand), ddl: defaultOutbox, rows: jsonRows},
		{name: "expanded text with schemas", settings: withSchemas(expand), ddl: textOutbox, rows: textRows},
		{
			name: "expansion that keeps nulls and empty arrays, in an envelope", ddl: textOutbox, rows: textRows,
			settings: withSchemas(expand, routerOption+"table.json.payload.null.behavior=optional_bytes",
				routerOption+"table.json.payload.empty.array.behavior=optional_string", placement+"type:envelope:eventType, id : ENVELOPE"),
		},
		{
			name: "expansion as strings, with tombstones", ddl: textOutbox, rows: textRows,
			settings: []string{
				expand, routerOption + "route.tombstone.on.empty.payload=true", placement + "type:envelope,id:header,gone:header",
				routerOption + "table.field.additional.missing=ignore",
			},
		},
		{
			name: "every type in headers and an envelope with schemas", ddl: typedOutbox, rows: typedRows,
			settings: withSchemas(placeAll("header", "envelope"), "decimal.handling.mode=double", routerOption+"table.field.event.schema.version=aggregateid"),
		},
		{
			name: "every type as strings, and JSON headers", ddl: typedOutbox, rows: typedRows,
			settings: []string{placeAll("header", "envelope"), "decimal.handling.mode=double", "binary.handling.mode=base64-url-safe", "header.converter=" + jsonConverter},
		},
		{
			name: "binary payloads", ddl: strings.Replace(defaultOutbox, "jsonb", "bytea", 1),
			rows: insertEach("outbox", "", []string{`\x`, `\x0000000007ff00`, `\x20`, strings.Repeat("big ", 9000)}),
			settings: []string{
				"value.converter=" + binaryConverter, "key.converter=" + binaryConverter, "key.converter.delegate.converter.type=" + jsonConverter,
				"key.converter.delegate.converter.type.schemas.enable=false", routerOption + "route.tombstone.on.empty.payload=true",
			},
		},
		{
			name: "other names, two tables, a regex, a partition and a timestamp", timed: true,
			settings: []string{
				`table.include.list=public\\.Events_[a-z]{1\\,2}, public.none`, "publication.autocreate.mode=filtered", "binary.handling.mode=hex",
				routerOption + "table.field.event.id=Event Id", routerOption + "table.field.event.key=k", routerOption + "route.by.field=dest",
				routerOption + "table.field.event.payload=body", routerOption + "table.field.event.timestamp=at", placement + "part:partition,k:header:cl\\u00e9",
				routerOption + `route.topic.regex=(?i)(?<area>[a-z0-9_]+)\\.(\\w+?)(-v\\d)?`, routerOption + `route.topic.replacement=${area}-$21\\x$3.`,
				routerOption + "predicate=outboxes", "predicates=outboxes", "predicates.outboxes.pattern={t}.public.events_.*",
				"predicates.outboxes.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
			},
			ddl: `CREATE TABLE events_a ("Event Id" text PRIMARY KEY, dest text, k uuid, body bytea, at timestamp, part int);
				CREATE TABLE events_b (LIKE events_a INCLUDING ALL); ALTER TABLE events_b ALTER at TYPE timestamp(3); CREATE TABLE events_abc (n int);`,
			rows: `INSERT INTO events_a VALUES ('a{n}', '{t}.Order-v2', NULL, 'x', '2026-09-24 08:00:00.123999', 2),
					('b{n}', '{t}-unmatched', md5('b')::uuid, '', '1970-01-01', NULL), ('c{n}', '{t}.O', md5('c')::uuid, NULL, '2026-01-01', 0);
				INSERT INTO events_b VALUES ('d{n}', '{t}.Other', md5('d')::uuid, '\xff', '2026-09-24 08:00:00.5', 1);`,
		},
		{
			name: "a partitioned table, with no snapshot", noSnapshot: true, rows: jsonRows,
			settings: []string{"publish.via.partition.root=true", "publication.autocreate.mode=filtered", "snapshot.mode=no_data"},
			ddl: strings.TrimSuffix(defaultOutbox, ";") + ` PARTITION BY HASH (id);
				CREATE TABLE outbox_0 PARTITION OF outbox FOR VALUES WITH (MODULUS 2, REMAINDER 0);
				CREATE TABLE outbox_1 PARTITION OF outbox FOR VALUES WITH (MODULUS 2, REMAINDER 1);`,
		},
		{
			name: "logical messages", passedOver: 1,
			settings: withSchemas("transforms=decode,outbox", decode, "transforms.decode.fields.null.include=true", "message.prefix.include.list=out.*", expand,
				"table.include.list=", "publication.autocreate.mode=no_tables", "snapshot.mode=no_data", placement+"extra:header,extra:envelope:more"),
			thenStreamed: `SELECT pg_logical_emit_message(true, 'audit', 'not an event');` +
				emitEach([]string{`"{\"a\": [1.50]}"`, `"text"`, "null", "12", awkwardJSON[8], awkwardJSON[9], awkwardJSON[12], awkwardJSON[27], wideJSON()}),
		},
	}
}
