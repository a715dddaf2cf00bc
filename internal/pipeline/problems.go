package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/display"
)

// Level is how much a problem matters.
type Level string

// The levels.
const (
	Down    Level = "down"    // a part cannot be read
	Stuck   Level = "stuck"   // events do not flow
	Warning Level = "warning" // some do not, or soon will not
)

// Problem is something that needs a person.
type Problem struct {
	Level   Level  `json:"level"`
	Text    string `json:"text"`
	Command string `json:"command,omitempty"` // where to go on
}

type problems []Problem

func (p *problems) add(level Level, command, format string, args ...any) {
	*p = append(*p, Problem{level, fmt.Sprintf(format, args...), command})
}

func (s *Snapshot) findProblems() []Problem {
	found := problems{}
	for _, part := range []struct {
		name string
		*Part
	}{{"Kafka", s.Kafka}, {"The registry", s.Registry}, {"The contracts folder", s.Contracts}} {
		if part.Part != nil && part.Error != "" {
			found.add(Down, "", "%s cannot be read: %s", part.name, part.Error)
		}
	}
	for _, db := range s.Databases {
		found.inDatabase(db)
	}
	for _, t := range s.Topics {
		if t.Error != "" {
			found.add(Stuck, "", "Topic %s cannot be read: %s", t.Name, t.Error)
		}
	}
	for _, g := range s.Groups {
		// Another team's group may be a finished experiment.
		if g.Database != "" && g.State() == "stopped" && *g.Lag > 0 {
			found.add(Stuck, "", "Consumer %s is not running, and has %s to read", g.Name, display.Count(*g.Lag, "record"))
		}
	}
	for _, d := range s.Deprecated {
		if len(d.Readers) > 0 {
			found.add(Warning, "", "%s version %d is deprecated%s, and still read by %s", d.Type, d.Version, d.sunsetText(), strings.Join(d.Readers, ", "))
		}
	}
	order := []Level{Down, Stuck, Warning}
	slices.SortStableFunc(found, func(a, b Problem) int { return slices.Index(order, a.Level) - slices.Index(order, b.Level) })
	return found
}

// sunsetText is a clause about the sunset, if there is one.
func (d Deprecated) sunsetText() string {
	if d.Sunset.IsZero() {
		return ""
	}
	return " (sunset " + d.Sunset.Format(time.DateOnly) + ")"
}

func (p *problems) inDatabase(db Database) {
	doctor, list := db.Command("postern doctor"), db.Command("postern parked list")
	if db.Error != "" {
		p.add(Down, "", "Database %s cannot be read: %s", db.Name, db.Error)
		return
	}
	if len(db.Relays) == 0 && len(db.Outboxes) > 0 && db.Outboxes[0].Rows > 0 {
		p.add(Stuck, doctor, "The outbox of %s has rows, and no relay has ever run on it", db.Name)
	}
	for _, r := range db.Relays {
		switch {
		case r.SlotFault != "":
			p.add(Stuck, doctor, "Relay %s is %s, and %s", r.Slot, r.State, r.SlotFault)
		case r.State == Stopped:
			p.add(Stuck, "", "No relay leads slot %s, which keeps %s of WAL", r.Slot, display.Bytes(r.RetainedWALBytes))
		case r.State == Halted:
			p.add(Stuck, list, "Relay %s has halted, since every row fails. Mend the contracts, or run `postern parked resume`", r.Slot)
		case r.State == Waiting:
			p.add(Stuck, doctor, "Relay %s is %s", r.Slot, r.WaitingFor)
		}
		if r.NearWALLimit() {
			p.add(Warning, doctor, "Postgres will invalidate slot %s after %s more of WAL", r.Slot, display.Bytes(max(*r.SafeWALBytes, 0)))
		}
	}
	for _, t := range db.Parked {
		if t.Failed > 0 {
			p.add(Warning, list, "%s has %s parked and %s waiting; the oldest came %s ago",
				t.Owner, display.Count(t.Failed, "failed event"), display.Number(t.Waiting), display.Age(t.Oldest))
		}
	}
}

// NearWALLimit reports that the slot has used three quarters of max_slot_wal_keep_size.
func (r Relay) NearWALLimit() bool {
	return r.SafeWALBytes != nil && 3**r.SafeWALBytes < r.RetainedWALBytes
}
