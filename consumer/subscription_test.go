package consumer_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/rig"
)

func TestATopicThatPythonWroteWithNoPosternHeaders(t *testing.T) {
	w := newTopic(t, 1)
	rig.Output(t, rig.Command{Path: rig.Python(t), Args: []string{"testdata/write_topic.py", strings.Join(w.brokers, ","), w.registry, w.topic}})
	c := w.consumer(consumer.Config{Trust: consumer.TrustUnsigned("legacy")})
	c.Subscribe(consumer.Subscription{Topic: w.topic, Producer: "legacy", ID: consumer.IDFromField("eventId")})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m cancelled) error {
		m.ID = strings.Join([]string{m.Producer, m.ID, m.Type, m.Event.Tipo, m.Event.ReservaID}, " ")
		return effect(ctx, tx, m)
	})
	consumer.HandleTombstone(c, effect[consumer.Tombstone])
	w.run(c)
	w.settled()
	w.expect(w.effects(), "legacy py-1 ReservaCancelada ReservaCancelada r-ñ", "legacy py-2 ReservaCancelada ReservaCancelada r-2", w.topic+"/0/4")
	w.expect(w.parked(), " failed malformed")
}

func TestRawRecordsOfAnotherFormatTakeTheirIDFromAnywhere(t *testing.T) {
	w := newTopic(t, 1)
	record := func(key, value string, headers ...string) *kgo.Record {
		return with(&kgo.Record{Topic: w.topic, Key: []byte(key), Value: []byte(value)}, headers...)
	}
	first := func() *kgo.Record { return record("k-1", `{"n": 9007199254740993}`, "id", "i-1", "msg", "h-1") }
	w.produce(first(), first(), record("", "not JSON"))
	for want, id := range map[string]func(context.Context, consumer.Raw) (string, error){
		"i-1":              nil,
		"h-1":              consumer.IDFromHeader("msg"),
		"9007199254740993": consumer.IDFromField("n"),
		"1":                func(_ context.Context, r consumer.Raw) (string, error) { return string(r.Key[2]), nil }, // panics on the last
	} {
		w.name = rig.Name(t)
		w.exec("TRUNCATE effects, postern.parked")
		c := w.consumer(consumer.Config{Trust: consumer.TrustUnsigned("legacy")})
		c.Subscribe(consumer.Subscription{Topic: w.topic, Producer: "legacy", ID: id})
		consumer.HandleRaw(c, w.topic, effect[consumer.Raw])
		stop := w.background(func(ctx context.Context) error { return c.Run(ctx, consumer.KafkaConfig{Brokers: w.brokers}) })
		w.settled()
		stop()
		w.expect(w.effects(), want)
		w.expect(w.parked(), " failed malformed")
	}
}
