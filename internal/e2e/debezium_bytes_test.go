package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

// comparison is one configuration, with twin databases: Debezium reads one and Postern the other.
type comparison struct {
	scenario
	theirs, ours *legacy
	relay        *rig.Process
	events       int
}

// TestDebeziumSendsTheSameBytes feeds the same rows to real Debezium and to Postern, first through the
// snapshot and then through the stream. Both write to the same topics.
func TestDebeziumSendsTheSameBytes(t *testing.T) {
	run := rig.Name(t)
	var all []*comparison
	var theirs []*legacy
	for i, s := range scenarios() {
		tag := fmt.Sprintf("%s_%02d", run, i)
		c := &comparison{scenario: s, theirs: newLegacy(t, tag, s.ddl, s.settings...), ours: newLegacy(t, tag, s.ddl, s.settings...)}
		if c.write(1); s.noSnapshot {
			c.events = 0
		}
		all, theirs = append(all, c), append(theirs, c.theirs)
	}
	connect, topics := startConnect(t, theirs...), newTap(t, run)
	for _, c := range all {
		c.relay = c.ours.startRelay()
	}
	for _, c := range all {
		awaitWhile(t, connect, "Debezium streams for "+c.name, c.theirs.streaming)
		c.write(2)
	}
	for _, c := range all {
		t.Run(c.name, func(t *testing.T) {
			var want, got []*kgo.Record
			awaitWhile(t, c.relay, fmt.Sprintf("both have sent %d records", c.events), func() bool {
				want, got = topics.records(c.ours.tag)
				stopped := strings.Contains(connect.Log(), "id="+c.theirs.name+"-0} Task threw") || strings.Contains(c.relay.Log(), "parked rows")
				return stopped || len(want) >= c.events && len(got) >= c.events
			})
			if len(want) != c.events {
				t.Errorf("Debezium sent %d records, want %d", len(want), c.events)
			}
			if diff := cmp.Diff(byPartition(want, c.timed), byPartition(got, c.timed)); diff != "" {
				t.Errorf("records differ (-Debezium +Postern):\n%s", diff)
			}
		})
	}
}

func (c *comparison) write(round int) {
	sql := strings.ReplaceAll(c.rows, "{n}", strconv.Itoa(round))
	c.theirs.run(sql)
	c.events += c.ours.run(sql)
	if round > 1 && c.thenStreamed != "" {
		c.theirs.run(c.thenStreamed)
		c.events += c.ours.run(c.thenStreamed) - c.passedOver
	}
}

func awaitWhile(t *testing.T, running *rig.Process, what string, cond func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	rig.Check(t, running.Until(ctx, what, cond))
}

// byPartition prints records in each partition's order, a line for each part. Null differs from empty.
func byPartition(records []*kgo.Record, timed bool) []string {
	records = slices.Clone(records)
	slices.SortStableFunc(records, func(a, b *kgo.Record) int {
		return strings.Compare(fmt.Sprint(a.Topic, "/", a.Partition), fmt.Sprint(b.Topic, "/", b.Partition))
	})
	var lines []string
	for _, r := range records {
		lines = append(lines, fmt.Sprint(r.Topic, "/", r.Partition), "key "+shown(r.Key), "value "+shown(r.Value))
		for _, header := range r.Headers {
			lines = append(lines, "header "+header.Key+" "+shown(header.Value))
		}
		if timed {
			lines = append(lines, fmt.Sprint("timestamp ", r.Timestamp.UnixMilli()))
		}
	}
	return lines
}

func shown(data []byte) string {
	if data == nil {
		return "is null"
	}
	return "= " + string(data)
}
