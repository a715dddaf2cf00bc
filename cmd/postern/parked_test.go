package main

import (
	"errors"
	"fmt"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/rig"
)

func TestParkedRowsOfARelay(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b[2J\u009b2J\r\u202e"
	d := newDesk(t)
	d.publish("bad", "a", `{"n": "one"}`)
	d.publish("behind", "a", `{"n": 2}`)
	d.publish("odd", hostile, "{\r\"\u009b2J\": 1}")
	d.publish("fine", "b", `{"n": 3}`)
	relay := d.startRelay()
	events := d.awaitParked(3)
	bad, behind, odd := fmt.Sprint(events[0].Number), fmt.Sprint(events[1].Number), fmt.Sprint(events[2].Number)
	if *events[2].Key != hostile || events[0].Command != "postern parked retry "+bad+" --payload fixed.json" {
		t.Errorf("listed %+v", events)
	}
	for _, args := range []string{"list", "list --json", "show " + odd, "show --json " + odd} {
		out := d.run(0, "2J", append([]string{"parked"}, strings.Fields(args)...)...)
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%s can steer a terminal: %q", args, out)
		}
	}
	d.run(0, "add --after "+behind, "parked", "list", "--limit=2")
	d.awaitParked(1, "--after", behind)
	d.awaitParked(1, "--state=waiting", "--key=a")

	// Nothing but a whole, plain selection marks anything.
	d.run(2, "say which events", "parked", "discard")
	d.run(2, "cannot be empty", "parked", "discard", "--key=a", "--id=")
	d.run(2, "--all cannot go with", "parked", "discard", "--all", bad)
	d.run(1, "no parked event matches", "parked", "discard", "--owner", string(events[0].Owner), "--key=")
	d.run(1, "nothing was changed", "parked", "discard", bad, "999")
	d.run(1, "waits behind an earlier one", "parked", "retry", behind)
	files := schemasWrite(t, t.TempDir(), "broken.json", `{"n":`, "latin1.json", "\"\xe9\"", "fixed.json", "\uFEFF{\"n\": 1}\r\n")
	d.run(1, "not JSON", "parked", "retry", bad, "--payload", filepath.Join(files, "broken.json"))
	d.run(1, "not UTF-8", "parked", "retry", bad, "--payload", filepath.Join(files, "latin1.json"))
	d.run(2, "exactly one number", "parked", "retry", "--all", "--payload", filepath.Join(files, "fixed.json"))
	d.awaitParked(3, "--state=failed,waiting")

	d.run(1, "These failed again", "parked", "retry", "--id=bad", "--wait")
	d.run(0, "still has 1 failed and 0 waiting", "parked", "retry", bad, "--payload", filepath.Join(files, "fixed.json"), "--wait", "--by=on-call", "--note=a typo")
	me, err := user.Current()
	rig.Check(t, err)
	shown := deskJSON[pipeline.Inspection](d, "parked", "show", bad)
	if h := shown.History; shown.State != "corrected" || *shown.Payload != `{"n": "one"}` || shown.Correction != `{"n": 1}` ||
		len(h) != 2 || h[0].Actor != me.Username || h[1].Actor != "on-call" || h[1].Note != "a typo" {
		t.Errorf("shown %+v", shown)
	}
	d.awaitRelay("the key's rows have followed", func(r pipeline.Relay) bool { return r.Sent == 3 })

	relay.Terminate(t)
	d.run(1, "is the owner running?", "parked", "discard", "--code=bad-payload", "--wait", "--patience=200ms")
	d.startRelay()
	d.awaitParked(0)
}

func TestParkedRecordsOfAConsumer(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	for _, id := range []string{"a1", "a2", "b1", "b2"} {
		d.publish(id, id[:1], `{"n": 7}`)
	}
	d.startRelay()
	var mended atomic.Bool
	var applied sync.Map
	name := rig.Name(t)
	d.consume(name, func(id string) error {
		if !mended.Load() {
			return consumer.Permanent(errors.New("the door is jammed"))
		}
		applied.Store(id, true)
		return nil
	})
	d.awaitParked(4, "--owner=consumer:"+name)
	first := fmt.Sprint(d.awaitParked(1, "--id=a1")[0].Number)
	if out := d.run(0, `{"n":7}`, "parked", "show", first); !strings.Contains(out, "the door is jammed") || !strings.Contains(out, "header ce_id") {
		t.Errorf("shown %s", out)
	}
	d.run(0, "give --registry", "parked", "show", first, "--registry=")
	d.run(1, "only its producer can change it", "parked", "retry", first, "--payload", filepath.Join(schemasWrite(t, t.TempDir(), "f", "{}"), "f"))

	mended.Store(true)
	d.run(0, "Done", "parked", "discard", first, "--wait", "--by=on-call")
	d.run(0, "Done", "parked", "retry", "--all", "--wait")
	var ids []string
	for id := range applied.Range {
		ids = append(ids, id.(string))
	}
	if slices.Sort(ids); !slices.Equal(ids, []string{"a2", "b1", "b2"}) {
		t.Errorf("applied %v", ids)
	}
	d.run(0, "by on-call", "parked", "show", first)
}

func TestResumeEndsAHalt(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.run(1, "no such relay is halted", "parked", "resume")
	d.exec(`INSERT INTO postern.outbox (aggregatetype, aggregateid, type, payload) SELECT 'counter', i::text, 'Counted', '{}' FROM generate_series(1, 1100) i`)
	d.startRelay()
	d.awaitRelay("it halts", func(r pipeline.Relay) bool { return r.State == pipeline.Halted })
	d.run(0, "postern parked resume", "status")
	d.run(1, "run postern parked resume", "doctor")
	d.run(0, "go on", "parked", "resume", "--wait", "--by=on-call")
	d.awaitParked(1100, "--limit=2000")
	d.awaitRelay("it streams", func(r pipeline.Relay) bool { return r.State == pipeline.Streaming })
	d.run(0, "by on-call", "parked", "show", "0")
}

func TestParkedNamesADatabaseWithoutTables(t *testing.T) {
	d := &desk{t: t, database: rig.Database(t)}
	for _, args := range []string{"list", "show 1", "retry --all", "discard 1", "resume"} {
		d.run(1, "it has no Postern tables", append([]string{"parked"}, strings.Fields(args)...)...)
	}
}
