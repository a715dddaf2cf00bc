package evolve_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/rig"
)

func parse(t testing.TB, text string, deps ...string) *avro.Schema {
	t.Helper()
	schema, err := avro.Parse(text, deps...)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return schema
}

func record(fields string) string { return `{"type":"record","name":"Event","fields":` + fields + `}` }

// buried puts fields in a record under a union, a map and an array.
func buried(fields string) string {
	return record(`[{"name":"a","type":{"type":"array","items":{"type":"map","values":["null",
		{"type":"record","name":"Inner","fields":` + fields + `}]}}}]`)
}

func TestEachChangeAtEachDepth(t *testing.T) {
	text, err := os.ReadFile("testdata/changes.json")
	rig.Check(t, err)
	var changes []struct {
		Name          string
		Avro          string // the directions in which Avro allows it
		Rule          string // empty for a harmless edit
		Before, After json.RawMessage
	}
	rig.Check(t, json.Unmarshal(text, &changes))
	for _, c := range changes {
		for prefix, wrap := range map[string]func(string) string{"": record, "a[]{}.": buried} {
			t.Run(c.Name+" "+prefix, func(t *testing.T) {
				before, after := parse(t, wrap(string(c.Before))), parse(t, wrap(string(c.After)))
				allowed := [2]bool{len(evolve.Mismatches(after, before)) == 0, len(evolve.Mismatches(before, after)) == 0}
				if want := [2]bool{c.Avro == "both" || c.Avro == "backward", c.Avro == "both" || c.Avro == "forward"}; allowed != want {
					t.Errorf("Avro allows backward and forward: %v, want %v", allowed, want)
				}
				breaks := evolve.Only(evolve.Diff(before, after), evolve.Breaking)
				if c.Rule == "" {
					if len(breaks) > 0 {
						t.Errorf("a harmless edit is refused: %v", breaks)
					}
					return
				}
				if len(breaks) != 1 || breaks[0].Rule != c.Rule || breaks[0].Effect == "" || breaks[0].Fix == "" {
					t.Fatalf("got %+v, want one full finding of %s", breaks, c.Rule)
				}
				if field := breaks[0].Field; field != prefix+"x" && field != prefix+"y" && c.Rule != "unreadable" {
					t.Errorf("field is %q", field)
				}
			})
		}
	}
}

func TestDiffListsSafeChanges(t *testing.T) {
	var got []string
	for _, f := range evolve.Diff(
		parse(t, record(`[{"name":"a","type":"int"},{"name":"b","type":"string"}]`)),
		parse(t, record(`[{"name":"a","type":"int","doc":"A.","postern":{"intended":true}},{"name":"b","type":{"type":"string"}},
			{"name":"c","type":{"type":"array","items":["null","long"]},"default":[ ]}]`)),
	) {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Field, ": ", f.Change))
	}
	if want := "safe a: doc changed|safe c: field added: array of [null, long], default []"; strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestRecursiveTypes(t *testing.T) {
	tree := func(value string) *avro.Schema {
		return parse(t, record(`[{"name":"kids","type":{"type":"array","items":["null","Event"]}},{"name":"v","type":"`+value+`"}]`))
	}
	if changes := evolve.Diff(tree("int"), tree("int")); len(changes) > 0 || !evolve.SameEncoding(tree("int"), tree("int")) {
		t.Errorf("an unchanged tree has changed: %v", changes)
	}
	if changes := evolve.Diff(tree("int"), tree("long")); len(changes) != 1 || changes[0].Field != "v" {
		t.Errorf("got %v", changes)
	}
	if len(evolve.Mismatches(tree("long"), tree("int"))) > 0 || len(evolve.Mismatches(tree("int"), tree("long"))) == 0 {
		t.Error("int widens to long, and not the reverse")
	}
}

