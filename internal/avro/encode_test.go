package avro_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/schemas"
)

func parse(t testing.TB, text string) *avro.Schema {
	t.Helper()
	s, err := avro.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func encode(t testing.TB, s *avro.Schema, payload string) []byte {
	t.Helper()
	data, err := s.Encode(nil, []byte(payload))
	if err != nil {
		t.Fatalf("%.200s: %v", payload, err)
	}
	return data
}

func wantRefusal(t *testing.T, err error, part string) {
	t.Helper()
	if _, ok := errors.AsType[*schemas.FieldError](err); !ok || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want a FieldError with %q", err, part)
	}
}

func logical(kind, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, kind, name)
}

func decimal(precision, scale int) string {
	return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale)
}

func record(name string, fields ...string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func field(name, typ string) string { return fmt.Sprintf(`{"name":%q,"type":%s}`, name, typ) }

// cases maps a schema to payloads and their outcomes: the JSON read back, "0x" and the bytes, or
// "!" and a part of the refusal.
type cases map[string]map[string]string

func (c cases) run(t *testing.T) {
	for text, payloads := range c {
		s := parse(t, text)
		for payload, want := range payloads {
			t.Run(fmt.Sprintf("%.40s", payload), func(t *testing.T) {
				data, err := s.Encode([]byte("kept"), []byte(payload))
				data, kept := bytes.CutPrefix(data, []byte("kept"))
				if part, refused := strings.CutPrefix(want, "!"); refused {
					if wantRefusal(t, err, part); !kept || len(data) > 0 {
						t.Error("a refusal changed dst")
					}
					return
				}
				got, readErr := s.AppendJSON(nil, data)
				if strings.HasPrefix(want, "0x") {
					got = hex.AppendEncode([]byte("0x"), data)
				}
				if err = errors.Join(err, readErr); err != nil || !kept || string(got) != want {
					t.Errorf("%s: got %s, %v, want %s", text, got, err, want)
				}
			})
		}
	}
}

var numberCases = cases{
	`"int"`: {
		"2147483647": "0xfeffffff0f", "-2147483648": "0xffffffff0f", "5.0": "5", "5e2": "500", "-0": "0", "0e999999999999": "0",
		"2147483648": "!whole number", "1.5": "!whole number", `"1"`: "!whole number", "01": "!invalid JSON", "1.": "!invalid JSON",
		"1 2": "!more text", "": "!invalid JSON", "NaN": "!invalid JSON", "1\x00": "!more text",
	},
	`"long"`: {
		"9007199254740993": "9007199254740993", "-9223372036854775808": "-9223372036854775808", "100e-2": "1",
		"9223372036854775808": "!64 bits", "18446744073709551617": "!64 bits", "1e100000": "!64 bits", "1e-100000": "!64 bits",
		"1e18446744073709551617": "!64 bits",
	},
	`"float"`: {"0.1": "0.1", "16777216": "16777216.0", "16777217": "!more digits", "3.141592653589793": "!more digits", "1e39": "!range"},
	`"double"`: {
		"0.1": "0x9a9999999999b93f", "0.10000000000000001": "0.1", "5e-324": "5e-324", "1" + strings.Repeat("0", 300): "1e+300",
		"9007199254740993": "!more digits", "1e400": "!range", "1e-400": "!range", `"NaN"`: "!a number",
	},
}

func TestNumbersAreExactOrRefused(t *testing.T) { numberCases.run(t) }

var decimalCases = cases{
	decimal(5, 2): {
		"1.5": "0x040096", `"-1.28"`: "0x0280", "-1.29": "0x04ff7f", "0": "0x0200", "1.2300000": `"1.23"`, "-0.05": `"-0.05"`, "1e2": `"100.00"`,
		"1.005": "!3 digits before the point and 2 after", "1000": "!does not fit", "1e999999999": "!does not fit",
		`"1,5"`: "!a decimal", `"NaN"`: "!a decimal", `""`: "!a decimal",
	},
	decimal(40, 0): {"9223372036854775808": "0x12008000000000000000", "-1e39": `"-1` + strings.Repeat("0", 39) + `"`},
	`{"type":"fixed","name":"F","size":4,"logicalType":"decimal","precision":9,"scale":1}`: {"-0.1": "0xffffffff", "0.1": "0x00000001"},
	logical("bytes", "big-decimal"): {"1.50": "0x0804009604", "-12e3": `"-12000"`, "1e-2000": "!1000 digits"},
}

// Short decimals and doubles have paths of their own, which must agree with a fixed decimal's and with strconv.
func TestShortNumbersAreExact(t *testing.T) {
	double, short := parse(t, `"double"`), parse(t, decimal(20, 0))
	wide := parse(t, `{"type":"fixed","name":"F","size":9,"logicalType":"decimal","precision":20}`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		v := random.Int64() >> random.IntN(64)
		if random.IntN(2) == 0 {
			v = 1<<random.IntN(63) + random.Int64N(3) - 1 // where the size changes
		}
		sign := []string{"", "-"}[random.IntN(2)]
		want := encode(t, wide, fmt.Sprint(sign, v))
		for len(want) > 1 && int8(want[0]) == int8(want[1])>>7 {
			want = want[1:]
		}
		if got := encode(t, short, fmt.Sprint(sign, v)); int(got[0]) != 2*len(want) || !bytes.Equal(got[1:], want) {
			t.Fatalf("%s%d: got %x, want %x", sign, v, got, want)
		}
		digits := fmt.Sprint(v % 1e14)
		point := 1 + random.IntN(len(digits))
		number := sign + digits[:point] + "." + digits[point:] + "0"
		f, _ := strconv.ParseFloat(number, 64)
		if got := encode(t, double, number); binary.LittleEndian.Uint64(got) != math.Float64bits(f) {
			t.Fatalf("%s: got %x", number, got)
		}
	}
}

func TestDecimalsAreExactOrRefused(t *testing.T) { decimalCases.run(t) }

var timeCases = cases{
	logical("long", "timestamp-millis"): {
		`"1970-01-01T00:00:01Z"`: "0xd00f", `"1969-12-31T23:59:59.999Z"`: "0x01", `"2026-09-24T10:00:00.120000+02:00"`: `"2026-09-24T08:00:00.12Z"`,
		`"2026-09-24 10:00:00+02"`: `"2026-09-24T08:00:00Z"`, `"9999-12-31T23:59:59.999Z"`: `"9999-12-31T23:59:59.999Z"`,
		`"2026-09-24T08:00:00.0001Z"`: "!keeps 3 digits", `"2026-09-24T08:00:00"`: "!no zone", `"infinity"`: "!RFC 3339", "1790236800000": "!RFC 3339",
		`"2026-02-29T08:00:00Z"`: "!RFC 3339", `"2016-12-31T23:59:60Z"`: "!RFC 3339", `"2026-09-24T08:00:00+24:00"`: "!RFC 3339",
		`"2026-09-24"`: "!RFC 3339", `"9999-12-31T23:59:59-01:00"`: "!out of range",
	},
	logical("long", "timestamp-nanos"): {
		`"2262-04-11T23:47:16.854775807Z"`: "0xfeffffffffffffffff01", `"1677-09-21T00:12:43.145224192Z"`: "0xffffffffffffffffff01",
		`"2262-04-11T23:47:16.854775808Z"`: "!out of range", `"1677-09-21T00:12:43.145224191Z"`: "!out of range", `"9999-01-01T00:00:00Z"`: "!out of range",
	},
	logical("long", "local-timestamp-micros"): {`"1970-01-01T00:00:00.000001"`: "0x02", `"2026-09-24T08:00:00Z"`: "!no zone"},
	logical("int", "date"):                    {`"1969-12-31"`: "0x01", `"2024-02-29"`: `"2024-02-29"`, `"2026-13-01"`: "!a date", `"2026-09-24T00:00:00Z"`: "!a date"},
	logical("int", "time-millis"):             {`"00:00:01.5"`: "0xb817", `"24:00:00"`: "!time of day", `"08:00:00Z"`: "!time of day"},
	`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`: {
		`{"days":2,"months":1,"milliseconds":3}`: "0x010000000200000003000000", `{"months":-1}`: "!field months",
	},
}

func TestTimesAreExactOrRefused(t *testing.T) { timeCases.run(t) }

var textCases = cases{
	`"string"`: {
		`"a\u00f1\ud83d\ude00\/\n\u0000"`: `"añ😀/\n\u0000"`, `"eight by\"eight ñ"`: `"eight by\"eight ñ"`, `"\ufffd"`: "0x06efbfbd",
		"\"\xff\"": "!UTF-8", "\"long enough \xed\xa0\x80 for a word\"": "!UTF-8", `"\ud83d"`: "!surrogate", `"\ude00\ud83d"`: "!surrogate",
		"\"a\nb\"": "!control", `"\x"`: "!escape", `"\u+123"`: "!escape", `"open`: "!invalid JSON", "null": "!a string",
	},
	`"bytes"`:                              {`"AAH/"`: "0x060001ff", `"\\x0001"`: "!base64", `"AAH"`: "!base64"},
	`{"type":"fixed","name":"F","size":2}`: {`"AAE="`: "0x0001", `"AAH/"`: "!2 bytes"},
	logical("string", "uuid"):              {`"r-73"`: "!UUID"},
	`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`: {
		`"01A0D26E-6400-7000-8000-000000000001"`: `"01a0d26e-6400-7000-8000-000000000001"`,
	},
	`{"type":"enum","name":"E","symbols":["A","B"],"default":"A"}`: {`"B"`: "0x02", `"b"`: "!one of A, B"},
}

func TestTextIsExactOrRefused(t *testing.T) { textCases.run(t) }

// Long text is scanned in blocks, so each kind of byte is tried at each place in one.
func TestLongTextIsCheckedAtEveryByte(t *testing.T) {
	s := parse(t, `"string"`)
	for at := range 200 {
		around := func(part string) string { return strings.Repeat("a", at) + part + strings.Repeat("b", 200-at) }
		for written, meant := range map[string]string{`\n`: "\n", "ñ": "ñ", `\u00F1\"`: `ñ"`} {
			if got := encode(t, s, `"`+around(written)+`"`); string(got[2:]) != around(meant) {
				t.Fatalf("%s at %d: got %q", written, at, got)
			}
		}
		for written, refusal := range map[string]string{"\x1f": "control", "\xff": "UTF-8", `"`: "more text"} {
			_, err := s.Encode(nil, []byte(`"`+around(written)+`"`))
			wantRefusal(t, err, refusal)
		}
	}
}

var containerCases = cases{
	record("R", `{"name":"note","type":["string","null"],"default":"none"}`, field("id", `"int"`), `{"name":"raw","type":"bytes","default":"ÿ"}`): {
		`{"id":1}`: `{"note":"none","id":1,"raw":"/w=="}`, ` { "raw" : "", "\u0069d": 1, "note": null } `: `{"note":null,"id":1,"raw":""}`,
		`{"id":1,"nota":"x"}`: "!field nota: the contract has no such field", `{"id":1,"id":1}`: "!field id: the key appears twice",
		`{}`: "!field id: missing", `{"id":null}`: "!field id: expected a whole", `{"id":1,}`: "!invalid JSON at byte 8", `{"id":1}}`: "!more text",
		`{"id":1,"note":2}`: "!field note: expected a string", `[]`: "!an object", `{"a\n\u001b":1}`: `!field "a\n\x1b"`,
	},
	`{"type":"map","values":{"type":"array","items":` + record("R", field("n", `"int"`)) + `}}`: {
		`{"b":[],"a":[{"n":1}]}`: "0x04026102020002620000", `{"a":[],"\u0061":[]}`: `!field ["a"]: the key appears twice`,
		`{"a":[{"n":1},{"n":true}]}`: `!field ["a"][1].n`, `{"a":[,]}`: "!invalid JSON",
	},
	`{"type":"array","items":"boolean"}`: {"[" + strings.Repeat("true,", 63) + "true]": "0x8001" + strings.Repeat("01", 64) + "00", "[tru]": "!invalid JSON"},
}

func TestRecordsAreStrict(t *testing.T) { containerCases.run(t) }

var unionCases = cases{
	`["null","string","bytes"]`: {
		"null": "0x00", `"hello"`: `"hello"`, `"abcd"`: `!fits both string and bytes: name one, as in {"$string": ...}`,
		`{"$bytes":"abcd"}`: `{"$bytes":"abcd"}`, `{"$string":"hello"}`: `"hello"`, `{"$bytes":"abcd","x":1}`: "!no other key", "1": "!one of the types",
	},
	`["double","long","int"]`:                {"1": "0x0402", "9007199254740993": "9007199254740993", "1.0": "0x00000000000000f03f", `{"$long":1}`: `{"$long":1}`},
	`["double",` + decimal(5, 2) + `]`:       {"1.5": "!fits both", `"1.5"`: `"1.50"`},
	`["null",{"type":"map","values":"int"}]`: {`{"$map":1}`: `{"$map":1}`},
	`["int",{"type":"map","values":"int"}]`:  {`{"$map":{"$int":1}}`: `{"$map":{"$int":1}}`},
	"[" + record("Card", field("n", `"int"`), field("last4", `"string"`)) + "," + record("Cash", field("n", `"int"`)) + "," + record("Gift", field("n", `"long"`)) + "]": {
		`{"n":1,"last4":"1"}`: "0x00020231", `{"n":1}`: "!fits both Cash and Gift", `{"n":3000000000}`: "0x0480f882ad16", `{"n":1,"last4":1}`: "!field last4: expected a string",
		`{"last4":"1","n":1}`: "0x00020231", `{"last4":1}`: "!field last4: expected a string", `{"pin":1}`: "!field pin: the contract has no such field",
	},
	"[" + record("Cash") + "," + record("Card", field("n", `"int"`)) + `,{"type":"map","values":"int"}]`: {
		`{"n":1}`: "!fits both Card and map", `{"m":1}`: "0x0402026d0200", `{}`: "!fits both Cash and map",
	},
}

func TestUnionsTakeBareValuesAndNeverGuess(t *testing.T) { unionCases.run(t) }

// Both branches read the whole nested value before its last field tells them apart.
const twins = `{"type":"record","name":"A","fields":[{"name":"next","type":["null","A",
	{"type":"record","name":"B","fields":[{"name":"next","type":["null","A","B"]},{"name":"b","type":"int"}]}]},{"name":"a","type":"int"}]}`

func TestNestedUnionsDoNotBacktrack(t *testing.T) {
	s := parse(t, twins)
	nested := func(depth int, inner string) string {
		return strings.Repeat(`{"next":`, depth) + inner + strings.Repeat(`,"b":1}`, depth-1) + `,"a":1}`
	}
	if back, err := s.AppendJSON(nil, encode(t, s, nested(100, "null"))); err != nil || string(back) != nested(100, "null") {
		t.Errorf("got %s, %v", back, err)
	}
	_, err := s.Encode(nil, []byte(nested(100, "true")))
	wantRefusal(t, err, "next.next: expected one of the types")
	_, err = s.Encode(nil, []byte(nested(101, "null")))
	wantRefusal(t, err, "more than 100 levels")
}

func TestRefusalsRepeatNoValue(t *testing.T) {
	secret := strings.Repeat("secret", 1000)
	for _, all := range []cases{numberCases, decimalCases, timeCases, textCases, containerCases, unionCases} {
		for text := range all {
			s := parse(t, text)
			if _, err := s.Encode(nil, []byte(`"`+secret+`!"`)); err != nil && strings.Contains(err.Error(), "secret") {
				t.Errorf("%s: %.100s", text, err)
			}
			if _, err := s.Encode(nil, []byte(`{"`+secret+`":1}`)); err != nil && len(err.Error()) > 200 {
				t.Errorf("%s: %.100s", text, err)
			}
		}
	}
}

func TestPinsCompareTheFieldWithItsColumn(t *testing.T) {
	s := parse(t, record("R", field("s", `"string"`), field("n", `"long"`), `{"name":"e","type":{"type":"enum","name":"E","symbols":["A"]},"default":"A"}`))
	for i, text := range []string{"ñ", "-50", "A"} {
		payload := []byte(`{"n":-5e1,"s":"\u00f1"}`)
		if _, err := s.Encode(nil, payload, avro.Pin{Field: i, Text: []byte(text)}); err != nil {
			t.Error(err)
		}
		_, err := s.Encode(nil, payload, avro.Pin{Field: i, Text: []byte(text + "0"), Reason: "differs"})
		wantRefusal(t, err, "field "+s.Fields[i].Name+": differs")
	}
}
