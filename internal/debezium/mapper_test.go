package debezium

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/relay"
)

var outbox = &pgoutput.Relation{Schema: "public", Name: "outbox", Columns: []pgoutput.Column{
	{Name: "id", Type: pgtype.UUIDOID},
	{Name: "aggregatetype", Type: pgtype.TextOID},
	{Name: "aggregateid", Type: pgtype.TextOID},
	{Name: "type", Type: pgtype.TextOID},
	{Name: "payload", Type: pgtype.TextOID},
	{Name: "tracingspancontext", Type: pgtype.TextOID},
	{Name: "at", Type: pgtype.TimestampOID, Modifier: -1},
	{Name: "blob", Type: pgtype.ByteaOID},
}}

const (
	booking = `{"fin": "2026-09-24T10:00:00Z", "tipo": "AulaReservada", "aulaId": "a-12", "inicio": "2026-09-24T08:00:00Z", ` +
		`"eventId": "evt-73", "version": 1, "reservaId": "r-73", "precio": 19.99, "asistentes": [{"n": 1}, {"n": 2}]}`
	parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	// spanContext is as java.util.Properties stores it.
	spanContext = "#Thu Sep 24 08:00:00 UTC 2026\r\ntracestate=a\\=1,b\\=x\\:y\r\ntraceparents=no\r\ntraceparent=" + parent + "\r\n"
)

var (
	expanded = []string{option + "table.expand.json.payload=true", "value.converter=" + asJSON, "value.converter.schemas.enable=false"}
	messages = []string{"transforms=decode,outbox", "transforms.decode.type=" + decoderClass}
)

// rowOf returns a row with some of its columns, named and valued in turn, changed. NULL is the word.
func rowOf(changes ...string) [][]byte {
	var row [][]byte
	for _, text := range []string{"0b0e7a51-4b0c-4f0e-9d55-0d6a1f6f1c73", "Order", "r-73", "Placed", booking, "", "2026-09-24 08:00:00.5", `\x00000000070261`} {
		row = append(row, []byte(text))
	}
	for ; len(changes) > 0; changes = changes[2:] {
		if row[outbox.Index(changes[0])] = []byte(changes[1]); changes[1] == "NULL" {
			row[outbox.Index(changes[0])] = nil
		}
	}
	return row
}

func messageOf(content string) [][]byte { return [][]byte{[]byte("outbox"), []byte(content)} }

// mapperFor returns a function that maps a row or message, as the relay calls it.
func mapperFor(t testing.TB, table *pgoutput.Relation, settings ...string) func([][]byte) (*relay.Draft, error) {
	c, err := parseWith(settings...)
	rig.Check(t, err)
	m := &Mapping{Connector: c, envelopeNames: map[string][]byte{}}
	m.definitions = func(_ context.Context, table *pgoutput.Relation) (all []definition, _ error) {
		for _, column := range table.Columns {
			all = append(all, definition{Column: column})
		}
		return all, nil
	}
	mapper, err := m.Bind(table)
	rig.Check(t, err)
	d, ctx := &relay.Draft{}, context.Background()
	return func(row [][]byte) (*relay.Draft, error) {
		headers := d.Record.Headers[:0]
		*d = relay.Draft{Arena: d.Arena[:0]}
		d.Record.Headers = headers
		return d, mapper.Map(ctx, row, d)
	}
}

type workload struct {
	table    *pgoutput.Relation
	row      [][]byte
	settings []string
}

var workloads = map[string]workload{
	"strings":  {outbox, rowOf(), nil},
	"traced":   {outbox, rowOf("tracingspancontext", spanContext), []string{option + "table.field.event.timestamp=at"}},
	"json":     {outbox, rowOf(), []string{"key.converter=" + asJSON, "value.converter=" + asJSON}},
	"binary":   {outbox, rowOf(), []string{"value.converter=BinaryDataConverter", option + "table.field.event.payload=blob"}},
	"expanded": {outbox, rowOf(), expanded},
	"envelope": {outbox, rowOf(), append(expanded[:2:2], option+"table.fields.additional.placement=type:envelope,at:header")},
	"message":  {relay.MessageTable, messageOf(`{"id": "1", "aggregatetype": "Order", "aggregateid": "r-73", "payload": ` + booking + "}"), messages},
}

func TestMappingAllocatesNothing(t *testing.T) {
	for name, w := range workloads {
		mapRow := mapperFor(t, w.table, w.settings...)
		allocations := testing.AllocsPerRun(100, func() {
			if _, err := mapRow(w.row); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s allocates %v times for a row", name, allocations)
		}
	}
}

func BenchmarkMap(b *testing.B) {
	for name, w := range workloads {
		b.Run(name, func(b *testing.B) {
			mapRow := mapperFor(b, w.table, w.settings...)
			for b.Loop() {
				_, _ = mapRow(w.row)
			}
		})
	}
}

func repeated(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func BenchmarkWideObject(b *testing.B) {
	for _, n := range []int{100, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			mapRow, row := mapperFor(b, outbox, expanded...), rowOf("payload", "{"+repeated(n, `"f%d":1`)+"}")
			b.SetBytes(int64(len(row[4])))
			for b.Loop() {
				_, _ = mapRow(row)
			}
		})
	}
}

