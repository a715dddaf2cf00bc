package gen_test

import (
	"bytes"
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/gen"
	"github.com/postern/postern/internal/rig"
)

func load(t *testing.T, texts ...string) *contract.Set {
	t.Helper()
	files := fstest.MapFS{}
	for i, text := range texts {
		files[fmt.Sprintf("%d.avsc", i)] = &fstest.MapFile{Data: []byte(text)}
	}
	set, err := contract.LoadFS(files)
	rig.Check(t, err)
	return set
}

func wantInSource(t *testing.T, set *contract.Set, parts ...string) string {
	t.Helper()
	source, err := gen.Source(set, "events")
	rig.Check(t, err)
	if formatted, err := format.Source(source); err != nil || !bytes.Equal(formatted, source) {
		t.Errorf("gofmt would change it: %v\n%s", err, source)
	}
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(string(source)), " "), part) {
			t.Errorf("no %q in:\n%s", part, source)
		}
	}
	return string(source)
}

func TestTypesAreWhatGoUsersExpect(t *testing.T) {
	set, err := contract.Load("testdata/everything")
	rig.Check(t, err)
	source := wantInSource(t, set, "Price schemas.Decimal", "Day schemas.Date", "Millis time.Time", "Micros *time.Time",
		"Opens time.Duration", "States []State", "UUID string", `StateNotPaid State = "NOT_PAID"`, "Wide map[string]EverythingWideValue",
		"OtherState *OtherState", "Long: 9007199254740993", "Int: 100", "// Deprecated: since 2026-01-01")
	for _, banned := range []string{" any", "interface{", "\n//go:", "\n// +build"} {
		if strings.Contains(source, banned) {
			t.Errorf("the source has %q", banned)
		}
	}
}

func TestNewVersionRenamesNothing(t *testing.T) {
	const order = `{"type":"record","name":"Order","namespace":"%s","postern":{"version":%d},"fields":[
		{"name":"line","type":{"type":"record","name":"Line","fields":[]}}]}`
	wantInSource(t, load(t, fmt.Sprintf(order, "a", 2), fmt.Sprintf(order, "b", 1)),
		"type Order struct { Line Line ", "type OrderV2 struct { Line LineV2 ")
}

func TestSharedTypeIsWrittenOnce(t *testing.T) {
	wantInSource(t, load(t, `{"type":"enum","name":"Currency","symbols":["EUR"]}`,
		`{"type":"record","name":"A","fields":[{"name":"c","type":"Currency"}]}`,
		`{"type":"record","name":"B","fields":[{"name":"c","type":"Currency"}]}`),
		"type A struct { C Currency ", "type B struct { C Currency ")
}

func TestRecordThatMustContainItselfIsRefused(t *testing.T) {
	_, err := gen.Source(load(t, `{"type":"record","name":"A","fields":[{"name":"a","type":["A"]}]}`), "events")
	if err == nil || !strings.Contains(err.Error(), "0.avsc: the record A always contains itself") {
		t.Fatal(err)
	}
}

func TestOutputTakesThePackageOfItsFolderAndSparesOtherFiles(t *testing.T) {
	set, out := load(t, `{"type":"record","name":"A","fields":[]}`), gen.Output{Dir: t.TempDir()}
	rig.Check(t, os.WriteFile(filepath.Join(out.Dir, "z.go"), []byte("package orders\n"), 0o600))
	rig.Check(t, out.Write(set))
	if !strings.Contains(read(t, out.Path()), "\npackage orders\n") {
		t.Error("the package is not the folder's")
	}
	rig.Check(t, os.WriteFile(out.Path(), []byte("package orders\n"), 0o600))
	if err := out.Write(set); err == nil || read(t, out.Path()) != "package orders\n" {
		t.Errorf("a file that someone wrote was replaced: %v", err)
	}
}
