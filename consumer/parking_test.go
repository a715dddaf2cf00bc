package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/wait"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

// failing returns a consumer whose handler refuses the ids that start with "bad" while broken is set.
func (w *world) failing(config consumer.Config, broken *atomic.Bool) *consumer.Consumer {
	c := w.consumer(config)
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		if broken.Load() && strings.HasPrefix(m.ID, "bad") {
			return consumer.Permanent(errors.New("no such room"))
		}
		return effect(ctx, tx, m)
	})
	return c
}

func broken() *atomic.Bool {
	flag := new(atomic.Bool)
	flag.Store(true)
	return flag
}

func TestEveryWayThatAHandlerFailsParksItsEventAlone(t *testing.T) {
	w := newTopic(t, 1)
	w.exec("CREATE TABLE deferred (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	ways := []struct {
		id, reason string
		runs       int32 // alone
		fail       func(context.Context, pgx.Tx) error
	}{
		{"permanent", "no such room", 1, func(context.Context, pgx.Tx) error { return consumer.Permanent(errors.New("no such room")) }},
		{"plain", "oops", 2, func(context.Context, pgx.Tx) error { return errors.New("oops") }},
		{"panic", "panicked: oops", 2, func(context.Context, pgx.Tx) error { panic("oops") }},
		{"swallowed", "ignored an SQL error", 2, func(ctx context.Context, tx pgx.Tx) error {
			_, _ = tx.Exec(ctx, "SELECT 1/0")
			return nil
		}},
		{"open-rows", "left rows", 2, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, "SELECT 1")
			return err
		}},
		{"rollback", "cannot commit or roll back", 1, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "ROLLBACK")
			return err
		}},
		{"deferred", "23505", 2, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO deferred VALUES (1), (1)")
			return err
		}},
	}
	var events []schemas.Event
	var applied []string
	for _, way := range ways {
		events = append(events, booking("before-"+way.id, way.id), booking(way.id, way.id))
		applied = append(applied, "before-"+way.id)
	}
	w.publish(append(events, booking("flaky", "flaky"))...)

	runs := map[string]int32{}
	c := w.consumer(consumer.Config{Attempts: 2})
	consumer.HandleBatch(c, func(ctx context.Context, tx pgx.Tx, ms []booked) error {
		if err := effectsOf(ctx, tx, ms); err != nil || len(ms) > 1 {
			return errors.New("a batch with bad events")
		}
		runs[ms[0].ID]++
		for _, way := range ways {
			if way.id == ms[0].ID {
				return way.fail(ctx, tx)
			}
		}
		if ms[0].ID == "flaky" && runs["flaky"] == 1 {
			return errors.New("once")
		}
		return nil
	})
	stop := w.run(c)
	w.settled()
	stop()
	w.expect(w.effects(), append(applied, "flaky")...)
	w.expect(w.texts("SELECT id FROM postern.inbox EXCEPT SELECT id FROM effects"))
	for _, way := range ways {
		reasons := w.texts("SELECT reason FROM postern.parked WHERE event_id = $1 AND code = 'handler-failed' AND holds", way.id)
		if len(reasons) != 1 || !strings.Contains(reasons[0], way.reason) || runs[way.id] != way.runs {
			t.Errorf("%s: parked as %q after %d runs, want %q after %d", way.id, reasons, runs[way.id], way.reason, way.runs)
		}
	}
}

func TestMalformedRecordsAreParkedWhole(t *testing.T) {
	w := newTopic(t, 1)
	spoil := func(id string, value func(good []byte) []byte) *kgo.Record {
		r := w.record(booking(id, id))
		r.Value = value(r.Value)
		return r
	}
	records := []*kgo.Record{
		spoil("magic", func(good []byte) []byte { return append([]byte{7}, good[1:]...) }),
		spoil("truncated", func(good []byte) []byte { return good[:len(good)-3] }),
		spoil("huge", func(good []byte) []byte { return append(good[:5], 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f) }),
		spoil("null", func([]byte) []byte { return nil }),
		spoil("other-schema", func([]byte) []byte { return w.record(cancellation("x", "x")).Value }),
		with(w.record(booking("time", "time")), envelope.Time, "yesterday"),
		with(w.record(booking("version", "version")), envelope.Version, "one"),
		with(w.record(booking("nul", "nul")), envelope.EventID, "a\x00b"),
		with(w.record(booking("long", "long")), envelope.EventID, strings.Repeat("x", 5000)),
	}
	w.send(records...)
	w.publish(booking("behind", "magic"), booking("good", "r-1"))
	w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.expect(w.effects(), "good")
	w.expect(w.parked(), "magic failed schema", "truncated failed schema", "huge failed schema", "null failed schema",
		"other-schema failed schema", "time failed malformed", "version failed malformed", " failed malformed", " failed malformed",
		"behind waiting held")
	for i, r := range records {
		row, err := parked.Get(t.Context(), w.pool, int64(i+1))
		if err != nil || !slices.Equal(row.Payload, r.Value) || (row.Payload == nil) != (r.Value == nil) || !slices.Equal(row.Key, r.Key) {
			t.Errorf("record %d is stored as %q: %v", i, row.Payload, err)
		}
	}
}

