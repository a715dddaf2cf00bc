package consumer_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/trust"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

func TestAnUnverifiedRecordClaimsNoIDAndHoldsNoKey(t *testing.T) {
	w := newTopic(t, 1)
	notices := keys.New("avisos")
	w.trust(notices, "aviso.entregado")
	honest := func() *kgo.Record { return w.record(booking("e-1", "a")) }
	changed := sign(w.key, honest())[0]
	changed.Value[len(changed.Value)-1]++
	w.produce(honest(), changed, sign(keys.New(source), honest())[0],
		sign(w.key, with(honest(), envelope.Source, "stranger"))[0], sign(notices, with(honest(), envelope.Source, "avisos"))[0])
	c := w.recorder(consumer.Config{})
	w.run(c)
	refused := []string{"e-1 failed no-signature", "e-1 failed bad-signature", "e-1 failed unknown-key", "e-1 failed unknown-producer", "e-1 failed not-permitted"}
	w.await(w.parked, refused...)
	w.mark(parked.MarkDiscard, "e-1")
	w.await(w.parked)
	w.send(honest())
	w.await(w.effects, "e-1")
	w.expect(w.texts("SELECT producer FROM postern.inbox"), source)
	if s := c.Stats(); len(s.Refused) != len(refused) || s.Refused["bad-signature"] != 1 || s.Parked != 0 {
		t.Errorf("stats are %+v", s)
	}
}

func TestHeadersAfterTheSignatureAreNotBelieved(t *testing.T) {
	w := newTopic(t, 1)
	r := sign(w.key, w.record(booking("e-1", "a")))[0]
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: envelope.EventID, Value: []byte("e-2")},
		kgo.RecordHeader{Key: "__value_schema_id", Value: []byte("x")}, kgo.RecordHeader{Key: "role", Value: []byte("admin")})
	w.produce(r)
	c := w.consumer(consumer.Config{})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		m.ID += m.Header("role")
		return effect(ctx, tx, m)
	})
	w.run(c)
	w.await(w.effects, "e-1")
}

func TestAFloodOfUnverifiedRecordsLeavesASample(t *testing.T) {
	w := newTopic(t, 1)
	var flood []*kgo.Record
	for _, event := range bookings(0, 300, 300) {
		flood = append(flood, w.record(event))
	}
	for range 2 { // each process may write a full sample
		w.produce(flood...)
		c := w.recorder(consumer.Config{})
		stop := w.run(c)
		w.settled()
		stop()
		if s := c.Stats(); len(w.parked()) != 100 || s.Refused["no-signature"] != 300 || s.Paused != "" {
			t.Fatalf("%d are stored; stats are %+v", len(w.parked()), s)
		}
	}
	w.expect(w.texts("SELECT max(seq)::text FROM postern.parked"), "200")
}

func (w *world) sendWith(key *keys.Private, events ...schemas.Event) {
	for chunk := range slices.Chunk(events, 50) {
		var records []*kgo.Record
		for _, event := range chunk {
			records = append(records, w.record(event))
		}
		w.produce(sign(key, records...)...)
	}
}

func (w *world) unverifiedFrom() []string {
	return w.texts("SELECT unverified_from::text FROM postern.inbox_offset WHERE unverified_from IS NOT NULL")
}

func TestAKeyThatIsTrustedLateLosesNothing(t *testing.T) {
	w := newTopic(t, 1)
	late, later := keys.New(source), keys.New(source)
	w.sendWith(late, bookings(0, 300, 300)...) // more than the sample
	w.publish(bookings(300, 310, 400)...)
	w.sendWith(later, bookings(310, 320, 400)...)
	c := w.recorder(consumer.Config{})
	stop := w.run(c)
	w.settled()
	w.expectOnceInOrder(10)

	w.trust(late)
	w.await(w.unverifiedFrom, "310")
	w.expectOnceInOrder(310)
	stop()
	if s := c.Stats(); s.Duplicates != 0 || s.Refused["unknown-key"] != 310 {
		t.Errorf("the side pass took more than the new key's records: %+v", s)
	}

	w.trust(later) // while the consumer is down
	w.deleteBefore(315)
	w.run(w.recorder(consumer.Config{}))
	w.await(w.unverifiedFrom)
	w.expectOnceInOrder(315)
	w.expect(w.parked())
}

func TestAKeyThatWasMissingForAWhileLosesNothing(t *testing.T) {
	w := newTopic(t, 1)
	w.produce(w.record(booking("forged", "a"))) // so that the key is on record as trusted
	stop := w.run(w.recorder(consumer.Config{}))
	w.settled()
	stop()

	rig.Check(t, os.Remove(w.trustFile))
	w.trust(keys.New(source), "AulaReservada")
	w.publish(booking("e-1", "a"))
	stop = w.run(w.recorder(consumer.Config{}))
	w.settled()
	stop()
	w.expect(w.effects())

	rig.Check(t, os.Remove(w.trustFile))
	w.trust(w.key, "AulaReservada", "ReservaCancelada", envelope.TombstoneType)
	w.run(w.recorder(consumer.Config{}))
	w.await(w.effects, "e-1")
}

