package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

// schemasRun runs `postern schemas`, and wants an exit code and a text in one of its outputs.
func schemasRun(t testing.TB, code int, text string, args ...string) rig.Result {
	t.Helper()
	got := rig.Run(t, rig.Command{Path: rig.Postern(t), Args: append([]string{"schemas"}, args...)})
	if got.Code != code || !strings.Contains(got.Stdout+got.Stderr, text) {
		t.Fatalf("%q: want exit %d and %q, got %+v", args, code, text, got)
	}
	return got
}

// schemasWrite takes pairs of a file's name and its text, and returns dir.
func schemasWrite(t testing.TB, dir string, files ...string) string {
	t.Helper()
	for i := 0; i < len(files); i += 2 {
		name := filepath.Join(dir, files[i])
		rig.Check(t, os.MkdirAll(filepath.Dir(name), 0o750))
		rig.Check(t, os.WriteFile(name, []byte(files[i+1]), 0o600))
	}
	return dir
}

func schemasCommit(t testing.TB, dir string) {
	t.Helper()
	for _, args := range []string{"init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm release"} {
		rig.Output(t, rig.Command{Path: rig.Program(t, "git"), Args: strings.Fields(args), Dir: dir, Env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}})
	}
}

func schemasFindings(t *testing.T, result rig.Result) []schemasFinding {
	t.Helper()
	var report struct{ Findings []schemasFinding }
	rig.Check(t, json.Unmarshal([]byte(result.Stdout), &report))
	return report.Findings
}

const schemasPlaced = `{"type": "record", "name": "Placed", "namespace": "shop", "doc": "An order.",
  "postern": {"topic": "orders"},
  "fields": [
    {"name": "id", "type": "string", "doc": "Its id."},
    {"name": "currency", "type": "string", "default": "EUR", "doc": "Its currency."}
  ]}`

