package gen_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/gen"
	"github.com/postern/postern/internal/rig"
)

func TestEveryTypeRoundTripsAgainstFastavro(t *testing.T) {
	set, err := contract.Load("testdata/everything")
	rig.Check(t, err)
	roundTrip(t, map[string]*contract.Set{"everything": set})
}

func TestPublicSchemasRoundTripAgainstFastavro(t *testing.T) {
	root := rig.SharedData(t, "avsc")
	files, _ := filepath.Glob(filepath.Join(root, "*", "*.avsc"))
	deeper, _ := filepath.Glob(filepath.Join(root, "*", "*", "*.avsc"))
	if files = append(files, deeper...); len(files) < 35 {
		t.Fatalf("found only %d schemas", len(files))
	}
	// Fineract's build replaces a placeholder, and its files use each other's types.
	decimal := read(t, filepath.Join(root, "apache-fineract", "bigdecimal.avsc"))
	text := func(file string) string { return strings.ReplaceAll(read(t, file), `"bigdecimal"`, decimal) }
	var shared []string
	for _, file := range files {
		if strings.Contains(file, "fineract") && !strings.Contains(filepath.Base(file), ".v") {
			shared = append(shared, text(file))
		}
	}

	sets := map[string]*contract.Set{}
	for _, file := range files {
		schema, err := avro.Parse(text(file), shared...)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		source := schema.Text()
		if schema.Kind != avro.Record {
			source = `{"type":"record","name":"Holder","fields":[{"name":"value","type":` + source + `}]}`
		}
		sets[file], err = contract.LoadFS(fstest.MapFS{"schema.avsc": {Data: []byte(source)}})
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		if _, err := avro.Example(schema); err != nil {
			t.Errorf("%s has no example: %v", file, err)
		}
	}
	roundTrip(t, sets)
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	rig.Check(t, err)
	return string(text)
}

// roundTrip compiles each set's one event into testdata/roundtrip, through an overlay that leaves
// the tree untouched, and has the Python oracle drive the program.
func roundTrip(t *testing.T, sets map[string]*contract.Set) {
	temp, program := t.TempDir(), rig.Path(t, "internal/gen/testdata/roundtrip")
	overlay, texts := map[string]string{}, map[string]string{}
	add := func(name string, content []byte) {
		overlay[filepath.Join(program, name)] = filepath.Join(temp, strconv.Itoa(len(overlay)))
		rig.Check(t, os.WriteFile(overlay[filepath.Join(program, name)], content, 0o600))
	}
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		pkg := "p" + strconv.Itoa(len(texts))
		texts[name] = sets[name].All()[0].Text
		source, err := gen.Source(sets[name], pkg)
		rig.Check(t, err)
		add(pkg+"/"+gen.FileName, source)
		event := regexp.MustCompile(`func \((\w+)\) PosternContract`).FindSubmatch(source)[1]
		add(pkg+".go", fmt.Appendf(nil, "package main\nimport %q\nfunc init() { events[%q] = %s.%s{} }\n",
			"github.com/postern/postern/internal/gen/testdata/roundtrip/"+pkg, name, pkg, event))
	}
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": overlay})
	rig.Check(t, os.WriteFile(filepath.Join(temp, "overlay.json"), replace, 0o600))
	binary := filepath.Join(temp, "roundtrip")
	rig.Output(t, rig.Command{Path: rig.Program(t, "go"), Dir: program, Args: []string{"build", "-overlay", filepath.Join(temp, "overlay.json"), "-o", binary, "."}})

	input, _ := json.Marshal(texts)
	checked := rig.Output(t, rig.Command{Path: rig.Python(t), Args: []string{filepath.Join(program, "oracle.py"), binary}, Stdin: string(input)})
	if strings.TrimSpace(checked) != strconv.Itoa(len(sets)) {
		t.Fatalf("the oracle checked %s schemas, want %d", checked, len(sets))
	}
}
