package consumer_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer"
	"github.com/postern/postern/schemas/campus"
)

func TestBacklogIsAppliedOnceAndInOrderAcrossTypesAndHandlerForms(t *testing.T) {
	w := newTopic(t, 3)
	events := bookings(0, 3000, 40)
	for i := 0; i < len(events); i += 7 {
		b := events[i].(campus.AulaReservada)
		events[i] = cancellation(b.EventID, b.ReservaID)
	}
	w.publish(events...)
	w.publish(append(events[2900:], campus.AvisoEntregado{EventID: "no-handler", ReservaID: "r-1"})...)

	c := w.recorder(consumer.Config{})
	consumer.Handle(c, effect[campus.ReservaCancelada])
	stop := w.run(c)
	w.settled()
	w.expectOnceInOrder(3000)
	if transactions := w.texts("SELECT DISTINCT xmin::text FROM effects"); len(transactions) > 1000 {
		t.Errorf("3000 events took %d transactions", len(transactions))
	}
	w.awaitStats(c, "the counts", func(s consumer.Stats) bool {
		return s.Applied == 3000 && s.Duplicates == 100 && s.Skipped == 1 && s.Lag == 0 && s.Partitions == 3 && s.Paused == ""
	})
	stop()
	if got := w.committedInKafka(); got != 3101 {
		t.Errorf("Kafka has offsets for %d records, want 3101", got)
	}
}

func TestMessageDescribesItsEventAndAHandlerCanPublish(t *testing.T) {
	w := newTopic(t, 1)
	sent := booking("e-1", "r-1")
	w.send(with(w.record(sent), "tenant", "north"))
	got := make(chan booked, 1)
	c := w.consumer(consumer.Config{})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		if tx.Commit(ctx) == nil || tx.Rollback(ctx) == nil {
			t.Error("the handler could end the transaction")
		}
		got <- m
		return producer.Publish(ctx, tx, cancellation("e-2", m.Key))
	})
	w.run(c)
	w.settled()
	m := <-got
	if m.Event != sent || time.Since(m.Time) > time.Hour {
		t.Errorf("got %+v at %v", m.Event, m.Time)
	}
	w.expect([]string{m.Producer, m.ID, m.Type, fmt.Sprint(m.Version), m.Key, m.Topic, m.Header("tenant")},
		source, "e-1", "AulaReservada", "1", "r-1", w.topic, "north")
	w.expect(w.texts("SELECT o.id FROM postern.outbox o JOIN postern.inbox i ON i.xmin = o.xmin"), "e-2")
}

// Copies lie in several partitions after the topic has gained some.
func TestConcurrentDuplicatesInSeveralPartitionsApplyOnce(t *testing.T) {
	w := newTopic(t, 5)
	copies := make([]*kgo.Record, 50)
	for i := range copies {
		copies[i] = w.record(booking("e-1", "a"))
		copies[i].Partition = int32(i) % w.partitions
	}
	w.send(copies...)
	release := make(chan struct{})
	c := w.consumerOn(rig.Pool(t, w.url), consumer.Config{})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		<-release
		return effect(ctx, tx, m)
	})
	w.run(c)
	w.awaitRival(release)
	w.awaitStats(c, "the counts", func(s consumer.Stats) bool { return s.Applied == 1 && s.Duplicates == 49 })
	w.publish(booking("e-2", "a"))
	w.await(w.effects, "e-1", "e-2")
}

func TestBatchSizeOneTakesATransactionPerEvent(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(bookings(0, 50, 5)...)
	w.run(w.recorder(consumer.Config{BatchSize: 1}))
	w.settled()
	w.expect(w.texts("SELECT count(DISTINCT xmin::text)::text FROM effects"), "50")
}

