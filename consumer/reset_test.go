package consumer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
)

func (w *world) reset(args ...string) string {
	w.Helper()
	return rig.Output(w, w.resetCommand(args...))
}

func (w *world) resetCommand(args ...string) rig.Command {
	return rig.Command{
		Path: rig.Postern(w), Args: append([]string{"consumer", "reset", w.name}, args...),
		Env: []string{"POSTERN_DATABASE=" + w.url, "POSTERN_BROKERS=" + strings.Join(w.brokers, ",")},
	}
}

func (w *world) resetFails(code int, message string, args ...string) {
	w.Helper()
	if got := rig.Run(w, w.resetCommand(args...)); got.Code != code || !strings.Contains(got.Stderr, message) {
		w.Fatalf("reset %v: exit %d, %q; want %d, %q", args, got.Code, got.Stderr, code, message)
	}
}

func TestResetReplaysAndForgetsOnPurpose(t *testing.T) {
	w := newTopic(t, 1)
	w.resetFails(2, "with its zone", "--to", "2026-09-24")
	w.resetFails(1, "give --topic", "--to", "earliest")
	w.resetFails(1, "topic misspelt", "--to", "earliest", "--topic", "misspelt")

	w.publish(booking("e-1", "a"))
	middle := time.Now().Add(time.Millisecond)
	rig.Eventually(t, "the clock moves on", func() bool { return time.Now().After(middle) })
	w.publish(booking("e-2", "a"), booking("bad-3", "b"))
	replay := func(want ...string) {
		t.Helper()
		stop := w.run(w.recorder(consumer.Config{}))
		w.settled()
		w.await(w.parked)
		stop()
		w.expect(w.effects(), want...)
	}
	stop := w.run(w.failing(consumer.Config{}, broken()))
	w.settled()
	w.resetFails(1, "is running, so nothing was changed", "--to", "earliest")
	stop()
	w.expect(w.texts("SELECT next_offset::text FROM postern.inbox_offset"), "3")
	w.resetFails(1, "retry or discard them", "--to", "earliest", "--forget")
	w.mark(parked.MarkDiscard, "bad-3")
	replay("e-1", "e-2")

	if out := w.reset("--to", "earliest"); !strings.Contains(out, w.topic+"/0: from 3 to 0") || w.committedInKafka() != 0 {
		t.Errorf("reset printed %q, and Kafka stands at %d", out, w.committedInKafka())
	}
	replay("e-1", "e-2")
	if out := w.reset("--to", middle.Format(time.RFC3339Nano), "--forget", "--json"); !strings.Contains(out, `"to": 1`) || !strings.Contains(out, `"forgotten": 1`) {
		t.Errorf("reset printed %s", out)
	}
	replay("e-1", "e-2", "e-2")
	w.exec("INSERT INTO postern.inbox_horizon VALUES ($1, $2, now())", w.name, source)
	w.reset("--to", "earliest", "--forget")
	replay("e-1", "e-2", "e-2", "e-1", "e-2")
}

func TestResetStartsANewConsumerAtATime(t *testing.T) {
	w := newTopic(t, 1)
	old := w.record(booking("e-1", "a"))
	old.Timestamp = time.Now().Add(-time.Hour)
	w.send(old)
	w.reset("--topic", w.topic, "--to", time.Now().Add(-time.Minute).Format(time.RFC3339))
	w.publish(booking("e-2", "a"))
	w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.expect(w.effects(), "e-2")
}
