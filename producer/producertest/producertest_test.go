package producertest_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer/producertest"
	"github.com/postern/postern/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Errorf(format string, args ...any) { r.failure += fmt.Sprintf(format, args...) }

func TestExpectNamesEveryDifference(t *testing.T) {
	pool := rig.Pool(t, rig.Database(t))
	_, err := pool.Exec(t.Context(), ddl.Script(ddl.Producer...))
	rig.Check(t, err)
	insert := func() {
		_, err := pool.Exec(t.Context(), `INSERT INTO postern.outbox (aggregatetype, aggregateid, type, payload) VALUES ('order', 'o-1', 'Placed',
			'{"n": 9007199254740993, "total": "42.00", "at": "2026-09-24T08:00:00Z", "note": "", "lines": [{"sku": "x", "weight": 2.0}]}')`)
		rig.Check(t, err)
	}
	fields := producertest.Fields{
		"n": 9007199254740993, "total": schemas.MustDecimal("42.00"), "at": time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC), "note": "",
		"lines": []producertest.Fields{{"sku": producertest.Any, "weight": 2}},
	}
	insert()
	r := &recorder{TB: t}
	outbox := producertest.Watch(r, pool)

	for want, change := range map[string]func(*producertest.Event){
		"":                            func(*producertest.Event) {},
		"field note is published but": func(e *producertest.Event) { delete(e.Fields, "note") },
		"field other is missing":      func(e *producertest.Event) { e.Fields["other"] = producertest.Any },
		"field n is 9007199254740993": func(e *producertest.Event) { e.Fields["n"] = 9007199254740992 },
		"field lines[0].weight is":    func(e *producertest.Event) { e.Fields["lines"] = []producertest.Fields{{"sku": "x"}} },
		`the key is "o-1"`:            func(e *producertest.Event) { e.Key = "o-2" },
		"header tenant":               func(e *producertest.Event) { e.Headers = map[string]string{"tenant": "t"} },
		"has 2 new events":            func(*producertest.Event) { insert() },
	} {
		event := producertest.Event{Type: "Placed", Key: "o-1", Fields: maps.Clone(fields)}
		change(&event)
		insert()
		r.failure = ""
		if outbox.Expect(event); !strings.Contains(r.failure, want) || want == "" && r.failure != "" {
			t.Errorf("got %q, want %q", r.failure, want)
		}
	}
}