func TestAParkedEventHoldsItsKeyAcrossRestartsAndResendsUntilRetried(t *testing.T) {
	w := newTopic(t, 2)
	isBroken := broken()
	first := []schemas.Event{booking("a-1", "a"), booking("bad-2", "a"), booking("a-3", "a")}
	w.publish(first...)
	stop := w.run(w.failing(consumer.Config{}, isBroken))
	w.settled()
	stop()

	c := w.failing(consumer.Config{}, isBroken)
	w.run(c)
	w.publish(append(first, booking("a-4", "a"), booking("b-1", "b"))...)
	w.settled()
	w.expect(w.effects(), "a-1", "b-1")
	w.expect(w.parked(), "bad-2 failed handler-failed", "a-3 waiting held", "a-4 waiting held")

	w.mark(parked.MarkRetry, "bad-2")
	w.await(func() []string { return w.texts("SELECT state || attempts FROM postern.parked ORDER BY seq") }, "failed2", "waiting1", "waiting1")

	isBroken.Store(false)
	w.mark(parked.MarkRetry, "bad-2")
	w.await(w.parked)
	w.publish(booking("a-5", "a"))
	w.await(w.effects, "a-1", "b-1", "bad-2", "a-3", "a-4", "a-5")
}

func TestADiscardClaimsTheIDAndReleasesTheKey(t *testing.T) {
	w := newTopic(t, 1)
	bad := []schemas.Event{booking("bad-1", "a"), booking("a-2", "a"), booking("bad-3", "erased")}
	w.publish(bad...)
	isBroken := broken()
	c := w.failing(consumer.Config{}, isBroken)
	w.run(c)
	w.settled()
	w.mark(parked.MarkDiscard, "bad-1")
	_, err := parked.Erase(t.Context(), w.pool, "", []byte("erased"), parked.Actor{})
	rig.Check(t, err)
	w.await(w.parked)
	isBroken.Store(false)
	w.publish(bad...)
	w.settled()
	w.expect(w.effects(), "a-2")
	w.expect(w.parked())
	w.awaitStats(c, "the counts", func(s consumer.Stats) bool { return s.Discarded == 2 && s.Duplicates == 3 })
}

func TestRetriesKeepOrderWithManyWaitingWhileMoreArrive(t *testing.T) {
	w := newTopic(t, 3)
	const keys, n = 20, 6000
	isBroken := broken()
	start := func() {
		c := w.consumer(consumer.Config{})
		consumer.HandleBatch(c, func(ctx context.Context, tx pgx.Tx, ms []booked) error {
			if isBroken.Load() {
				return consumer.Permanent(errors.New("not yet"))
			}
			return effectsOf(ctx, tx, ms)
		})
		w.run(c)
	}
	start()
	start()
	w.publish(bookings(0, n/2, keys)...)
	w.settled()
	isBroken.Store(false)
	w.mark(parked.MarkRetry, "")
	w.await(func() []string { return w.texts("SELECT 'begun' FROM effects LIMIT 1") }, "begun")
	for from := n / 2; from < n; from += 100 {
		w.publish(bookings(from, from+100, keys)...)
	}
	w.settled()
	w.await(w.parked)
	w.expectOnceInOrder(n)
}

// strictBooking is an older reader of AulaReservada, which wants a field that the writer lacks.
type strictBooking struct {
	Campus string `json:"campus"`
}

var strictContract = schemas.Contract{Type: "AulaReservada", Version: 1, Schema: `{"type": "record", "name": "AulaReservada",
	"namespace": "campus.reservas.v1", "fields": [{"name": "campus", "type": "string"}]}`}

func (strictBooking) PosternContract() *schemas.Contract { return &strictContract }

func TestAChangedContractRetriesWhatItHadParked(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("e-1", "a"), booking("e-2", "a"))
	strict := w.consumer(consumer.Config{})
	consumer.Handle(strict, effect[strictBooking])
	stop := w.run(strict)
	w.await(w.parked, "e-1 failed schema", "e-2 waiting held")
	stop()
	w.run(w.recorder(consumer.Config{}))
	w.await(w.effects, "e-1", "e-2")
	w.expect(w.parked())
}

