package main

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestAWrongCommandLineLeadsToItsHelp(t *testing.T) {
	for line, want := range map[string]string{
		"":                               "Commands:\n  migrate",
		"schemas":                        "Commands:\n  schemas check",
		"rely":                           `did you mean "relay"? (see postern --help)`,
		"relay --nope":                   "unknown flag --nope (see postern relay --help)",
		"backfill --since 2026-09-24":    "neither a time such as 2027-03-01T08:00:00Z nor a duration such as 10m (see postern backfill --help)",
		"backfill --since 1h --until 2h": "--since must be before --until",
		"backfill --since 1h --until 2020-01-01T00:00:00Z": "--since must be before --until",
		"schemas gen .": "--out=DIR (see postern schemas gen --help)",
	} {
		got := rig.Run(t, rig.Command{Path: rig.Postern(t), Args: strings.Fields(line)})
		if got.Code != 2 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("postern %s: %+v, want exit 2 and %q on standard error", line, got, want)
		}
	}
}
