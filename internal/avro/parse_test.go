package avro_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/rig"
)

func TestTextKeepsEverythingAndIgnoresSpelling(t *testing.T) {
	const want = `{"type":"record","name":"R","namespace":"a","doc":"d","aliases":["a.Old"],"fields":[` +
		`{"name":"n","type":["null","long"],"doc":"e","default":9007199254740993,"order":"ignore","postern":{"personal":true}},` +
		`{"name":"e","type":{"type":"enum","name":"E","namespace":"b","symbols":["X"],"default":"X"}},{"name":"again","type":"b.E"},` +
		`{"name":"b","type":{"type":"bytes","logicalType":"custom"},"default":"\u00ff"}],"postern":{"topic":"t"}}`
	s, err := avro.Parse(`{"postern": {"topic": "t"}, "name": "a.R", "aliases": ["Old"], "type": "record", "doc": "d", "fields": [
		{"postern": {"personal": true}, "order": "ignore", "name": "n", "type": [{"type": "null"}, "long"], "default": 9007199254740993, "doc": "e"},
		{"name": "e", "type": "b.E"}, {"name": "again", "type": {"type": "b.E"}},
		{"name": "b", "type": {"logicalType": "custom", "type": "bytes"}, "default": "\u00ff"}]}`,
		`{"type": "enum", "name": "E", "namespace": "b", "symbols": ["X"], "default": "X"}`)
	rig.Check(t, err)
	if s.Text() != want || parse(t, want).Text() != want {
		t.Errorf("got %s", s.Text())
	}
	if strings.Contains(s.PublicText(), "postern") {
		t.Errorf("got %s", s.PublicText())
	}
}

func TestBadSchemasAreRefusedWithTheirCause(t *testing.T) {
	withDefault := func(typ, value string) string { return record("R", `{"name":"f","type":`+typ+`,"default":`+value+`}`) }
	doubling := record("R0")
	for i := range 30 {
		doubling = record(fmt.Sprint("R", i+1), `{"name":"a","default":{},"type":`+doubling+`}`, fmt.Sprintf(`{"name":"b","default":{},"type":"R%d"}`, i))
	}
	for text, want := range map[string]string{
		"":                             "ends too soon",
		"{\n// note\n}":                "line 2: invalid JSON: JSON has no comments",
		`["int",]`:                     "a comma",
		`{"type":"int","type":"long"}`: "appears twice",
		"[{}\n{}]":                     "line 2: invalid JSON: look for a missing comma",
		`"date"`:                       `{"type": "int", "logicalType": "date"`,
		`"integer"`:                    "own types are null, boolean, int, long",
		record("R", field("a", `"int"`), "\n"+field("b-c", `"int"`)):     `line 2: invalid name "b-c"`,
		record("R", field("a", "\n"+`["int","int"]`)):                    "line 2: a union",
		withDefault(decimal(5, 2), "0"):                                  `write zero as "\u0000"`,
		withDefault(logical("int", "date"), `"2026-09-24"`):              "the number that Avro stores for a date",
		withDefault(`"long"`, "null"):                                    `a union that starts with "null"`,
		withDefault(`{"type":"enum","name":"E","symbols":["A"]}`, `"a"`): "expected one of A",
		`"strng"`:       `unknown type "strng"`,
		`["int","int"]`: "each type once",
		`[["int"]]`:     "no other union",
		`[null]`:        "in quotes",
		`{"type":"enum","name":"a\u001b","symbols":["A"]}`: `invalid name "a\x1b": between their dots`,
		record("a..R"):                     "invalid name",
		record("R", field("año", `"int"`)): "invalid name",
		record("R", field("f", `{"type":"map","values":["null",`+record("1st")+`]}`)): "invalid name",
		`{"type":"fixed","name":"F-1","size":1}`:                                      "invalid name",
		`{"type":"enum","name":"E","symbols":["a b"]}`:                                "invalid symbol",
		`{"type":"enum","name":"E","symbols":["A","A"]}`:                              "duplicate symbol",
		`{"type":"enum","name":"E","symbols":[]}`:                                     "non-empty",
		"[" + record("R") + `,"R"]`:                                                   "each type once",
		`["int",{"type":"int","logicalType":"date"}]`:                                 "each type once",
		`[{"type":"map","values":"int"},{"type":"map","values":"long"}]`:              "each type once",
		record("año"):                                              "invalid name",
		record("R", field("f", `"array"`)):                         "an object of its own",
		record("R", field("f", record("R"))):                       "defined twice",
		record("R", `{"name":"f"}`):                                `"type" is missing`,
		`{"type":"fixed","name":"F","size":-1}`:                    "size",
		withDefault(`"int"`, "1.5"):                                "not a valid int",
		withDefault(`"string"`, "null"):                            "not a valid string",
		withDefault(`"bytes"`, `"€"`):                              "not a valid bytes",
		withDefault(`"R"`, "{}"):                                   "not a valid R",
		doubling:                                                   "too large",
		strings.Repeat("[", 1<<20):                                 "levels deep",
		record("R", field("f", `"int"`), field("f", `"int"`)):      "duplicate field",
		`{"type":"enum","name":"E","symbols":["A"],"default":"B"}`: "not one of its symbols",
	} {
		if _, err := avro.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}

func TestApacheTestSchemasParse(t *testing.T) {
	text, err := os.ReadFile(rig.SharedData(t, "avsc/apache-avro/schema-tests.txt"))
	rig.Check(t, err)
	inputs := regexp.MustCompile(`(?sm)^<<INPUT(?: ([^\n]+)|\n(.+?)\nINPUT)`).FindAllStringSubmatch(string(text), -1)
	if len(inputs) != 34 {
		t.Fatalf("found %d inputs", len(inputs))
	}
	for _, input := range inputs {
		if s := parse(t, input[1]+input[2]); parse(t, s.Text()).Text() != s.Text() {
			t.Errorf("%s changes when parsed again", s.Text())
		}
	}
}

func TestExampleIsAccepted(t *testing.T) {
	for _, text := range allSchemas() {
		s := parse(t, text)
		example, err := avro.Example(s)
		rig.Check(t, err)
		encode(t, s, string(example))
	}
	if _, err := avro.Example(parse(t, record("Loop", field("again", `"Loop"`)))); err == nil {
		t.Error("a record that must contain itself has an example")
	}
}
