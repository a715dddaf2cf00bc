package campustest

import (
	"encoding/json"
	"maps"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/campus/api"
	"github.com/postern/postern/internal/rig"
)

// spec is the part of OpenAPI that the campus's files use.
type spec struct {
	Paths map[string]map[string]struct {
		Security  []yaml.Node // empty but present: no token
		Responses map[string]response
	}
	Components struct {
		Responses map[string]response
		Schemas   map[string]schema
	}
}

type response struct {
	Ref     string `yaml:"$ref"`
	Content map[string]struct{ Schema schema }
}

type schema struct {
	Ref        string `yaml:"$ref"`
	Properties map[string]schema
	Items      *schema
}

func parseSpec(t testing.TB, text []byte) (s spec) {
	t.Helper()
	rig.Check(t, yaml.Unmarshal(text, &s))
	return s
}

func (s spec) checkRoutes(t testing.TB, routes []api.Route) {
	t.Helper()
	var served, described []string
	for _, route := range routes {
		served = append(served, route.Pattern)
	}
	for path, operations := range s.Paths {
		for method, operation := range operations {
			if operation.Security == nil {
				described = append(described, strings.ToUpper(method)+" "+path)
			}
		}
	}
	slices.Sort(served)
	if slices.Sort(described); !slices.Equal(served, described) {
		t.Errorf("the service serves %q, and its OpenAPI file describes %q", served, described)
	}
}

// checkAnswer lets the answers pass that no route gave: those to an unknown path or method.
func (s spec) checkAnswer(t testing.TB, pattern string, w *httptest.ResponseRecorder) {
	t.Helper()
	method, route, _ := strings.Cut(pattern, " ")
	operation, ok := s.Paths[route][strings.ToLower(method)]
	if !ok {
		return
	}
	r := operation.Responses[strconv.Itoa(w.Code)]
	if r.Ref != "" {
		r = s.Components.Responses[path.Base(r.Ref)]
	}
	content, ok := r.Content[w.Header().Get("Content-Type")]
	if !ok {
		t.Errorf("%s: the OpenAPI file has no answer %d of type %s", pattern, w.Code, w.Header().Get("Content-Type"))
		return
	}
	s.checkFields(t, pattern, content.Schema, w.Body.Bytes())
}

func (s spec) checkFields(t testing.TB, where string, want schema, value json.RawMessage) {
	t.Helper()
	if want.Ref != "" {
		want = s.Components.Schemas[path.Base(want.Ref)]
	}
	var items []json.RawMessage
	if want.Items != nil && (json.Unmarshal(value, &items) != nil || items == nil) {
		t.Errorf("%s: %s is not an array", where, value)
	}
	for _, item := range items {
		s.checkFields(t, where, *want.Items, item)
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(value, &fields) // what is not an object has no fields
	if got, described := slices.Sorted(maps.Keys(fields)), slices.Sorted(maps.Keys(want.Properties)); !slices.Equal(got, described) {
		t.Errorf("%s: the answer has the fields %q, and the OpenAPI file describes %q", where, got, described)
	}
	for name, field := range fields {
		s.checkFields(t, where+", "+name, want.Properties[name], field)
	}
}
