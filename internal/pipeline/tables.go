package pipeline

import (
	"cmp"
	"strings"
	"time"

	"github.com/postern/postern/internal/display"
)

// Table is a part of a snapshot in words, for a terminal or a page.
type Table struct {
	Title   string
	Columns []string
	Rows    [][]string
}

func (t *Table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

// none stands for what is absent or not known.
const none = "-"

// Tables words the snapshot, in the order that events flow. A table may have no rows.
func (s *Snapshot) Tables() []Table {
	outboxes := Table{Title: "Outboxes", Columns: []string{"Outbox", "Database", "Rows (about)", "Size"}}
	relays := Table{Title: "Relays", Columns: []string{"Relay", "Source", "State", "Standbys", "Sent", "Lag", "WAL kept", "WAL to limit"}}
	backfills := Table{Title: "Backfills", Columns: []string{"Backfill", "Relay", "Sent", "Left (at most)", "Reason"}}
	held := Table{Title: "Parked events", Columns: []string{"Parked by", "Database", "Failed", "Waiting", "Marked", "Oldest"}}
	for _, db := range s.Databases {
		for _, o := range db.Outboxes {
			outboxes.add(o.Table, db.Name, display.Number(o.Rows), display.Bytes(o.Bytes))
		}
		for _, r := range db.Relays {
			safe := none
			if r.SafeWALBytes != nil {
				safe = display.Bytes(max(*r.SafeWALBytes, 0))
			}
			relays.add(r.Slot, r.Source, string(r.State), display.Number(r.Standbys), display.Number(r.Sent),
				r.LagText(), display.Bytes(r.RetainedWALBytes), safe)
			for _, b := range r.Backfills {
				backfills.add(display.Number(b.ID), r.Slot, display.Number(b.Sent), display.Number(max(b.LastSeq-b.AfterSeq, 0)), b.Reason)
			}
		}
		for _, t := range db.Parked {
			held.add(string(t.Owner), db.Name, display.Number(t.Failed), display.Number(t.Waiting), display.Number(t.Marked), display.Age(t.Oldest))
		}
	}
	return []Table{outboxes, relays, backfills, s.topicTable(), s.groupTable(), held, s.deprecatedTable(), s.partTable()}
}

// LagText is the WAL that the relay has yet to pass.
func (r Relay) LagText() string {
	if r.SlotFault != "" {
		return none
	}
	return display.Bytes(r.LagBytes)
}

// LagText is the records that the group has yet to read.
func (g Group) LagText() string {
	if g.Lag == nil {
		return none
	}
	return display.Number(*g.Lag)
}

func (s *Snapshot) topicTable() Table {
	table := Table{Title: "Topics", Columns: []string{"Topic", "Partitions", "Replicas", "Records"}}
	for _, t := range s.Topics {
		switch {
		case t.Missing:
			table.add(t.Name, "not found", none, none)
		case t.Partitions == 0:
			table.add(t.Name, none, none, none)
		default:
			table.add(t.Name, display.Number(t.Partitions), display.Number(t.Replicas), display.Number(t.Records))
		}
	}
	return table
}

func (s *Snapshot) groupTable() Table {
	table := Table{Title: "Consumer groups", Columns: []string{"Group", "Inbox", "State", "Members", "Lag", "Reads"}}
	for _, g := range s.Groups {
		table.add(g.Name, cmp.Or(g.Database, none), g.State(), display.Number(g.Members), g.LagText(), strings.Join(g.Topics, ", "))
	}
	return table
}

func (s *Snapshot) deprecatedTable() Table {
	table := Table{Title: "Deprecated contracts", Columns: []string{"Deprecated", "Version", "Topic", "Sunset", "Still read by"}}
	for _, d := range s.Deprecated {
		sunset, readers := none, strings.Join(d.Readers, ", ")
		if !d.Sunset.IsZero() {
			sunset = d.Sunset.Format(time.DateOnly)
		}
		// Only Kafka knows of other teams' groups.
		if readers == "" && s.Kafka != nil && s.Kafka.Error == "" && len(d.Topics) > 0 {
			readers = "no group"
		}
		table.add(d.Type, display.Number(d.Version), cmp.Or(strings.Join(d.Topics, ", "), none), sunset, cmp.Or(readers, "not known"))
	}
	return table
}

func (s *Snapshot) partTable() Table {
	table := Table{Title: "Parts", Columns: []string{"Part", "State", "Detail"}}
	add := func(name, failure, detail string) {
		if failure == "" {
			table.add(name, "up", detail)
		} else {
			table.add(name, string(Down), none)
		}
	}
	for _, db := range s.Databases {
		add("database "+db.Name, db.Error, db.Address)
	}
	count := func(name string, part *Part, noun string) {
		if part != nil {
			add(name, part.Error, display.Count(part.Count, noun))
		}
	}
	count("Kafka", s.Kafka, "broker")
	count("registry", s.Registry, "subject")
	count("contracts", s.Contracts, "contract")
	return table
}
