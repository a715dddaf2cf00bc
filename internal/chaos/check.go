package chaos

import (
	"fmt"
	"slices"
	"strings"
)

// Promise names a check.
type Promise string

// The promises.
const (
	Atomic     Promise = "Atomic"
	NoLoss     Promise = "No loss"
	Ordered    Promise = "Ordered"
	Contracted Promise = "Contracted"
	Authentic  Promise = "Authentic"
	Once       Promise = "Once"
)

// Violation is a broken promise.
type Violation struct {
	Promise  Promise
	Count    int
	Examples []string // the first few
}

func (v Violation) String() string {
	return fmt.Sprintf("%s is broken %d times:\n\t%s", v.Promise, v.Count, strings.Join(v.Examples, "\n\t"))
}

// Check returns the promises that a history breaks. Each check looks at its own promise only, so
// that a lost event, say, is not reported as disorder too.
func Check(h *History) (broken []Violation) {
	c := newChecker(h)
	for _, check := range []struct {
		promise Promise
		run     func()
	}{
		{Atomic, c.atomic},
		{NoLoss, c.noLoss},
		{Ordered, c.ordered},
		{Contracted, c.contracted},
		{Authentic, c.authentic},
		{Once, c.once},
	} {
		c.found = Violation{Promise: check.promise}
		if check.run(); c.found.Count > 0 {
			broken = append(broken, c.found)
		}
	}
	return broken
}

type checker struct {
	*History
	writes  map[string]*Write
	forged  map[string]bool
	sent    map[string]*Record // each id's first record
	applied map[string]int
	found   Violation
}

func newChecker(h *History) *checker {
	c := &checker{History: h, writes: map[string]*Write{}, forged: map[string]bool{}, sent: map[string]*Record{}, applied: map[string]int{}}
	for i := range h.Writes {
		c.writes[h.Writes[i].ID] = &h.Writes[i]
	}
	for _, id := range h.Forged {
		c.forged[id] = true
	}
	for i := range slices.Backward(h.Records) {
		c.sent[h.Records[i].ID] = &h.Records[i]
	}
	for _, e := range h.Effects {
		c.applied[e.ID]++
	}
	return c
}

func (c *checker) failf(format string, args ...any) {
	const examples = 10
	if c.found.Count++; c.found.Count <= examples {
		c.found.Examples = append(c.found.Examples, fmt.Sprintf(format, args...))
	}
}

// committed returns the write of an id if its transaction committed, or else nil.
func (c *checker) committed(id string) *Write {
	if w := c.writes[id]; w != nil && w.Stored {
		return w
	}
	return nil
}

func (e Event) String() string { return fmt.Sprintf("%s (%s #%d)", e.ID, e.Key, e.N) }

func (r Record) String() string {
	return fmt.Sprintf("%s at %s/%d@%d", r.Event, r.Topic, r.Partition, r.Offset)
}

// atomic: nothing is published or applied but what committed. The converse is noLoss.
func (c *checker) atomic() {
	for _, w := range c.Writes {
		if w.Outcome != Unknown && w.Stored != (w.Outcome == Committed) {
			c.failf("%s was %s, but the source database says otherwise", w.Event, w.Outcome)
		}
	}
	for _, r := range c.Records {
		if c.committed(r.ID) == nil && !c.forged[r.ID] {
			c.failf("%s never committed", r)
		}
	}
	for _, e := range c.Effects {
		if c.committed(e.ID) == nil && !c.forged[e.ID] {
			c.failf("%s took effect, but never committed", e)
		}
	}
}

// noLoss: after the repairs, each committed event is in Kafka or was discarded, and nothing is parked.
func (c *checker) noLoss() {
	seen := map[string]bool{}
	for _, p := range slices.Concat(c.Parked...) {
		seen[p.ID] = true
	}
	for _, w := range c.Writes {
		switch {
		case !w.Stored:
		case w.Poison == Junk && !seen[w.ID]:
			c.failf("%s could not be sent, and was never seen parked", w.Event)
		case w.Poison != Junk && c.sent[w.ID] == nil:
			c.failf("%s committed, but is not in Kafka", w.Event)
		}
	}
	for _, p := range c.Left {
		c.failf("still parked after the repairs: %+v", p)
	}
}