func TestNoOffsetPassesAnEventThatHasNotReachedTheDatabase(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(bookings(0, 20, 20)...)
	var failures atomic.Int32
	c := w.consumer(consumer.Config{})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		if m.Offset == 7 {
			failures.Add(1)
			return consumer.Transient(errors.New("the door controller is down"))
		}
		return effect(ctx, tx, m)
	})
	stop := w.run(c)
	w.awaitStats(c, "a pause that outlasts the attempts", func(s consumer.Stats) bool {
		return failures.Load() > 4 && strings.Contains(s.Paused, "door controller") && s.Lag == 13
	})
	stop()
	w.expect(w.texts("SELECT next_offset::text FROM postern.inbox_offset"), "7")
	w.expect(w.parked())
	if got := w.committedInKafka(); got != 7 {
		t.Fatalf("Kafka's offset is %d, want 7", got)
	}
	w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.expectOnceInOrder(20)
}

func TestMembersJoinAndLeaveWhileEventsFlow(t *testing.T) {
	w := newTopic(t, 6)
	w.run(w.recorder(consumer.Config{BatchSize: 10}))
	const rounds, each = 3, 1000
	for round := range rounds {
		w.publish(bookings(round*each, round*each+each/2, 60)...)
		guest := w.recorder(consumer.Config{BatchSize: 10})
		stop := w.run(guest)
		w.awaitStats(guest, "the new member has partitions", func(s consumer.Stats) bool { return s.Partitions > 0 })
		w.publish(bookings(round*each+each/2, (round+1)*each, 60)...)
		w.awaitStats(guest, "the new member works", func(s consumer.Stats) bool { return s.Applied > 0 })
		stop()
	}
	w.settled()
	w.expectOnceInOrder(rounds * each)
	rig.Eventually(t, "Kafka's offsets follow", func() bool { return w.committedInKafka() == rounds*each })
}

func TestAStalledPartitionStopsNeitherOthersNorARebalanceAndBuffersLittle(t *testing.T) {
	w := newTopic(t, 2)
	var fetched fetchCounter
	stalled := w.consumer(consumer.Config{})
	consumer.Handle(stalled, func(ctx context.Context, tx pgx.Tx, m booked) error {
		if m.Partition == 0 {
			return consumer.Transient(errors.New("stuck"))
		}
		return effect(ctx, tx, m)
	})
	to := func(partition int32, r *kgo.Record) *kgo.Record { r.Partition = partition; return r }
	const large = 60
	noise := make([]byte, 500_000)
	for i := range large {
		_, _ = rand.Read(noise)
		w.send(to(0, with(w.record(booking(fmt.Sprintf("a-%02d", i), "r-0")), "noise", string(noise))))
	}
	kafka := w.kafka()
	kafka.Options = append(kafka.Options, kgo.WithHooks(&fetched))
	w.background(func(ctx context.Context) error { return stalled.Run(ctx, kafka) })
	for i := range large { // each is a fetch in which the stalled partition could have grown
		w.send(to(1, w.record(booking(fmt.Sprintf("b-%02d", i), "r-1"))))
		w.awaitStats(stalled, "the other partition flows", func(s consumer.Stats) bool { return s.Applied > int64(i) })
	}
	if n := fetched.Load() - large; n > large/2 {
		t.Errorf("%d of the stalled partition's %d large records were taken into memory", n, large)
	}

	guest := w.consumer(consumer.Config{})
	consumer.Handle(guest, func(context.Context, pgx.Tx, booked) error { return consumer.Transient(errors.New("stuck")) })
	w.run(guest)
	w.awaitStats(guest, "the rebalance", func(s consumer.Stats) bool { return s.Partitions == 1 })
}

type fetchCounter struct{ atomic.Int64 }

func (c *fetchCounter) OnFetchRecordUnbuffered(_ *kgo.Record, polled bool) {
	if polled {
		c.Add(1)
	}
}

func TestAMemberWhosePositionMovedAppliesNothingFromIt(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("e-1", "r-1"))
	w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.exec("UPDATE postern.inbox_offset SET next_offset = 2") // as another member would
	w.publish(booking("e-2", "r-1"), booking("e-3", "r-1"))
	w.await(w.effects, "e-1", "e-3")
}

