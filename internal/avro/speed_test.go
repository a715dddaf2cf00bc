package avro_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas/campus"
)

const (
	eventID  = "01a0d26e-6400-7000-8000-000000000001"
	booking  = `{"tipo":"AulaReservada","version":1,"eventId":"` + eventID + `","reservaId":"r-0000073","aulaId":"a-12","inicio":"2026-09-24T08:00:00Z","fin":"2026-09-24T10:00:00Z"}`
	asJSONB  = `{"fin": "2026-09-24T10:00:00Z", "tipo": "AulaReservada", "aulaId": "a-12", "inicio": "2026-09-24T08:00:00Z", "eventId": "` + eventID + `", "version": 1, "reservaId": "r-0000073"}`
	lineItem = `{"sku":"sku-123456","quantity":3,"price":"1234.50","weight":0.25,"paid":{"last4":"4242"},"labels":{"size":"L","colour":"red"}}`
)

type workload struct {
	name   string
	size   int
	encode func(dst []byte) ([]byte, error)
}

func workloads(t testing.TB) []workload {
	c, err := contract.Of(campus.AulaReservada{})
	rig.Check(t, err)
	row := func(name, text string) workload {
		payload, id, key := []byte(text), []byte(eventID), []byte("r-0000073")
		return workload{name, len(text), func(dst []byte) ([]byte, error) { return c.Encode(dst, payload, id, key) }}
	}
	plain := func(name, schema, text string) workload {
		s, payload := parse(t, schema), []byte(text)
		return workload{name, len(text), func(dst []byte) ([]byte, error) { return s.Encode(dst, payload) }}
	}
	list := func(name, items, item string, count int) workload {
		return plain(name, `{"type":"array","items":`+items+`}`, "["+strings.Repeat(item+",", count-1)+item+"]")
	}
	text := func(name, part string, count int) workload {
		return row(name, strings.Replace(booking, "a-12", strings.Repeat(part, count), 1))
	}
	var fields, values []string
	for i := range 40 {
		fields = append(fields, field(fmt.Sprint("reading", i*7%40), `["null","long"]`))
		values = append(values, fmt.Sprintf(`"reading%d": %d`, i, i*i*i*997))
	}
	unordered := "{" + strings.Join(values, ", ") + "}"
	return []workload{
		row("booking", booking),
		row("jsonb", asJSONB),
		text("2KB", "0123456789abcdef", 128),
		text("100KB", "a room to let ", 7200),
		text("100KB-escaped", `una línea de texto con \"comillas\"\n`, 2700),
		text("2KB-Japanese", "会議室を予約しました。", 64),
		text("2KB-Japanese-escaped", `\u4f1a\u8b70\u5ba4\u3092\u4e88\u7d04`, 60),
		list("order-lines", record("Line", field("sku", `"string"`), field("quantity", `"int"`), field("price", decimal(12, 2)),
			field("state", `{"type":"enum","name":"State","symbols":["NEW","PACKED"]}`)), `{"sku":"s-1234","quantity":3,"price":"123.95","state":"PACKED"}`, 8),
		list("nested-2KB", record("Line", field("sku", `"string"`), field("quantity", `"int"`), field("price", decimal(30, 2)),
			field("weight", `["null","double"]`), field("paid", "["+record("Cash")+","+record("Card", field("last4", `"string"`))+"]"),
			field("labels", `{"type":"map","values":"string"}`)), lineItem, 16),
		list("coordinates", `"double"`, "-33.04723812345678", 100),
		list("floats", `"float"`, "0.021484375", 100),
		list("uuids", logical("string", "uuid"), `"`+eventID+`"`, 50),
		list("attachments", `"bytes"`, `"`+strings.Repeat("AAH/", 256)+`"`, 2),
		plain("unordered-record", record("Readings", fields...), unordered),
		plain("unordered-map", `{"type":"map","values":"long"}`, unordered),
	}
}

func TestEncodeDoesNotAllocate(t *testing.T) {
	dst := make([]byte, 0, 1<<18)
	for _, w := range workloads(t) {
		// The least of many runs, since the pool drops encoders at a collection and under the race detector.
		least := math.Inf(1)
		for range 50 {
			least = min(least, testing.AllocsPerRun(1, func() {
				_, err := w.encode(dst)
				if err != nil {
					t.Fatal(err)
				}
			}))
		}
		if least > 0 {
			t.Errorf("%s allocates %v times", w.name, least)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(w.size))
			var dst []byte
			var err error
			for b.Loop() {
				dst, err = w.encode(dst[:0])
			}
			rig.Check(b, err)
		})
	}
}

func BenchmarkDecode(b *testing.B) {
	c, err := contract.Of(campus.AulaReservada{})
	rig.Check(b, err)
	writer, err := avro.Parse(c.Text)
	rig.Check(b, err)
	d, err := c.Binding.Decoder(writer)
	rig.Check(b, err)
	data := encode(b, writer, booking)
	var event campus.AulaReservada
	b.ReportAllocs()
	for b.Loop() {
		err = d.Decode(data, &event)
	}
	rig.Check(b, err)
}