func TestARetryWithNoHandlerStaysParked(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("bad-1", "a"))
	stop := w.run(w.failing(consumer.Config{}, broken()))
	w.settled()
	stop()
	w.mark(parked.MarkRetry, "bad-1")
	c := w.consumer(consumer.Config{})
	consumer.Handle(c, effect[campus.ReservaCancelada])
	w.run(c)
	w.await(w.parked, "bad-1 failed no-handler")
}

func TestFailuresAcrossManyKeysPauseInstead(t *testing.T) {
	w := newTopic(t, 1)
	for i := range 9 {
		w.publish(booking(fmt.Sprint("bad-", i), fmt.Sprint(i)))
	}
	isBroken := broken()
	c := w.failing(consumer.Config{PauseAfter: 3}, isBroken)
	w.run(c)
	w.awaitStats(c, "the pause", func(s consumer.Stats) bool {
		return strings.Contains(s.Paused, "too many keys") && strings.Contains(s.Paused, "no such room")
	})
	isBroken.Store(false)
	w.settled()
	w.expect(w.parked(), "bad-0 failed handler-failed", "bad-1 failed handler-failed", "bad-2 failed handler-failed")
	w.expect(w.effects(), "bad-3", "bad-4", "bad-5", "bad-6", "bad-7", "bad-8")
}

func TestResumeParksOneRunOfFailures(t *testing.T) {
	w := newTopic(t, 1)
	resume := func(name string) rig.Result {
		return rig.Run(t, rig.Command{Path: rig.Postern(t), Args: []string{"parked", "resume", "--consumer", name, "--database", w.url}})
	}
	c := w.failing(consumer.Config{PauseAfter: 2}, broken())
	w.run(c)
	const each = 5
	for run := range 2 { // the first order does not reach the second run
		for i := run * each; i < (run+1)*each; i++ {
			w.publish(booking(fmt.Sprint("bad-", i), fmt.Sprint(i)))
		}
		w.publish(booking(fmt.Sprint("good-", run), "good"))
		w.awaitStats(c, "the pause and its remedy", func(s consumer.Stats) bool {
			return s.Parked == int64(run*each+2) && strings.Contains(s.Paused, "postern parked resume --consumer "+w.name)
		})
		if got := resume(w.name); got.Code != 0 {
			t.Fatalf("resume gave %+v", got)
		}
		w.awaitStats(c, "the rest are parked", func(s consumer.Stats) bool {
			return s.Parked == int64((run+1)*each) && s.Applied == int64(run+1) && s.Paused == ""
		})
	}
	if got := resume("mistyped"); got.Code != 1 || !strings.Contains(got.Stderr, "postern status") {
		t.Errorf("for an unknown consumer, resume gave %+v", got)
	}
}

func TestARegistryThatIsDownOrHasLostASchemaParksNothing(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("e-1", "a"))
	lost := w.record(booking("e-2", "b"))
	lost.Value = append(subjects.AppendPrefix(nil, math.MaxInt32), lost.Value[5:]...)
	w.registryDown.Store(true)
	c := w.recorder(consumer.Config{})
	w.run(c)
	w.awaitStats(c, "the pause", func(s consumer.Stats) bool { return strings.Contains(s.Paused, "schema registry") })
	w.registryDown.Store(false)
	w.await(w.effects, "e-1")
	w.send(lost)
	w.awaitStats(c, "the pause", func(s consumer.Stats) bool { return strings.Contains(s.Paused, "no such schema") })
	w.expect(w.parked())
}

func TestASlowHandlerIsWaitedOutAndNeverParked(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("e-1", "a"))
	var runs atomic.Int32
	c := w.consumer(consumer.Config{Attempts: 1, Timeout: 500 * time.Millisecond})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		if runs.Add(1) == 1 {
			<-ctx.Done()
			return consumer.Permanent(ctx.Err())
		}
		return effect(ctx, tx, m)
	})
	w.run(c)
	w.await(w.effects, "e-1")
}

func TestABatchThatTimesOutIsFollowedBySmallerOnes(t *testing.T) {
	w := newTopic(t, 1)
	const events, each, timeout = 140, 10 * time.Millisecond, 500 * time.Millisecond
	w.publish(bookings(0, events, 5)...)
	var tooLarge atomic.Int32
	c := w.consumer(consumer.Config{Timeout: timeout})
	consumer.HandleBatch(c, func(ctx context.Context, tx pgx.Tx, ms []booked) error {
		work := each * time.Duration(len(ms))
		if work > timeout {
			tooLarge.Add(1)
		}
		return errors.Join(wait.For(ctx, work), effectsOf(ctx, tx, ms))
	})
	w.run(c)
	w.settled()
	w.expectOnceInOrder(events)
	if n := tooLarge.Load(); n > 1 {
		t.Errorf("%d batches could not end in time; only the first may be a guess", n)
	}
}