func TestARestoredDatabaseIsReadAgain(t *testing.T) {
	w := newTopic(t, 2)
	stop := w.run(w.recorder(consumer.Config{}))
	w.publish(bookings(0, 10, 4)...)
	w.settled()
	w.exec("CREATE TABLE offsets AS TABLE postern.inbox_offset")
	restore := func() {
		w.exec(`DELETE FROM effects WHERE id >= 'e-000010'; DELETE FROM postern.inbox WHERE id >= 'e-000010';
			DELETE FROM postern.inbox_offset; INSERT INTO postern.inbox_offset TABLE offsets`)
	}
	w.publish(bookings(10, 30, 4)...)
	w.settled()

	restore() // under a running, idle consumer
	w.settled()
	w.expectOnceInOrder(30)

	stop()
	restore()
	stop = w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.expectOnceInOrder(30)

	stop()
	w.exec("TRUNCATE effects, postern.inbox, postern.inbox_offset") // to before its first start
	w.run(w.recorder(consumer.Config{}))
	w.settled()
	w.expectOnceInOrder(30)
}

func (w *world) deleteBefore(offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(w.topic, 0, offset, -1)
	deleted, err := kadm.NewClient(w.client).DeleteRecords(w.Context(), offsets)
	rig.Check(w, errors.Join(err, deleted.Error()))
}

func (w *world) expectGap() {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), rig.Patience)
	defer cancel()
	err := w.recorder(consumer.Config{}).Run(ctx, w.kafka())
	if !errors.Is(err, consumer.ErrGap) || !strings.Contains(err.Error(), "postern consumer reset "+w.name) {
		w.Fatalf("Run returned %v, want a gap and its remedy", err)
	}
}

func TestAnOffsetOutOfRetentionStopsUntilAReset(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("e-0", "r-1"), booking("e-1", "r-1"))
	w.deleteBefore(1) // no gap for a new consumer
	stop := w.run(w.recorder(consumer.Config{}))
	w.settled()
	stop()
	w.publish(booking("e-2", "r-1"), booking("e-3", "r-1"))
	w.deleteBefore(3)
	w.expectGap()
	w.expect(w.effects(), "e-1")

	w.reset("--to", "earliest")
	w.run(w.recorder(consumer.Config{}))
	w.await(w.effects, "e-1", "e-3")
}

func TestARecreatedTopicIsAGap(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(booking("e-1", "r-1"))
	stop := w.run(w.recorder(consumer.Config{}))
	w.settled()
	stop()
	admin := kadm.NewClient(w.client)
	_, err := admin.DeleteTopic(t.Context(), w.topic)
	rig.Check(t, err)
	rig.Eventually(t, "the topic is made again", func() bool {
		_, err := admin.CreateTopic(t.Context(), 1, 1, nil, w.topic)
		return err == nil
	})
	w.expectGap()
}

func TestATopicThatDoesNotExistYetIsAwaited(t *testing.T) {
	w := newTopic(t, 1)
	w.topic = rig.Name(t)
	c := w.recorder(consumer.Config{})
	w.run(c)
	w.awaitStats(c, "it says why", func(s consumer.Stats) bool { return strings.Contains(s.Paused, "wait for topic "+w.topic) })
	_, err := kadm.NewClient(w.client).CreateTopic(t.Context(), 1, 1, nil, w.topic)
	rig.Check(t, err)
	w.publish(booking("e-1", "r-1"))
	w.await(w.effects, "e-1")
	w.awaitStats(c, "it resumes", func(s consumer.Stats) bool { return s.Paused == "" })
}

