package avro_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/schemas"
)

func bind[T any](t testing.TB, text string) *avro.Binding {
	t.Helper()
	b, err := avro.Bind(parse(t, text), reflect.TypeFor[T]())
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func resolve[T any](t *testing.T, writer, payload, reader string) (got T, err error) {
	t.Helper()
	w := parse(t, writer)
	d, err := bind[T](t, reader).Decoder(w)
	if err == nil {
		err = d.Decode(encode(t, w, payload), &got)
	}
	return got, err
}

func wantValue[T any](t *testing.T, writer, payload, reader string, want T) {
	t.Helper()
	got, err := resolve[T](t, writer, payload, reader)
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(schemas.Decimal{})); err != nil || diff != "" {
		t.Errorf("%s as %s: %v\n%s", writer, reader, err, diff)
	}
}

func wantUnreadable[T any](t *testing.T, writer, payload, reader, part string) {
	t.Helper()
	_, err := resolve[T](t, writer, payload, reader)
	wantRefusal(t, err, part)
}

type tree struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
	Next *tree    `json:"next"`
}

const treeSchema = `{"type":"record","name":"Tree","fields":[{"name":"name","type":"string","aliases":["label"]},
	{"name":"tags","type":{"type":"array","items":"string"},"default":["new"]},{"name":"next","type":["null","Tree"],"default":null}]}`

func TestWriterIsResolvedIntoReader(t *testing.T) {
	older := record("Tree", field("next", `["Tree","null"]`), field("gone", `{"type":"map","values":["null","double"]}`), field("label", `"string"`))
	wantValue(t, older, `{"label":"a","gone":{"k":1.5},"next":{"label":"b","gone":{},"next":null}}`, treeSchema,
		tree{"a", []string{"new"}, &tree{"b", []string{"new"}, nil}})
	wantUnreadable[tree](t, record("Tree"), `{}`, treeSchema, "field name: the writer lacks it")
	wantUnreadable[tree](t, record("Bush"), `{}`, treeSchema, "the writer's Bush is not the reader's Tree")

	wantValue(t, `["int","long"]`, "7", `"long"`, int64(7))
	wantValue(t, `"string"`, `""`, `["null","bytes"]`, []byte{})
	wantValue(t, `{"type":"array","items":"int"}`, `[]`, `["null",{"type":"array","items":"long"}]`, []int64{})
	wantUnreadable[string](t, `["null","string"]`, "null", `"string"`, "the writer's null")
	wantUnreadable[float32](t, `"long"`, "16777217", `"float"`, "exactly")
	wantUnreadable[float64](t, `"long"`, "9223372036854775807", `"double"`, "exactly")
	wantUnreadable[string](t, `"bytes"`, `"/w=="`, `"string"`, "UTF-8")

	type number struct {
		Double *float64
		Long   *int64
	}
	wantValue(t, `"long"`, "9007199254740993", `["double","long"]`, number{Long: new(int64(9007199254740993))})
	wantValue(t, `"int"`, "1", `["double","long"]`, number{Long: new(int64(1))})

	const enum = `{"type":"enum","name":"E","symbols":["A",%q]%s}`
	wantValue(t, fmt.Sprintf(enum, "NEW", ""), `"NEW"`, fmt.Sprintf(enum, "OTHER", `,"default":"OTHER"`), "OTHER")
	wantUnreadable[string](t, fmt.Sprintf(enum, "NEW", ""), `"NEW"`, fmt.Sprintf(enum, "OTHER", ""), `the symbol "NEW"`)
}

func TestUnitsAndScalesKeepTheirMeaning(t *testing.T) {
	const instant = `"2023-11-14T22:13:20.5Z"`
	millis := logical("long", "timestamp-millis")
	wantValue(t, millis, instant, logical("long", "timestamp-micros"), time.UnixMilli(1700000000500))
	wantValue(t, decimal(5, 2), "123.45", decimal(9, 4), schemas.MustDecimal("123.45"))
	wantUnreadable[time.Time](t, millis, instant, logical("long", "local-timestamp-millis"), "timestamp-millis is not")
	wantUnreadable[time.Time](t, `"long"`, "1", millis, "long is not")
	wantUnreadable[string](t, decimal(5, 2), "123.45", `"string"`, "decimal is not")
}

