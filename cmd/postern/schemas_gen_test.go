package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestSchemasGenCheckFailsOnStaleOutput(t *testing.T) {
	dir := t.TempDir()
	write := func(fields string) {
		rig.Check(t, os.WriteFile(filepath.Join(dir, "a.avsc"), []byte(`{"type":"record","name":"Placed","fields":[`+fields+`]}`), 0o600))
	}
	gen := func(flags ...string) error {
		_, err := rig.Exec(t.Context(), rig.Command{Path: rig.Postern(t), Dir: dir, Args: append([]string{"schemas", "gen", ".", "--out", "order-events"}, flags...)})
		return err
	}
	wantStale := func() {
		t.Helper()
		if err := gen("--check"); err == nil || !strings.Contains(err.Error(), "missing or stale") {
			t.Fatalf("got %v", err)
		}
	}
	write("")
	wantStale()
	rig.Check(t, gen())
	rig.Check(t, gen("--check"))
	write(`{"name":"orderId","type":"string"}`)
	wantStale()
	rig.Check(t, gen())
	source, err := os.ReadFile(filepath.Join(dir, "order-events", "postern_gen.go"))
	if err != nil || !strings.Contains(string(source), "package orderevents") || !strings.Contains(string(source), "OrderID string") {
		t.Errorf("%v\n%s", err, source)
	}
}