func TestSchemasCheckJudgesEveryChangeAgainstEveryBaseline(t *testing.T) {
	text, err := os.ReadFile(rig.Path(t, "internal/evolve/testdata/changes.json"))
	rig.Check(t, err)
	var changes []struct {
		Name, Rule    string
		Before, After json.RawMessage
	}
	rig.Check(t, json.Unmarshal(text, &changes))
	released, repository, registry := t.TempDir(), t.TempDir(), registrytest.Start(t)
	dir := filepath.Join(repository, "the contracts")
	write := func(dir string, after bool) {
		for i, c := range changes {
			fields := c.Before
			if after {
				fields = c.After
			}
			own := strings.NewReplacer(`"R"`, fmt.Sprintf(`"R%d"`, i), `"a.R"`, fmt.Sprintf(`"a.R%d"`, i)).Replace(string(fields))
			schemasWrite(t, dir, c.Name+".avsc", fmt.Sprintf(`{"type":"record","name":"n%d.Event%[1]d","postern":{"topic":"t"},"fields":[
				{"name":"deep","type":{"type":"array","items":["null",{"type":"record","name":"Inner","fields":%s}]}}]}`, i, own))
		}
	}
	write(released, false)
	write(dir, false)
	schemasCommit(t, repository)
	schemasRun(t, 0, "registered", "register", released, "--registry", registry)
	write(dir, true)
	want := map[string]string{}
	for _, c := range changes {
		if c.Rule != "" {
			want[filepath.Join(dir, c.Name+".avsc")] = c.Rule
		}
	}
	for _, args := range [][]string{
		{"check", "--against", released},
		{"check", "--against", "HEAD"},
		{"check", "--against", registry},
		{"check", "--against", "HEAD", "--against", registry},
		{"register", "--registry", registry},
	} {
		got := map[string]string{}
		for _, f := range schemasFindings(t, schemasRun(t, 1, "breaking changes", append(args, dir, "--json")...)) {
			if f.Severity == evolve.Breaking {
				got[f.File] += f.Rule
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q:\n%s", args, diff)
		}
	}
	if again := schemasRun(t, 0, "", "diff", registry, released); again.Stdout != "no changes\n" {
		t.Errorf("a refused register has written: %s", again.Stdout)
	}
}

func TestSchemasCheckOutput(t *testing.T) {
	released := schemasWrite(t, t.TempDir(), "placed.avsc", schemasPlaced)
	dir := schemasWrite(t, t.TempDir(), "a,b\x1b.avsc", strings.Replace(schemasPlaced, "EUR", `100%\n::x`, 1))
	const change = `default changed from "EUR" to "100%\n::x"`
	text := schemasRun(t, 1, "1 contract checked: 1 breaking change, 0 warnings", "check", dir, "--against", released).Stdout
	if want := dir + "/a,b\\x1b.avsc:5: breaking: currency: " + change + " [default-changed]\n    Old and new readers"; !strings.HasPrefix(text, want) {
		t.Errorf("text: %s", text)
	}
	annotation := schemasRun(t, 1, "", "check", dir, "--against", released, "--format", "github").Stdout
	want := "::error file=" + dir + "/a%2Cb\\x1b.avsc,line=5,title=default-changed::currency: " + strings.Replace(change, "%", "%25", 1)
	if !strings.HasPrefix(annotation, want) || strings.Count(annotation, "\n") != 1 {
		t.Errorf("annotation: %s", annotation)
	}
	schemasRun(t, 0, `"findings": []`, "check", released, "--against", released, "--json")
	schemasRun(t, 2, "--against is empty", "check", released, "--against", "")

	schemasWrite(t, released, "placed.avsc", strings.Replace(schemasPlaced, `"id"`, `"email"`, 1))
	schemasRun(t, 0, "placed.avsc:4: warning: email: ", "check", released)
	schemasRun(t, 1, "1 warning", "check", released, "--strict")
	schemasWrite(t, released, "placed.avsc", strings.Replace(schemasPlaced, `"string", "default"`, `"text", "default"`, 1))
	schemasRun(t, 1, "placed.avsc,line=5,title=invalid::unknown type", "check", released, "--format", "github")
}

func TestSchemasCheckAgainstGit(t *testing.T) {
	changed := strings.Replace(schemasPlaced, "EUR", "USD", 1)
	repository := schemasWrite(t, t.TempDir(), "api/ñ/placed.avsc", schemasPlaced, ".gitattributes", "*.avsc export-ignore\n")
	rig.Check(t, os.Mkdir(filepath.Join(repository, "linked"), 0o750))
	rig.Check(t, os.Symlink("../api/ñ/placed.avsc", filepath.Join(repository, "linked/placed.avsc")))
	rig.Check(t, os.Mkdir(filepath.Join(repository, "through"), 0o750))
	for name, target := range map[string]string{"a-broken": "nowhere", "folder": "../api", "loop": ".", "outside": t.TempDir(), "same.avsc": "folder/ñ/placed.avsc"} {
		rig.Check(t, os.Symlink(target, filepath.Join(repository, "through", name)))
	}
	rig.Check(t, os.Mkdir(filepath.Join(repository, "folders"), 0o750))
	rig.Check(t, os.Symlink("../api", filepath.Join(repository, "folders/api")))
	schemasCommit(t, repository)
	api, moved := filepath.Join(repository, "api"), filepath.Join(repository, "moved")
	schemasRun(t, 0, "0 breaking changes", "check", api, "--against", "HEAD")
	schemasWrite(t, repository, "api/ñ/placed.avsc", changed, "moved/placed.avsc", changed)
	schemasRun(t, 1, "default-changed", "check", api, "--against", "HEAD")
	for _, linked := range []string{"linked", "folders", "through"} {
		schemasRun(t, 1, "default-changed", "check", filepath.Join(repository, linked), "--against", "HEAD")
	}
	schemasRun(t, 0, "nothing was compared", "check", moved, "--against", "HEAD")
	schemasRun(t, 1, "default-changed", "check", moved, "--against", "HEAD:api")
	schemasRun(t, 1, "fetch it first", "check", api, "--against", "origin/main")
	schemasRun(t, 1, "fetch it first", "check", api, "--against=--all")
	t.Run("in a hook of a linked work tree", func(t *testing.T) {
		t.Setenv("GIT_DIR", filepath.Join(repository, ".git"))
		schemasRun(t, 0, "nothing was compared", "check", moved, "--against", "HEAD")
	})

	root := schemasWrite(t, t.TempDir(), "placed.avsc", schemasPlaced)
	schemasRun(t, 1, "not a git repository", "check", root, "--against", "HEAD")
	schemasCommit(t, root)
	schemasRun(t, 1, "default-changed", "check", schemasWrite(t, root, "placed.avsc", changed), "--against", "HEAD")
}

func TestSchemasCheckReadsSubmodulesAndNamesWhatGitCannotShow(t *testing.T) {
	changed := strings.Replace(schemasPlaced, "EUR", "USD", 1)
	repository := schemasWrite(t, t.TempDir(), "own.avsc", strings.Replace(schemasPlaced, "Placed", "Paid", 1))
	module := schemasWrite(t, filepath.Join(repository, "shared"), "avro/placed.avsc", schemasPlaced)
	schemasCommit(t, module)
	schemasCommit(t, repository)
	schemasRun(t, 0, "0 breaking changes", "check", repository, "--against", "HEAD", "--strict")
	schemasCommit(t, schemasWrite(t, module, "avro/placed.avsc", changed))
	schemasRun(t, 1, "default-changed", "check", repository, "--against", "HEAD")

	rig.Check(t, os.RemoveAll(filepath.Join(module, ".git")))
	schemasRun(t, 1, `nothing in "shared" was compared`, "check", repository, "--against", "HEAD", "--strict")
	schemasCommit(t, module) // as in a shallow clone, the released commit is not there
	schemasRun(t, 1, `submodule "shared": the repository has no`, "check", repository, "--against", "HEAD")

	linking := schemasWrite(t, t.TempDir(), "own.avsc", strings.Replace(schemasPlaced, "Placed", "Paid", 1))
	rig.Check(t, os.Symlink(module, filepath.Join(linking, "outside")))
	schemasCommit(t, linking)
	schemasRun(t, 1, `nothing in "outside" was compared`, "check", linking, "--against", "HEAD", "--strict")
}

func TestSchemasCheckDoesNotBlameAFlagThatWasNotGiven(t *testing.T) {
	dir := schemasWrite(t, t.TempDir(), "placed.avsc", schemasPlaced)
	schemasRun(t, 2, "the registry to compare with is not a valid address", "check", dir, "--against", "htp://localhost")
}

func TestSchemasVersions(t *testing.T) {
	second := strings.NewReplacer(`"shop"`, `"shop.v2"`, `"orders"`, `"orders.v2", "version": 2`, "EUR", "USD").Replace(schemasPlaced)
	released := schemasWrite(t, t.TempDir(), "v1.avsc", schemasPlaced)
	dir := schemasWrite(t, t.TempDir(), "v1.avsc", schemasPlaced, "v2.avsc", second)
	schemasRun(t, 0, "0 breaking changes", "check", dir, "--against", released)
	moved := schemasRun(t, 0, "v2.avsc:5: breaking: currency: default changed", "diff", "Placed@1", "Placed@2", "--contracts", dir)
	if strings.Contains(moved.Stdout, "Fix:") || strings.Contains(moved.Stdout, "namespace") {
		t.Errorf("a new version is told to become one: %s", moved.Stdout)
	}
	schemasRun(t, 0, `"ok": false`, "diff", dir+"/v1.avsc", dir+"/v2.avsc", "--json")
	schemasRun(t, 0, "safe: Placed version 2 is new", "diff", released, dir)
	schemasRun(t, 1, "has no version 3", "diff", "Placed@1", "Placed@3", "--contracts", dir)
	if swapped := schemasRun(t, 2, "and then the folder", "diff", dir, "http://ci:hunter2@127.0.0.1:1"); strings.Contains(swapped.Stderr, "hunter2") {
		t.Errorf("the password is in the error: %s", swapped.Stderr)
	}
	schemasRun(t, 2, "--out is a folder", "gen", dir, "--out", filepath.Join(dir, "events.go"))
	schemasRun(t, 0, `"address": "orders.v2"`, "asyncapi", dir)

	schemasRun(t, 1, "version-topic", "check", schemasWrite(t, dir, "v2.avsc", strings.Replace(second, "orders.v2", "orders", 1)))
	schemasRun(t, 1, "namespace of its own", "check", schemasWrite(t, dir, "v2.avsc", strings.Replace(second, "shop.v2", "shop", 1)))
}

func TestSchemasRegisterWithoutATopic(t *testing.T) {
	dir := schemasWrite(t, t.TempDir(), "placed.avsc", strings.Replace(schemasPlaced, `"topic": "orders"`, "", 1))
	register := []string{"register", dir, "--registry", registrytest.Start(t)}
	schemasRun(t, 0, "skipped     Placed names no topic", register...)
	schemasRun(t, 2, "not the type of a contract", append(register, "--aggregate-type", "Plced=order")...)
	schemasRun(t, 0, "registered  outbox.event.order-shop.Placed", append(register, "--aggregate-type", "Placed=order")...)
	schemasRun(t, 0, "unchanged   outbox.event.order-shop.Placed", register...)
}

func BenchmarkSchemasCheck(b *testing.B) {
	dir, registry := b.TempDir(), registrytest.Start(b)
	for i := range 2000 {
		var fields strings.Builder
		for n := range 10 {
			fmt.Fprintf(&fields, `{"name": "field%d", "type": ["null", "long"], "default": null, "doc": "One more."},`, n)
		}
		schemasWrite(b, dir, fmt.Sprint(i, ".avsc"),
			strings.NewReplacer("Placed", fmt.Sprint("Placed", i), "orders", fmt.Sprint("orders", i/10), `"fields": [`, `"fields": [`+fields.String()).Replace(schemasPlaced))
	}
	schemasCommit(b, dir)
	schemasRun(b, 0, "registered", "register", dir, "--registry", registry)
	for name, against := range map[string]string{"folder": dir, "git": "HEAD", "registry": registry} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				schemasRun(b, 0, "2,000 contracts checked", "check", dir, "--against", against)
			}
		})
	}
}