// ordered: each key's first records and first effects follow commit order, and poison holds back no other key.
func (c *checker) ordered() {
	type stream struct{ topic, key string }
	last := map[stream]*Record{}
	for i := range c.Records {
		r := &c.Records[i]
		w := c.committed(r.ID)
		if w == nil || c.sent[r.ID] != r {
			continue
		}
		at := stream{r.Topic, w.Key}
		if before := last[at]; before != nil && before.Partition != r.Partition {
			c.failf("%s is in another partition than %s", r, before)
		} else if before != nil && c.writes[before.ID].N > w.N {
			c.failf("%s follows %s", r, before)
		}
		last[at] = r
	}
	done, latest := map[string]bool{}, map[string]*Write{}
	for _, e := range c.Effects {
		if w := c.committed(e.ID); w != nil && !done[e.ID] {
			if before := latest[w.Key]; before != nil && before.N > w.N {
				c.failf("%s took effect after %s", w.Event, before.Event)
			}
			done[e.ID], latest[w.Key] = true, w
		}
	}
	for _, store := range c.Parked {
		c.onlyPoisonHolds(store)
	}
}

func (c *checker) onlyPoisonHolds(store []Parked) {
	type line struct {
		byRelay bool
		key     string
	}
	firstPoison, firstParked := map[line]int64{}, map[line]int64{}
	lower := func(first map[line]int64, at line, n int64) {
		if was, ok := first[at]; !ok || n < was {
			first[at] = n
		}
	}
	for _, w := range c.Writes {
		if w.Stored && w.Poison != "" {
			lower(firstPoison, line{w.Poison != Cursed, w.Key}, w.N)
		}
	}
	for _, p := range store {
		if w := c.committed(p.ID); w != nil {
			lower(firstParked, line{p.ByRelay, w.Key}, w.N)
		}
	}
	for _, p := range store {
		w := c.committed(p.ID)
		if w == nil {
			if !c.forged[p.ID] {
				c.failf("parked, but never committed: %+v", p)
			}
			continue
		}
		at := line{p.ByRelay, w.Key}
		poison, poisoned := firstPoison[at]
		switch {
		case p.State == "waiting" && firstParked[at] == w.N:
			c.failf("%s waits behind nothing: %+v", w.Event, p)
		case w.Poison != "" && p.ByRelay == (w.Poison != Cursed):
		case p.Code != "held" || !poisoned || poison > w.N:
			c.failf("%s is parked, but neither is poison nor waits behind any: %+v", w.Event, p)
		}
	}
}

// contracted: every record and effect has exactly the fields that were written.
func (c *checker) contracted() {
	for _, r := range c.Records {
		switch w := c.writes[r.ID]; {
		case w == nil:
		case r.Malformed != "":
			c.failf("%s: %s", r, r.Malformed)
		case w.Poison == Junk:
			c.failf("%s has no contract", r)
		case r.Bumped != w.Bumped:
			c.failf("%s holds %+v, not %+v", r, r.Bumped, w.Bumped)
		}
	}
	for _, e := range c.Effects {
		if w := c.writes[e.ID]; w != nil && e.Bumped != w.Bumped {
			c.failf("the handler of %s got %+v, not %+v", e, e.Bumped, w.Bumped)
		}
	}
}

// authentic: all that the relay sent verifies, and nothing else does or takes effect.
func (c *checker) authentic() {
	for _, r := range c.Records {
		switch forged := c.forged[r.ID]; {
		case forged && r.Unverified == "":
			c.failf("%s is forged, but verifies", r)
		case !forged && r.Unverified != "":
			c.failf("%s does not verify: %s", r, r.Unverified)
		}
	}
	for _, id := range c.Forged {
		if c.applied[id] > 0 {
			c.failf("%s is forged, but took effect", id)
		}
	}
}

// once: each committed event in Kafka took effect exactly once, by the consumer's list and by its counters.
func (c *checker) once() {
	want := map[string]int64{}
	for _, w := range c.Writes {
		if w.Stored && c.sent[w.ID] != nil {
			want[w.Key]++
			if n := c.applied[w.ID]; n != 1 {
				c.failf("%s took effect %d times", w.Event, n)
			}
		}
	}
	for _, e := range c.Effects {
		if c.committed(e.ID) == nil { // which another check reports
			want[e.Key]++
		}
	}
	for key := range c.Totals {
		want[key] += 0
	}
	for key, n := range want {
		if c.Totals[key] != n {
			c.failf("the total of %s is %d, not %d", key, c.Totals[key], n)
		}
	}
}
