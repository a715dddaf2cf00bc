package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/trust"
)

func TestKeysFromNewToRevoked(t *testing.T) {
	dir := t.TempDir()
	run := func(code int, stdin, args string) string {
		t.Helper()
		got := rig.Run(t, rig.Command{Path: rig.Postern(t), Dir: dir, Stdin: stdin, Args: strings.Fields("keys " + args)})
		if got.Code != code {
			t.Fatalf("keys %s: %+v, want exit %d", args, got, code)
		}
		return got.Stdout
	}
	trusted := func(file string) int {
		store, err := trust.Load(filepath.Join(dir, file))
		rig.Check(t, err)
		return len(store.Digests())
	}

	run(1, "", "new --source orders --out a.key --trust own.yaml") // no types; it must leave no key behind
	public := run(0, "", "new --source orders --out a.key --trust own.yaml --types Placed,Paid")
	private, err := os.ReadFile(filepath.Join(dir, "a.key"))
	rig.Check(t, err)
	run(1, "", "new --source orders --out a.key")
	run(1, "", "rotate --key a.key --out a.key --trust own.yaml")
	run(1, string(private), "trust - --trust theirs.yaml --types Placed")
	run(2, public, "trust -")
	run(0, public, "trust - --trust theirs.yaml --types Placed")
	if now, _ := os.ReadFile(filepath.Join(dir, "a.key")); string(now) != string(private) || strings.Contains(public, `"d"`) || trusted("own.yaml") != 1 {
		t.Fatalf("the key changed, or leaked into %s", public)
	}

	rotated := run(0, "", "rotate --key a.key --out b.key --overlap 1h")
	var set keys.Set
	rig.Check(t, json.Unmarshal([]byte(rotated), &set))
	if left := time.Until(set.Keys[0].NotAfter.Time); left < 50*time.Minute || left > 61*time.Minute || !set.Keys[1].NotAfter.IsZero() {
		t.Errorf("rotated to %s", rotated)
	}
	run(0, rotated, "trust - --trust theirs.yaml")
	if !strings.Contains(run(0, "", "public b.key"), set.Keys[1].X) || trusted("theirs.yaml") != 2 {
		t.Error("the new key is not the one that was saved and trusted")
	}

	run(1, "", "revoke mistyped --trust theirs.yaml")
	run(0, "", "revoke "+set.Keys[0].ID+" --trust theirs.yaml")
	run(0, public, "trust - --trust theirs.yaml")
	if n := trusted("theirs.yaml"); n != 1 {
		t.Errorf("%d keys are trusted after a revocation", n)
	}
}