func TestAbortedRecordsAreNotRead(t *testing.T) {
	w := newTopic(t, 1)
	writer := rig.Client(t, w.brokers, kgo.TransactionalID(w.name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for _, id := range []string{"aborted-1", "committed", "aborted-2"} {
		rig.Check(t, writer.BeginTransaction())
		rig.Check(t, writer.ProduceSync(t.Context(), sign(w.key, w.record(booking(id, "r-1")))...).FirstErr())
		rig.Check(t, writer.EndTransaction(t.Context(), id == "committed"))
	}
	c := w.recorder(consumer.Config{})
	w.run(c)
	w.await(func() []string { return w.texts("SELECT next_offset::text FROM postern.inbox_offset") }, "6")
	w.expect(w.effects(), "committed")
	if s := c.Stats(); len(s.Refused) > 0 || s.Skipped > 0 {
		t.Errorf("markers were counted: %+v", s)
	}
}

func TestKafkasOffsetsCatchUpAfterACrashBeforeTheirCommit(t *testing.T) {
	w := newTopic(t, 1)
	w.publish(bookings(0, 5, 5)...)
	w.exec("INSERT INTO postern.inbox_offset (consumer, topic, partition, next_offset) VALUES ($1, $2, 0, 5)", w.name, w.topic)
	w.run(w.recorder(consumer.Config{}))
	rig.Eventually(t, "Kafka's offsets follow", func() bool { return w.committedInKafka() == 5 })
	w.expect(w.effects())
}

// It is not parallel, so that it can count goroutines.
func TestAKafkaOutageIsReportedAndDelaysNoShutdown(t *testing.T) {
	w := newWorld(t).withTopic(1)
	w.publish(booking("e-1", "a"))
	proxy := rig.NewProxy(t, w.brokers[0])
	kafka := w.kafka()
	kafka.Options = append(kafka.Options, kgo.RetryTimeout(100*time.Millisecond), kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, proxy.Addr())
	}))
	c := w.recorder(consumer.Config{})
	stop := w.background(func(ctx context.Context) error { return c.Run(ctx, kafka) })
	w.settled()
	proxy.Refuse()
	w.awaitStats(c, "the pause", func(s consumer.Stats) bool { return s.Paused != "" })
	w.publish(booking("e-2", "a"))
	proxy.Heal()
	w.await(w.effects, "e-1", "e-2")
	proxy.BlackHole()
	stop()
	rig.Eventually(t, "Run has left no goroutine", func() bool {
		var stacks strings.Builder
		rig.Check(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return !strings.Contains(stacks.String(), "postern/consumer.")
	})
}

func TestACutConnectionIsNotBlamedOnTLS(t *testing.T) {
	w := newTopic(t, 1)
	kafka := w.kafka()
	kafka.Options = append(kafka.Options, kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			_, _ = theirs.Read(make([]byte, 4096)) // the first request, which gets no answer
		}()
		return ours, nil
	}))
	c := w.recorder(consumer.Config{})
	w.background(func(ctx context.Context) error { return c.Run(ctx, kafka) })
	w.awaitStats(c, "a fair reason", func(s consumer.Stats) bool {
		return strings.Contains(s.Paused, "restarting or cut off") && !strings.Contains(s.Paused, "is TLS missing")
	})
}

func TestRunNamesWhatIsMissing(t *testing.T) {
	w := newTopic(t, 1)
	for want, change := range map[string]func(*consumer.KafkaConfig){
		"KafkaConfig.Brokers":  func(k *consumer.KafkaConfig) { k.Brokers, k.Options = nil, nil },
		"KafkaConfig.Registry": func(k *consumer.KafkaConfig) { k.Registry = "" },
	} {
		kafka := w.kafka()
		change(&kafka)
		if err := w.recorder(consumer.Config{}).Run(t.Context(), kafka); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s named", err, want)
		}
	}
	w.exec("DROP TABLE postern.inbox_offset")
	if err := w.recorder(consumer.Config{}).Run(t.Context(), w.kafka()); err == nil || !strings.Contains(err.Error(), "postern migrate --for consumer") {
		t.Errorf("got %v, want the command that makes the tables", err)
	}
}
