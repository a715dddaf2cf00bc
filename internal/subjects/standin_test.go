package subjects_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/subjects"
)

func TestMain(m *testing.M) { rig.Main(m) }

// quirk turns the embedded registry into a stand-in for another. It may change the request, and its answer through next.
type quirk func(r *http.Request, next func(*http.Request) reply) reply

type reply struct {
	status int
	body   string
}

func failure(code int) reply {
	status := code
	if code > 999 {
		status /= 100
	}
	return reply{status, fmt.Sprintf(`{"error_code":%d,"message":"no"}`, code)}
}

func (r reply) is(code int) bool {
	return strings.HasPrefix(r.body, fmt.Sprintf(`{"error_code":%d,`, code))
}

func at(r *http.Request, method, prefix string) bool {
	return r.Method == method && strings.HasPrefix(r.URL.Path, prefix)
}

func plain(r *http.Request, next func(*http.Request) reply) reply { return next(r) }

// The differences are those of each registry's source and documentation.
var standIns = map[string]quirk{
	"embedded": plain,
	"Confluent": func(r *http.Request, next func(*http.Request) reply) reply {
		answer := next(r)
		if answer.is(409) {
			return failure(40901)
		}
		return answer
	},
	"Karapace": func(r *http.Request, next func(*http.Request) reply) reply {
		r.URL.RawQuery = strings.NewReplacer("offset", "x", "limit", "x", "subjectPrefix", "x").Replace(r.URL.RawQuery)
		switch answer := next(r); {
		case answer.is(40408):
			return failure(40401)
		case answer.is(409):
			return reply{409, `{"error_code":409,"message":["a list"]}`}
		default:
			return reply{answer.status, strings.ReplaceAll(answer.body, `"schemaType":"AVRO",`, "")}
		}
	},
	"Apicurio": func(r *http.Request, next func(*http.Request) reply) reply {
		if r.URL.Path == "/schemas" {
			return failure(404)
		}
		answer := next(r)
		if answer.is(40408) {
			return reply{200, `{"compatibilityLevel":"NONE"}`}
		}
		return answer
	},
	"Redpanda": func(r *http.Request, next func(*http.Request) reply) reply {
		if r.URL.Path == "/schemas" {
			return reply{404, `{"message":"Not found","code":404}`}
		}
		answer := next(r)
		if answer.is(42201) {
			return failure(422)
		}
		return answer
	},
}

// fixture is a client and a way to set up its registry.
type fixture struct {
	*subjects.Client

	t     testing.TB
	admin *sr.Client

	mu       sync.Mutex
	quirk    quirk
	requests []string
}

func connect(t testing.TB, url string) (*subjects.Client, *sr.Client) {
	t.Helper()
	options := []sr.ClientOpt{sr.URLs(url), sr.HTTPClient(&http.Client{Timeout: rig.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 16}})}
	client, err := subjects.New(options...)
	rig.Check(t, err)
	admin, err := sr.NewClient(options...)
	rig.Check(t, err)
	return client, admin
}

func newFixture(t testing.TB, q quirk) *fixture {
	t.Helper()
	f, handler := &fixture{t: t, quirk: q}, registrytest.Handler(t, rig.Database(t))
	next := func(r *http.Request) reply {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, r)
		return reply{recorder.Code, recorder.Body.String()}
	}
	_, f.admin = connect(t, registrytest.Serve(t, handler))
	f.Client, _ = connect(t, registrytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		q := f.quirk
		f.requests = append(f.requests, r.Method+" "+r.URL.Path)
		f.mu.Unlock()
		answer := q(r, next)
		w.WriteHeader(answer.status)
		_, _ = io.WriteString(w, answer.body)
	})))
	return f
}

// become changes the registry's behaviour, and returns the requests since the last change.
func (f *fixture) become(q quirk) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests := f.requests
	f.quirk, f.requests = q, nil
	return requests
}

func (f *fixture) put(subject, schema string, references ...sr.SchemaReference) int {
	f.t.Helper()
	id, err := f.admin.RegisterSchema(f.t.Context(), subject, sr.Schema{Schema: schema, References: references}, -1, -1)
	rig.Check(f.t, err)
	return id
}

func (f *fixture) byID(id int) (*avro.Schema, error) {
	return f.Lookup(f.t.Context(), subjects.Ref{ID: id})
}

func (f *fixture) setLevel(subject string, level sr.CompatibilityLevel) {
	f.t.Helper()
	rig.Check(f.t, f.admin.SetCompatibility(f.t.Context(), sr.SetCompatibility{Level: level}, subject)[0].Err)
}

func (f *fixture) wantLevel(subject, want string) {
	f.t.Helper()
	if got, err := f.Level(f.t.Context(), subject); err != nil || got != want {
		f.t.Errorf("level of %s: %q, %v; want %s", subject, got, err, want)
	}
}

func (f *fixture) register(c *contract.Contract, topic string) subjects.Registration {
	f.t.Helper()
	registration, err := f.Register(f.t.Context(), c, topic, true)
	rig.Check(f.t, err)
	return registration
}

const placed = `{"type":"record","name":"Placed","namespace":"shop","postern":{"topic":"t"},"fields":[
	{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}}]}`

// edited returns the contract above after pairs of replacements.
func edited(t testing.TB, edits ...string) *contract.Contract {
	t.Helper()
	text := []byte(placed)
	for i := 0; i < len(edits); i += 2 {
		text = bytes.Replace(text, []byte(edits[i]), []byte(edits[i+1]), 1)
	}
	set, err := contract.LoadFS(fstest.MapFS{"placed.avsc": {Data: text}})
	rig.Check(t, err)
	return set.All()[0]
}

func grown(t testing.TB) *contract.Contract {
	t.Helper()
	return edited(t, `]}`, `,{"name":"note","type":"string","default":""}]}`)
}