func TestTraceContextIsPassedOn(t *testing.T) {
	mapRow := mapperFor(t, outbox)
	for stored, want := range map[string]string{
		spanContext: "traceparent=" + parent + " tracestate=a=1,b=x:y id=1", "NULL": "id=1", "tracestate=a": "id=1", `{"not": "properties\`: "id=1",
	} {
		d, err := mapRow(rowOf("id", "1", "tracingspancontext", stored))
		rig.Check(t, err)
		var got []string
		for _, header := range d.Record.Headers {
			got = append(got, header.Key+"="+string(header.Value))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gives headers %v, want %s", stored, got, want)
		}
	}
}

func TestBadRowsKeepTheirKey(t *testing.T) {
	stamped := []string{option + "table.field.event.timestamp=at"}
	for want, w := range map[string]workload{
		"is NULL":         {outbox, rowOf("aggregatetype", "NULL"), nil},
		"line break":      {outbox, rowOf("aggregatetype", "a\rb"), nil},
		"before 1970":     {outbox, rowOf("at", "1969-12-31 23:59:59"), stamped},
		"infinite":        {outbox, rowOf("at", "infinity"), stamped},
		"hexadecimal":     {outbox, rowOf("blob", "00"), workloads["binary"].settings},
		"too many values": {outbox, rowOf("payload", `{"a": [`+strings.Repeat("1,", maxNodes)+"1]}"), expanded},
		"past 32 MiB":     {outbox, rowOf("payload", `{"a": [`+repeated(5000, `{"f%d": 1}`)+"]}"), expanded},
		"lacks it":        {relay.MessageTable, messageOf(`{"id": 1, "aggregatetype": "a", "aggregateid": "r-73", "payload": null}`), messages},
		"must be text":    {relay.MessageTable, messageOf(`{"id": 1, "aggregatetype": 2, "aggregateid": "r-73", "payload": 3}`), messages},
	} {
		d, err := mapperFor(t, w.table, w.settings...)(w.row)
		if bad, _ := errors.AsType[*relay.BadRow](err); bad == nil || !strings.Contains(bad.Reason, want) || string(d.Record.Key) != "r-73" {
			t.Errorf("got %v under key %q, want a bad row that says %q", err, d.Record.Key, want)
		}
	}
}

// TestWhatDebeziumLeavesToChance covers what a comparison cannot: the order of merged fields, and Java 19's doubles.
func TestWhatDebeziumLeavesToChance(t *testing.T) {
	mapRow := mapperFor(t, outbox, expanded...)
	for payload, want := range map[string]string{
		`{"a": [{"x": 1, "in": {"p": 1}}, {"y": 2, "in": {"q": 2}}]}`: `{"a":[{"x":1,"in":{"p":1,"q":null},"y":null},{"x":null,"in":{"p":null,"q":2},"y":2}]}`,
		`{"a": [2e23, 1e23, 5e-324]}`:                                 `{"a":[2.0E23,1.0E23,4.9E-324]}`,
	} {
		d, err := mapRow(rowOf("payload", payload))
		if rig.Check(t, err); string(d.Record.Value) != want {
			t.Errorf("%s gives %s, want %s", payload, d.Record.Value, want)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{booking, `{"a":[[null],[1e5]],"a":{"\ud83d\u00e9":-0}} x`, `{"a":[{"b":null},{"b":[{}]},{}]}`, "{" + repeated(30, `"f%d":[]`) + "}"} {
		f.Add(seed)
	}
	plain := mapperFor(f, outbox, append(expanded[:2:2], option+"table.json.payload.null.behavior=optional_bytes",
		option+"table.json.payload.empty.array.behavior=optional_string", option+"table.fields.additional.placement=type:envelope")...)
	message := mapperFor(f, relay.MessageTable, append(messages[:2:2], option+"table.fields.additional.placement=payload:header")...)
	f.Fuzz(func(t *testing.T, payload string) {
		if _, err := message(messageOf(`{"id":1,"aggregatetype":"a","aggregateid":1,"payload":` + payload + "}")); err != nil && !isBad(err) {
			t.Errorf("a message is an outage: %v", err)
		}
		if !utf8.ValidString(payload) { // Postgres has no such text
			return
		}
		if d, err := plain(rowOf("payload", payload)); err != nil || !json.Valid(d.Record.Value) {
			t.Errorf("%q gives %q and %v", payload, d.Record.Value, err)
		}
	})
}