func TestJSONIsReadAsAReaderReads(t *testing.T) {
	b, got := bind[tree](t, treeSchema), tree{Next: &tree{}}
	err := b.DecodeJSON([]byte(`{"added":{"x":[1,"}"]},"label":"a"}`), &got)
	if diff := cmp.Diff(tree{"a", []string{"new"}, nil}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	wantRefusal(t, b.DecodeJSON([]byte(`{"added":1}`), &got), "field name: missing")
	wantRefusal(t, b.DecodeJSON([]byte(`{"name":"a","added":[1,]}`), &got), "invalid JSON")
	wantRefusal(t, b.DecodeJSON([]byte(`{"added":`+strings.Repeat("[", 1<<20)), &got), "100 levels")

	type cash struct{}
	type card struct {
		N int32 `json:"n"`
	}
	type payment struct {
		Cash *cash
		Card *card
	}
	var paid payment
	err = bind[payment](t, "["+record("Cash")+","+record("Card", field("n", `"int"`))+"]").DecodeJSON([]byte(`{"n":1}`), &paid)
	if err != nil || paid.Card == nil {
		t.Errorf("the branch that fits exactly was not preferred: %+v, %v", paid, err)
	}
}

func TestMalformedBytesAreRefusedQuickly(t *testing.T) {
	long := func(v int64) []byte { return binary.AppendVarint(nil, v) }
	doubling := record("R0")
	for i := range 50 {
		doubling = record(fmt.Sprint("R", i+1), field("a", doubling), field("b", fmt.Sprintf(`"R%d"`, i)))
	}
	for _, c := range []struct {
		schema string
		data   []byte
		want   string
	}{
		{treeSchema, nil, "end too soon"},
		{treeSchema, []byte{0, 0}, "end too soon"},
		{treeSchema, []byte{0, 0, 0, 0}, "left after"},
		{treeSchema, []byte{0, 0, 4}, "out of range"},
		{treeSchema, long(1 << 40), "end too soon"},
		{treeSchema, long(-1), "end too soon"},
		{treeSchema, append([]byte{0}, long(1<<31)...), "far more values"},
		{treeSchema, append(append([]byte{0}, long(math.MinInt64)...), 0), "far more values"},
		{treeSchema, bytes.Repeat([]byte{0, 0, 2}, 100_000), "100 levels"},
		{`{"type":"array","items":"null"}`, bytes.Repeat(long(60), 100_000), "far more values"},
		{`{"type":"map","values":"null"}`, long(1 << 62), "far more values"},
		{`"long"`, bytes.Repeat([]byte{0xff}, 11), "out of range"},
		{record("Loop", field("again", `"Loop"`)), nil, "100 levels"},
		{doubling, nil, "far more values"},
	} {
		writer := parse(t, record("Outer", field("value", c.schema)))
		_, err := writer.AppendJSON(nil, c.data)
		wantRefusal(t, err, c.want)

		skipper, _ := bind[struct{}](t, record("Outer")).Decoder(writer)
		wantRefusal(t, skipper.Decode(c.data, &struct{}{}), c.want)

		if c.schema == treeSchema {
			d, _ := bind[tree](t, treeSchema).Decoder(parse(t, treeSchema))
			wantRefusal(t, d.Decode(c.data, &tree{}), c.want)
		}
	}
}

func TestBlocksWithSizesAreRead(t *testing.T) {
	got, err := parse(t, `{"type":"array","items":"int"}`).AppendJSON(nil, []byte{3, 4, 2, 4, 2, 6, 0})
	if err != nil || string(got) != "[1,2,3]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestStaleStructIsRefused(t *testing.T) {
	for _, text := range []string{
		record("Tree", field("name", `"string"`)),
		strings.Replace(treeSchema, `"items":"string"},"default":["new"]`, `"items":"long"}`, 1),
		strings.Replace(treeSchema, `"fields":[`, `"fields":[{"name":"added","type":"int"},`, 1),
	} {
		if _, err := avro.Bind(parse(t, text), reflect.TypeFor[tree]()); err == nil || !strings.Contains(err.Error(), "postern schemas gen") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestGoValuesAreNeverAltered(t *testing.T) {
	refused := func(text string, value any, part string) {
		t.Helper()
		s := parse(t, text)
		b, err := avro.Bind(s, reflect.TypeOf(value))
		if err != nil {
			t.Fatal(err)
		}
		payload, err := b.AppendJSON(nil, reflect.ValueOf(value))
		if err == nil {
			_, err = s.Encode(nil, payload)
		}
		wantRefusal(t, err, part)
	}
	type either struct {
		Int    *int32
		String *string
	}
	loop := &tree{}
	loop.Next = loop
	refused(`"double"`, math.NaN(), "NaN")
	refused(`{"type":"map","values":"int"}`, map[string]int32{"\xff": 1}, "UTF-8")
	refused(logical("int", "date"), schemas.Date{Year: 2026, Month: 2, Day: 30}, "a date")
	refused(logical("int", "time-millis"), 25*time.Hour, "24 hours")
	refused(logical("long", "timestamp-millis"), time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), "out of range")
	refused(`["int","string"]`, either{}, "none of")
	refused(`["int","string"]`, either{new(int32), new(string)}, "more than one")
	refused(treeSchema, *loop, "100 levels")
}