// Each level uses the one below twice, so a walk that forgets what it has seen takes 2^30 steps.
func TestSharedTypesAreWalkedOnce(t *testing.T) {
	doubling := func(leaf string) *avro.Schema {
		text := `{"type":"record","name":"T0","fields":[{"name":"v","type":"` + leaf + `"}]}`
		for i := 1; i <= 30; i++ {
			text = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s},{"name":"b","type":"T%d"}]}`, i, text, i-1)
		}
		return parse(t, text)
	}
	before, after := doubling("int"), doubling("string")
	if changes, mismatches := evolve.Diff(before, after), evolve.Mismatches(before, after); len(changes) != 1 || len(mismatches) != 1 {
		t.Errorf("%d changes and %d mismatches, want one of each", len(changes), len(mismatches))
	}
	if !evolve.SameEncoding(before, doubling("int")) || len(evolve.Lint(before)) != 62 {
		t.Error("the schema differs from itself, or has not one warning for each missing doc")
	}
}

func TestSameEncoding(t *testing.T) {
	const base = `[{"name":"a","type":["null","long"]},{"name":"b","type":{"type":"enum","name":"E","symbols":["A","B"]}}]`
	for _, c := range []struct {
		old, new string
		want     bool
	}{
		{`"name":"a"`, `"name":"a","doc":"A.","default":null,"aliases":["z"]`, true},
		{`"name":"a"`, `"name":"c"`, false},
		{`"null","long"`, `"long","null"`, false},
		{`"A","B"`, `"B","A"`, false},
		{`"long"`, `{"type":"long","logicalType":"timestamp-millis"}`, false},
		{`"name":"E"`, `"name":"x.E"`, false},
	} {
		if got := evolve.SameEncoding(parse(t, record(base)), parse(t, record(strings.Replace(base, c.old, c.new, 1)))); got != c.want {
			t.Errorf("%s to %s: %v", c.old, c.new, got)
		}
	}
}

func TestLint(t *testing.T) {
	for field, want := range map[string]string{
		`"name":"at","type":"long","logicalType":"timestamp-millis"`:                                     "misplaced-logical-type",
		`"name":"at","type":["null",{"type":"long","logicalType":"local-timestamp-micros"}]`:             "zoneless-time",
		`"name":"at","type":{"type":"int","logicalType":"time-millis"},"postern":{"intended":true}`:      "",
		`"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}`:                            "",
		`"name":"in","type":{"type":"record","name":"R","fields":[{"name":"n","type":"int"}]}`:           "missing-doc",
		`"name":"at","type":{"type":"long","logicalType":"timestamp_millis"}`:                            "unknown-logical-type",
		`"name":"at","type":{"type":"int","logicaltype":"date"}`:                                         "unknown-attribute",
		`"name":"n","type":["null","int"],"defualt":null`:                                                "unknown-attribute",
		`"name":"n","type":{"type":"string","avro.java.string":"String"},"order":"ignore","x-owner":"a"`: "",
		`"name":"n","type":["null","string"],"default":"null"`:                                           "union-default",
		`"name":"n","type":["string","null"],"default":null`:                                             "union-default",
		`"name":"n","type":["string","null"],"default":""`:                                               "",
		`"name":"e","type":{"type":"enum","name":"S","symbols":["A"]},"default":"A"`:                     "closed-enum",
		`"name":"e","type":{"type":"enum","name":"S","symbols":["A"],"default":"A"}`:                     "",
		`"name":"usuarioId","type":"string"`:                                                             "personal-field",
		`"name":"customerEMail","type":"string"`:                                                         "personal-field",
		`"name":"USER_ID","type":"string","postern":{"intended":false}`:                                  "personal-field",
		`"name":"email","type":"string","postern":{"intended":true}`:                                     "",
		`"name":"estadoInterno","type":"string"`:                                                         "internal-field",
		`"name":"APIKey","type":"string"`:                                                                "internal-field",
		`"name":"internationalManifest","type":"string"`:                                                 "",
	} {
		var rules []string
		for _, f := range evolve.Lint(parse(t, `{"type":"record","name":"E","doc":"E.","fields":[{"doc":"F.",`+field+`}]}`)) {
			rules = append(rules, f.Rule)
		}
		if got := strings.Join(rules, " "); got != want {
			t.Errorf("%s: got %q, want %q", field, got, want)
		}
	}
}

func TestLintSeesSettingsOutsideTheirObject(t *testing.T) {
	got := evolve.Lint(parse(t, `{"type":"record","name":"E","doc":"E.","topic":"t","fields":[]}`))
	if len(got) != 1 || !strings.Contains(got[0].Fix, `inside "postern"`) {
		t.Errorf("got %v", got)
	}
}

func TestDiffVersionsLooksPastTheNewNamespace(t *testing.T) {
	version := func(namespace, number string) *avro.Schema {
		return parse(t, `{"type":"record","name":"E","namespace":"`+namespace+`","fields":[{"name":"paid","type":[
			{"type":"record","name":"Cash","fields":[]},{"type":"record","name":"Card","fields":[{"name":"n","type":"`+number+`"}]}]}]}`)
	}
	got := evolve.DiffVersions(version("shop.v1", "int"), version("shop.v2", "string"))
	if len(got) != 1 || got[0].Field != "paid.n" || got[0].Rule != "type-changed" || got[0].Fix != "" {
		t.Errorf("got %+v", got)
	}
}

func BenchmarkWideUnion(b *testing.B) {
	branches := make([]string, 10_000)
	for i := range branches {
		branches[i] = fmt.Sprintf(`{"type":"fixed","name":"a.F%d","size":1}`, i)
	}
	text := "[" + strings.Join(branches, ",") + "]"
	reader, writer := parse(b, text), parse(b, text)
	for b.Loop() {
		evolve.Mismatches(reader, writer)
	}
}
