package evolve_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/rig"
)

// sketch draws a schema. Two sketches with one seed for shape differ only where their own source strays.
type sketch struct {
	shape, own *rand.Rand
	names      int
}

func (s *sketch) pick(options ...string) string {
	i := s.shape.IntN(len(options))
	if s.own.IntN(12) == 0 {
		i = s.own.IntN(len(options))
	}
	return options[i]
}

func (s *sketch) name() string {
	s.names++
	return strings.ReplaceAll(s.pick(`"name":"a.N#"`, `"name":"a.N#"`, `"name":"b.N#"`, `"name":"a.M#","aliases":["N#"]`), "#", fmt.Sprint(s.names))
}

func (s *sketch) draw(depth int, unionOK bool) string {
	switch kind := s.shape.IntN(3 + 5*min(depth, 1)); {
	case kind == 1:
		return `{"type":"enum",` + s.name() + `,"symbols":` + s.pick(`["A"]`, `["A","B"]`, `["B","C"]`, `["A"],"default":"A"`) + `}`
	case kind == 2:
		return `{"type":"fixed",` + s.name() + `,"size":` + s.pick("1", "2") + `}`
	case kind == 3:
		return s.pick(`{"type":"array","items":`, `{"type":"map","values":`) + s.draw(depth-1, true) + `}`
	case kind == 4 || kind == 5:
		return s.record(s.name(), depth-1)
	case kind > 5 && unionOK:
		return fmt.Sprintf(s.pick(`%s`, `[%s]`, `["null",%s]`, `[%s,"null","a.Top"]`), s.draw(depth-1, false))
	case unionOK:
		return s.pick(`"int"`, `"long"`, `"float"`, `"string"`, `"bytes"`, `["int","string"]`, `["double","bytes"]`, `["int","long"]`)
	default:
		return s.pick(`"int"`, `"long"`, `"float"`, `"double"`, `"string"`, `"bytes"`, `"boolean"`)
	}
}

func (s *sketch) record(name string, depth int) string {
	return `{"type":"record",` + name + `,"fields":[{` + s.pick(`"name":"p"`, `"name":"q"`, `"name":"q","aliases":["p"]`) +
		`,"type":` + s.draw(depth, true) + `}` + s.pick(``, `,{"name":"r","type":"int"}`, `,{"name":"r","type":"long","default":1}`) + `]}`
}

func TestAgreesWithJavaAvro(t *testing.T) {
	const pairs = 3000
	var texts [pairs][2]string
	var input strings.Builder
	for i := range uint64(pairs) {
		for side := range uint64(2) {
			s := sketch{shape: rand.New(rand.NewPCG(i, 0)), own: rand.New(rand.NewPCG(i, 1+side))}
			texts[i][side] = s.record(`"name":"a.Top"`, 4)
		}
		input.WriteString(texts[i][0] + "\t" + texts[i][1] + "\n")
	}
	verdicts := strings.Fields(rig.Output(t, rig.Command{Path: rig.Program(t, "java"), Stdin: input.String(), Args: []string{
		"-XX:TieredStopAtLevel=1", "-cp", filepath.Join(rig.Jars(t, "org.apache.avro:avro:1.12.1"), "*"), "testdata/Judge.java",
	}}))
	refused := 0
	for i, pair := range texts {
		reader, writer := parse(t, pair[0]), parse(t, pair[1])
		mismatches := evolve.Mismatches(reader, writer)
		if (len(mismatches) == 0) != (verdicts[i] == "COMPATIBLE") {
			t.Fatalf("Java says %s, and we %v\nreader %s\nwriter %s", verdicts[i], mismatches, pair[0], pair[1])
		}
		if len(mismatches) > 0 {
			refused++
			if len(evolve.Only(evolve.Diff(writer, reader), evolve.Breaking)) == 0 {
				t.Fatalf("Diff passes what Avro refuses\nbefore %s\nafter %s", pair[1], pair[0])
			}
		}
	}
	if refused < pairs/5 || refused > pairs*4/5 {
		t.Errorf("%d of %d pairs are refused: the sample is one-sided", refused, pairs)
	}
}