func TestAPermissionThatIsGrantedLateLosesNothing(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(campus.AvisoEntregado{EventID: "n-1", ReservaID: "a"})
	c := w.consumer(consumer.Config{})
	consumer.Handle(c, effect[campus.AvisoEntregado])
	w.run(c)
	w.await(w.parked, "n-1 failed not-permitted")
	w.trust(w.key, "aviso.entregado")
	w.await(w.effects, "n-1")
	w.expect(w.parked())
}

func TestARevocationReachesEventsThatWaitOrAreParked(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("bad-1", "a"), booking("stuck", "b"))
	c := w.consumer(consumer.Config{})
	consumer.Handle(c, func(_ context.Context, _ pgx.Tx, m booked) error {
		if m.ID == "stuck" {
			return consumer.Transient(context.Canceled)
		}
		return consumer.Permanent(context.Canceled)
	})
	w.run(c)
	w.awaitStats(c, "the pause", func(s consumer.Stats) bool { return s.Paused != "" })
	_, err := trust.Revoke(w.trustFile, w.key.ID)
	rig.Check(t, err)
	w.settled()
	w.mark(parked.MarkRetry, "bad-1")
	w.await(w.parked, "bad-1 failed no-longer-trusted", "stuck failed revoked-key")

	w.mark(parked.MarkDiscard, "bad-1")
	w.await(w.parked, "stuck failed revoked-key")
	w.expect(w.texts("SELECT id FROM postern.inbox")) // so a copy under a new key can apply
}

func TestTheSameIDWithOtherContentIsRefusedAndKept(t *testing.T) {
	w := newTopic(t, 1)
	other := func(id string) campus.AulaReservada {
		event := booking(id, "a")
		event.AulaID = "a-13"
		return event
	}
	w.publish(booking("e-1", "a"), other("e-1"), booking("e-2", "a")) // within a batch
	w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.publish(other("e-2"), other("e-2"), booking("e-3", "a"))
	w.settled()
	w.expect(w.effects(), "e-1", "e-2", "e-3")
	w.expect(w.parked(), "e-1 failed conflict", "e-2 failed conflict")
}

func TestAnEventOlderThanWhatWasPrunedOrFromTheFutureIsParked(t *testing.T) {
	w := newTopic(t, 1)
	at := func(id string, hours int) *kgo.Record {
		return with(w.record(booking(id, "a")), envelope.Time, time.Now().Add(time.Duration(hours)*time.Hour).Format(time.RFC3339Nano))
	}
	old := at("e-1", -48)
	w.send(old, at("future", 1))
	stop := w.run(w.recorder(consumer.Config{Retention: 100 * time.Millisecond}))
	w.await(w.effects, "e-1")
	w.await(func() []string { return w.texts("SELECT id FROM postern.inbox") })
	stop()

	w.produce(old)
	w.send(at("older", -49), at("day-old", -24))
	w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.expect(w.parked(), "future failed future", "e-1 failed stale", "older failed stale")
	w.mark(parked.MarkRetry, "older")
	w.await(w.effects, "e-1", "day-old", "older")
}

func TestATombstoneIsHandledOrSkipped(t *testing.T) {
	w := newTopic(t, 1)
	tombstone := with(w.record(booking("t-1", "a")), envelope.Type, envelope.TombstoneType)
	tombstone.Value = nil
	w.send(tombstone)
	without := w.recorder(consumer.Config{Name: w.name + "-without"})
	w.run(without)
	c := w.recorder(consumer.Config{})
	consumer.HandleTombstone(c, effect[consumer.Tombstone])
	w.run(c)
	w.awaitStats(without, "the skip", func(s consumer.Stats) bool { return s.Skipped == 1 })
	w.await(func() []string { return w.texts("SELECT id || ' ' || key FROM effects") }, "t-1 a")
}

func TestRawHandlersGetEveryVerifiedEventWithItsJSON(t *testing.T) {
	w := newTopic(t, 1)
	w.produce(w.record(booking("forged", "a")))
	w.publish(cancellation("e-1", "a"))
	c := w.consumer(consumer.Config{})
	consumer.HandleRawBatch(c, w.topic, func(ctx context.Context, tx pgx.Tx, ms []consumer.Message[consumer.Raw]) error {
		for i, m := range ms {
			text, err := m.Event.JSON(ctx)
			if err != nil {
				return err
			}
			ms[i].ID = fmt.Sprintf("%s %d %s", m.Type, m.Version, text)
		}
		return effectsOf(ctx, tx, ms)
	})
	w.run(c)
	w.await(w.effects, `ReservaCancelada 1 {"tipo":"ReservaCancelada","version":1,"eventId":"e-1","reservaId":"a"}`)
}
