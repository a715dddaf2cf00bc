package evolve_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/rig"
)

// load makes a contract of each line: a full name, then its settings as key=value.
func load(t *testing.T, lines string) []*contract.Contract {
	t.Helper()
	files := fstest.MapFS{}
	for line := range strings.SplitSeq(lines, "; ") {
		words := strings.Fields(line)
		var settings []string
		for _, word := range words[1:] {
			key, value, _ := strings.Cut(word, "=")
			if key != "version" {
				value = `"` + value + `"`
			}
			settings = append(settings, fmt.Sprintf("%q:%s", key, value))
		}
		files[words[0]+".avsc"] = &fstest.MapFile{Data: fmt.Appendf(nil,
			`{"type":"record","name":%q,"postern":{%s},"fields":[{"name":"a","type":"string"},{"name":"b","type":"string"}]}`,
			words[0], strings.Join(settings, ","))}
	}
	set, err := contract.LoadFS(files)
	rig.Check(t, err)
	return set.All()
}

func summary(findings []evolve.Finding) string {
	var parts []string
	for _, f := range findings {
		parts = append(parts, fmt.Sprint(f.Severity, " ", f.Rule, " ", f.File))
	}
	return strings.Join(parts, "; ")
}

func TestCompare(t *testing.T) {
	now := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range [][3]string{
		{"A topic=t key=a", "A topic=t key=a subject=topic-record", ""},
		{"A topic=t", "A topic=u", "breaking topic-changed A.avsc"},
		{"A", "A topic=u", "breaking topic-changed A.avsc"},
		{"A key=a", "A key=b", "breaking key-changed A.avsc"},
		{"A id=a", "A", "breaking id-changed A.avsc"},
		{"A", "A key=a", "warning key-changed A.avsc"},
		{"A", "A subject=record", "breaking subject-changed A.avsc"},
		{"A", "A type=other", "breaking identity-changed A.avsc"},
		{"A", "A version=2", "breaking identity-changed A.avsc"},
		{"x.A", "y.A", "breaking namespace-changed y.A.avsc"},
		{"A", "A; B", "safe contract-added B.avsc"},
		{"A; B", "A", "breaking contract-deleted B.avsc"},
		{"A; B sunset=2026-06-02", "A", "breaking contract-deleted B.avsc"},
		{"A; B sunset=2026-06-01", "A", "safe contract-deleted B.avsc"},
		{"A", "A deprecated=2026-06-01 sunset=2027-01-01", "safe dates-changed A.avsc"},
		{"A sunset=2027-01-01", "A sunset=2026-01-01", "warning sunset-advanced A.avsc"},
	} {
		if got := summary(evolve.Compare(load(t, c[0]), load(t, c[1]), now)); got != c[2] {
			t.Errorf("%s -> %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestVersions(t *testing.T) {
	for set, want := range map[string]string{
		"v1.A topic=t; v1.B topic=t; v2.A topic=u version=2; v2.B topic=u version=2; C topic=u": "",
		"v1.A topic=t; v1.B topic=t; v2.A topic=u version=2":                                    "breaking version-incomplete v2.A.avsc",
		"v1.A topic=t; v2.A topic=t version=2":                                                  "breaking version-topic v2.A.avsc",
		"v1.A topic=t; v2.A topic=u version=2; v3.A topic=t version=3":                          "breaking version-topic v3.A.avsc",
		"v1.A; v2.A version=2":                             "breaking version-topic v2.A.avsc",
		"v1.A; B; v2.A version=2 topic=u":                  "",
		"A topic=t subject=topic; B topic=t subject=topic": "breaking subject-shared B.avsc",
	} {
		if got := summary(evolve.Versions(load(t, set))); got != want {
			t.Errorf("%s: got %q, want %q", set, got, want)
		}
	}
}
