package registry_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func record(fields ...string) string {
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

const (
	fieldA = `{"name":"a","type":"int"}`
	fieldB = `{"name":"b","type":"int","default":0}`
)

// offer returns the body that registers a schema. more adds members.
func offer(schema string, more ...string) string {
	text, _ := json.Marshal(schema)
	return `{` + strings.Join(append(more, `"schema":`+string(text)), ",") + `}`
}

// send makes a request of the form "METHOD PATH [BODY]".
func send(t testing.TB, url, request string) (int, string) {
	t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(body))
	rig.Check(t, err)
	response, err := http.DefaultClient.Do(r)
	rig.Check(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, strings.TrimSpace(string(answer))
}

// script runs requests on an empty registry. Each expects "!CODE", an error; "~TEXT", part of the answer; or all of it.
func script(t *testing.T, steps ...[2]string) {
	t.Helper()
	url := registrytest.Start(t)
	for _, step := range steps {
		status, answer := send(t, url, step[0])
		var ok bool
		switch want := step[1][1:]; step[1][0] {
		case '!':
			ok = strconv.Itoa(status) == want[:3] && strings.HasPrefix(answer, `{"error_code":`+want+`,"message":"`)
		case '~':
			ok = status == http.StatusOK && strings.Contains(answer, want)
		default:
			ok = status == http.StatusOK && answer == step[1]
		}
		if !ok {
			t.Fatalf("%.300s\ngot %d %s\nwant %s", step[0], status, answer, step[1])
		}
	}
}

type step = [2]string

func TestIDsAndVersions(t *testing.T) {
	one, two := offer(record(fieldA)), offer(record(fieldA, fieldB))
	script(t,
		step{"GET /subjects", `[]`},
		step{"GET /schemas", `[]`},
		step{"POST /subjects/s " + one, "!40401"},
		step{"POST /subjects/s/versions " + one, `~"version":1,"id":1,`},
		step{"POST /subjects/s " + two, "!40403"},
		step{"POST /subjects/s/versions?normalize=True " + two, `~"version":2,"id":2,`},
		step{"POST /subjects/s/versions " + offer(record(` {"type":{"type":"int"}, "name":"a"}`), `"schemaType":"AVRO"`), `~"version":1,"id":1,`},
		step{"POST /subjects/a%2Fb%20%C3%B1/versions " + one, `~"subject":"a/b ñ","version":1,"id":1,`},
		step{"POST /subjects/s " + one, `~"subject":"s","version":1,"id":1,`},
		step{"GET /subjects/s/versions/latest", `~"version":2,`},
		step{"GET /subjects/:.:s/versions/-1/schema", record(fieldA, fieldB)},
		step{"GET /subjects/s/versions/", `[1,2]`},
		step{"GET /schemas/ids/1/schema", record(fieldA)},
		step{"GET /schemas/ids/1/versions", `[{"subject":"a/b ñ","version":1},{"subject":"s","version":1}]`},
		step{"GET /schemas/ids/1/subjects?limit=-1&unknown=1", `["a/b ñ","s"]`},
		step{"GET /subjects?offset=1&limit=1", `["s"]`},
		step{"GET /subjects?offset=9", `[]`},
		step{"GET /subjects?subjectPrefix=a", `["a/b ñ"]`},
		step{"GET /subjects?subjectPrefix=:*:", `["a/b ñ","s"]`},
		step{"GET /schemas?latestOnly=true&offset=1", `~[{"subject":"s","version":2,`},
		step{"GET /schemas/types", `["AVRO"]`},
		step{"GET /contexts", `["."]`},
		// Avro's canonical form is the same for all of these.
		step{"POST /subjects/s/versions " + offer(record(`{"name":"a","type":"int","doc":"A."}`)), `~"version":3,"id":3,`},
		step{"POST /subjects/s/versions " + offer(record(`{"name":"a","type":"int","default":1}`)), `~"version":4,"id":4,`},
		step{"POST /subjects/s/versions " + offer(record(`{"name":"a","type":{"type":"int","logicalType":"date"}}`)), `~"version":5,"id":5,`},
		step{"POST /subjects/s/versions " + offer(record(fieldA), `"metadata":{"properties":{"owner":"x"}}`), `~"version":6,"id":6,`},
		step{"GET /schemas/ids/6", `~"metadata":{"properties":{"owner":"x"}}`},
	)
}

func TestBadRequests(t *testing.T) {
	script(t,
		step{"POST /subjects/s/versions " + offer(`"int"`), `~"id":1`},
		step{"GET /associations/resources/-/topic", "!404"},
		step{"PATCH /subjects", "!404"},
		step{"GET /subjects/none/versions", "!40401"},
		step{"GET /subjects/none/versions/1", "!40401"},
		step{"GET /subjects/s/versions/2", "!40402"},
		step{"GET /subjects/s/versions/0", "!42202"},
		step{"GET /subjects/s/versions/99999999999", "!42202"},
		step{"GET /schemas/ids/2", "!40403"},
		step{"GET /schemas/ids/99999999999", "!40403"},
		step{"GET /schemas/guids/nonsense", "!40403"},
		step{"GET /subjects/a%00b/versions", "!42208"},
		step{"GET /subjects?subjectPrefix=%ff", "!42208"},
		step{"GET /subjects/" + strings.Repeat("s", 1001) + "/versions", "!42208"},
		step{"POST /subjects/t/versions {", "!400"},
		step{"POST /subjects/t/versions {}", "!42201"},
		step{"POST /subjects/t/versions " + offer(`{"type":"record"}`), "!42201"},
		step{"POST /subjects/t/versions " + offer(record(`{"name":"a","type":"int","default":"x"}`)), "!42201"},
		step{"POST /subjects/t/versions " + offer(strings.Repeat("[", 100_000)), "!42201"},
		step{"POST /subjects/t/versions " + offer(`{}`, `"schemaType":"JSON"`), "!42201"},
		step{"POST /subjects/t/versions " + offer(`"int"`, `"ruleSet":{"domainRules":[{"name":"encrypt"}]}`), "!42210"},
		step{"POST /subjects/t/versions " + offer(`"int"`, `"references":[{"name":"\u0000","subject":"s","version":1}]`), "!42201"},
		step{"POST /subjects/t/versions " + offer(strings.Repeat(" ", 2<<20)+`"int"`), "!42209"},
		step{"GET /subjects", `["s"]`},
	)
}

func TestLevels(t *testing.T) {
	// The third reads the second but not the first; the reverse holds too.
	history := []string{record(fieldA), record(), record(`{"name":"a","type":"string","default":""}`)}
	const yes, no = `~"id":`, "!409"
	for level, want := range map[string][3]string{ // a required field added, a required field removed, a field retyped
		"NONE": {yes, yes, yes}, "BACKWARD": {no, yes, yes}, "FORWARD": {yes, no, yes}, "FULL": {no, no, yes},
		"BACKWARD_TRANSITIVE": {no, yes, no}, "FORWARD_TRANSITIVE": {yes, no, no}, "FULL_TRANSITIVE": {no, no, no},
	} {
		t.Run(level, func(t *testing.T) {
			script(t,
				step{`PUT /config {"compatibility":"NONE"}`, `{"compatibility":"NONE"}`},
				step{"POST /subjects/added/versions " + offer(record()), yes},
				step{"POST /subjects/removed/versions " + offer(record(fieldA)), yes},
				step{"POST /subjects/retyped/versions " + offer(history[0]), yes},
				step{"POST /subjects/retyped/versions " + offer(history[1]), yes},
				step{`PUT /config {"compatibility":"` + level + `"}`, "~" + level},
				step{"POST /compatibility/subjects/retyped/versions " + offer(history[2]), fmt.Sprintf(`{"is_compatible":%t}`, want[2] == yes)},
				step{"POST /compatibility/subjects/retyped/versions/latest " + offer(history[2]), `{"is_compatible":true}`},
				step{"POST /subjects/added/versions " + offer(record(fieldA)), want[0]},
				step{"POST /subjects/removed/versions " + offer(record()), want[1]},
				step{"POST /subjects/retyped/versions " + offer(history[2]), want[2]},
			)
		})
	}
}

func TestConfig(t *testing.T) {
	script(t,
		step{"GET /config", `{"compatibilityLevel":"BACKWARD"}`},
		step{"GET /config/s", "!40408"},
		step{"GET /config/s?defaultToGlobal=True", `{"compatibilityLevel":"BACKWARD"}`},
		step{`PUT /config/s {"compatibility":"SIDEWAYS"}`, "!42203"},
		step{`PUT /config/s {"compatibility":"FULL","compatibilityGroup":"major"}`, "!42205"},
		step{`PUT /config/s {"compatibility":"full"}`, `{"compatibility":"FULL"}`},
		step{`PUT /config/ {"compatibility":"NONE"}`, `{"compatibility":"NONE"}`},
		step{"POST /compatibility/subjects/s/versions/latest " + offer(`"int"`), `{"is_compatible":true}`},
		step{"POST /compatibility/subjects/s/versions/1 " + offer(`"int"`), "!40401"},
		step{"POST /subjects/s/versions " + offer(record(fieldA)), `~"id":1`},
		step{"POST /compatibility/subjects/s/versions/1?verbose=true " + offer(record()), `~false,"messages":["READER_FIELD_MISSING_DEFAULT_VALUE at a:`},
		step{"DELETE /config/s", `{"compatibilityLevel":"FULL"}`},
		step{"POST /subjects/s/versions " + offer(`"int"`), `~"id":2`},
		step{"DELETE /config", `{"compatibilityLevel":"NONE"}`},
		step{"GET /config", `{"compatibilityLevel":"BACKWARD"}`},
	)
}

func TestModes(t *testing.T) {
	script(t,
		step{"GET /mode", `{"mode":"READWRITE"}`},
		step{"GET /mode/s", "!40409"},
		step{`PUT /mode {"mode":"OFF"}`, "!42204"},
		step{"POST /subjects/s/versions " + offer(`"int"`), `~"id":1`},
		step{"POST /subjects/t/versions " + offer(`"long"`, `"id":7`), "!42205"},
		step{`PUT /mode {"mode":"READONLY"}`, `{"mode":"READONLY"}`},
		step{"POST /subjects/s/versions " + offer(`"int"`), `~"id":1`},
		step{"POST /subjects/s/versions " + offer(`"long"`), "!42205"},
		step{"DELETE /subjects/s", "!42205"},
		step{`PUT /config/s {"compatibility":"NONE"}`, "!42205"},
		step{`PUT /mode/s {"mode":"IMPORT"}`, "!42205"},
		step{`PUT /mode/t {"mode":"IMPORT"}`, `{"mode":"IMPORT"}`},
		step{"POST /subjects/t/versions " + offer(`"long"`), "!42205"},
		step{"POST /subjects/t/versions " + offer(`"long"`, `"id":1`), "!42207"},
		step{"POST /subjects/t/versions " + offer(`"long"`, `"id":70,"version":5`), `~"version":5,"id":70`},
		step{"POST /subjects/t/versions " + offer(`"string"`, `"id":9,"version":5`), "!42205"},
		step{"POST /subjects/t/versions " + offer(`"string"`, `"id":9`), `~"version":6,"id":9`},
		step{`PUT /mode {"mode":"READONLY_OVERRIDE"}`, "~OVERRIDE"},
		step{"POST /subjects/t/versions " + offer(`"bytes"`, `"id":10`), "!42205"},
		step{"DELETE /mode", "~OVERRIDE"},
		step{"POST /subjects/s/versions " + offer(`"double"`), `~"id":71`},
	)
}

func TestDeletes(t *testing.T) {
	script(t,
		step{`PUT /config/s {"compatibility":"BACKWARD_TRANSITIVE"}`, "~BACK"},
		step{"POST /subjects/s/versions " + offer(`"int"`), `~"id":1`},
		step{"POST /subjects/s/versions " + offer(`"long"`), `~"id":2`},
		step{"DELETE /subjects/s/versions/2?permanent=true", "!40407"},
		step{"DELETE /subjects/s/versions/latest", "2"},
		step{"DELETE /subjects/s/versions/2", "!40406"},
		step{"GET /subjects/s/versions/2", "!40402"},
		step{"GET /subjects/s/versions/2?deleted=true", `~"deleted":true`},
		step{"GET /subjects/s/versions?deletedOnly=true", "[2]"},
		step{"GET /schemas/ids/2/schema", `"long"`},
		step{"POST /subjects/s " + offer(`"long"`), "!40403"},
		step{"POST /subjects/s/versions " + offer(`["int","null"]`), `~"version":3,"id":3`},
		step{"DELETE /subjects/s?permanent=true", "!40405"},
		step{"DELETE /subjects/s", "[1,3]"},
		step{"DELETE /subjects/s", "!40404"},
		step{"GET /subjects", "[]"},
		step{"GET /subjects?deleted=true", `["s"]`},
		step{"GET /config/s", "~BACKWARD_TRANSITIVE"},
		step{"POST /subjects/s/versions " + offer(`"long"`), `~"version":4,"id":2`},
		step{"DELETE /subjects/s/versions/2?permanent=true", "2"},
		step{"GET /schemas/ids/2/schema", `"long"`},
		step{"DELETE /subjects/s", "[4]"},
		step{"DELETE /subjects/s?permanent=true", "[1,3,4]"},
		step{"GET /config/s", "!40408"},
		step{"GET /schemas/ids/3", "!40403"},
		// An id is never given to another schema, which would misread the records that carry it.
		step{"POST /subjects/s/versions " + offer(`"string"`), `~"version":1,"id":4`},
	)
}

func TestReferences(t *testing.T) {
	const money, line = `{"type":"fixed","name":"Money","size":%d}`, `{"type":"record","name":"Line","fields":[{"name":"m","type":"Money"}]}`
	refers := func(name string, version int) string {
		return fmt.Sprintf(`"references":[{"name":%q,"subject":%q,"version":%d}]`, name, name, version)
	}
	order := record(`{"name":"l","type":"Line"}`)
	script(t,
		step{`PUT /config/Money {"compatibility":"NONE"}`, "~NONE"},
		step{"POST /subjects/Line/versions " + offer(line), "!42201"},
		step{"POST /subjects/Line/versions " + offer(line, refers("Money", 1)), "!42201"},
		step{"POST /subjects/Money/versions " + offer(fmt.Sprintf(money, 4)), `~"id":1`},
		step{"POST /subjects/Line/versions " + offer(line, refers("Money", -1)), "~" + refers("Money", 1)},
		step{"POST /subjects/Order/versions " + offer(order, refers("Line", 1)), `~"id":3`},
		step{"GET /schemas/ids/3/schema", order},
		step{"GET /schemas/ids/3/schema?format=resolved", `~"size":4`},
		step{"POST /subjects/Money/versions " + offer(fmt.Sprintf(money, 8)), `~"id":4`},
		step{"POST /subjects/Line/versions " + offer(line, refers("Money", 2)), "!409"},
		step{"GET /subjects/Money/versions/1/referencedby", "[2]"},
		step{"GET /subjects/Money/versions/2/referencedby", "[]"},
		step{"DELETE /subjects/Money", "!42206"},
		step{"DELETE /subjects/Order", "[1]"},
		step{"DELETE /subjects/Line", "[1]"},
		step{"DELETE /subjects/Line?permanent=true", "!42206"},
		step{"GET /schemas/ids/3/schema?format=resolved", `~"size":4`},
	)
}
