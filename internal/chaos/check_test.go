package chaos

import (
	"slices"
	"testing"

	"github.com/postern/postern/internal/chaos/counter"
)

// soundHistory has each thing that a run may show: a rollback, unknown outcomes of both kinds, a late
// duplicate, poison on both sides with events behind it, a discard and a forgery.
func soundHistory() *History {
	event := func(id, key string, n int64) Event {
		return Event{id, counter.Bumped{Key: key, N: n, Amount: 1<<53 + 1}}
	}
	a1, a2, a3, b1, b2 := event("a1", "a", 1), event("a2", "a", 2), event("a3", "a", 3), event("b1", "b", 1), event("b2", "b", 2)
	return &History{
		Writes: []Write{
			{a1, Committed, true, ""},
			{a2, Committed, true, Leaky},
			{a3, Unknown, true, ""},
			{b1, Committed, true, Cursed},
			{b2, Committed, true, ""},
			{event("junk", "b", 3), Committed, true, Junk},
			{event("undone", "a", 2), RolledBack, false, ""},
			{event("vanished", "a", 4), Unknown, false, ""},
		},
		Forged: []string{"forged"},
		Records: []Record{
			{Event: a1},
			{Event: a2},
			{Event: a3},
			{Event: b1, Partition: 1},
			{Event: b2, Partition: 1},
			{Event: a1},
			{Event: event("forged", "a", 1), Unverified: "bad-signature"},
		},
		Effects: []Event{a1, a2, a3, b1, b2},
		Totals:  map[string]int64{"a": 3, "b": 2},
		Parked: [][]Parked{{
			{ID: "a2", ByRelay: true, State: "failed", Code: "bad-payload"},
			{ID: "a3", ByRelay: true, State: "waiting", Code: "held"},
			{ID: "b1", State: "failed", Code: "handler-failed"},
			{ID: "b2", State: "waiting", Code: "held"},
			{ID: "forged", State: "failed", Code: "bad-signature"},
			{ID: "junk", ByRelay: true, State: "failed", Code: "unknown-contract"},
		}},
	}
}

func TestChecks(t *testing.T) {
	send := func(h *History, e Event) { h.Records = append(h.Records, Record{Event: e}) }
	apply := func(h *History, e Event) { h.Effects = append(h.Effects, e); h.Totals[e.Key]++ }
	unapplyLast := func(h *History) { h.Effects = h.Effects[:4]; h.Totals["b"]-- }
	park := func(h *History, p Parked) { h.Parked = append(h.Parked, []Parked{p}) }
	for name, c := range map[string]struct {
		spoil func(h *History)
		want  Promise
	}{
		"a rolled-back event is sent":     {func(h *History) { send(h, h.Writes[6].Event) }, Atomic},
		"a vanished event is sent":        {func(h *History) { send(h, h.Writes[7].Event) }, Atomic},
		"an event comes from nowhere":     {func(h *History) { send(h, Event{ID: "new"}) }, Atomic},
		"a rolled-back event is applied":  {func(h *History) { apply(h, h.Writes[6].Event) }, Atomic},
		"the database forgets a commit":   {func(h *History) { h.Writes[7].Outcome = Committed }, Atomic},
		"an event is missing":             {func(h *History) { h.Records = slices.Delete(h.Records, 4, 5); unapplyLast(h) }, NoLoss},
		"an unknown commit is missing":    {func(h *History) { h.Writes[7].Stored = true }, NoLoss},
		"junk is dropped silently":        {func(h *History) { h.Parked[0] = h.Parked[0][:5] }, NoLoss},
		"something stays parked":          {func(h *History) { h.Left = h.Parked[0][:1] }, NoLoss},
		"records change places":           {func(h *History) { h.Records[1], h.Records[2] = h.Records[2], h.Records[1] }, Ordered},
		"only a late copy fills a hole":   {func(h *History) { h.Records = h.Records[1:] }, Ordered},
		"a key changes partition":         {func(h *History) { h.Records[2].Partition = 1 }, Ordered},
		"effects change places":           {func(h *History) { slices.Reverse(h.Effects) }, Ordered},
		"a good event fails":              {func(h *History) { h.Parked[0][1].Code = "bad-payload" }, Ordered},
		"an event waits behind nothing":   {func(h *History) { park(h, h.Parked[0][1]) }, Ordered},
		"an event before poison is held":  {func(h *History) { park(h, Parked{ID: "a1", ByRelay: true, Code: "held"}) }, Ordered},
		"the wrong side parks poison":     {func(h *History) { park(h, Parked{ID: "a2", Code: "schema"}) }, Ordered},
		"a rolled-back event is parked":   {func(h *History) { park(h, Parked{ID: "undone"}) }, Ordered},
		"a copy's number is rounded":      {func(h *History) { h.Records[5].Amount-- }, Contracted},
		"a record has a field too many":   {func(h *History) { h.Records[1].Malformed = "trailing bytes" }, Contracted},
		"the handler gets other text":     {func(h *History) { h.Effects[0].Note = "?" }, Contracted},
		"junk is sent":                    {func(h *History) { send(h, h.Writes[5].Event); h.Records[7].Partition = 1; apply(h, h.Writes[5].Event) }, Contracted},
		"a real record does not verify":   {func(h *History) { h.Records[0].Unverified = "no-signature" }, Authentic},
		"a forgery verifies":              {func(h *History) { h.Records[6].Unverified = "" }, Authentic},
		"a forgery is applied":            {func(h *History) { apply(h, h.Records[6].Event) }, Authentic},
		"an event is applied twice":       {func(h *History) { apply(h, h.Effects[0]) }, Once},
		"an event is not applied":         {unapplyLast, Once},
		"one twice hides another's never": {func(h *History) { h.Effects[4] = h.Effects[3] }, Once},
		"a counter is off":                {func(h *History) { h.Totals["a"]++ }, Once},
		"a counter comes from nowhere":    {func(h *History) { h.Totals["c"]++ }, Once},
	} {
		t.Run(name, func(t *testing.T) {
			h := soundHistory()
			c.spoil(h)
			requireBroken(t, h, c.want)
		})
	}
	requireBroken(t, soundHistory())
}

// requireBroken fails the test unless the history breaks exactly these promises.
func requireBroken(t *testing.T, h *History, want ...Promise) {
	t.Helper()
	var got []Promise
	violations := Check(h)
	for _, v := range violations {
		got = append(got, v.Promise)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the broken promises are %q, want %q", got, want)
		for _, v := range violations {
			t.Error(v)
		}
	}
}
