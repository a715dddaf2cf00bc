package consumer_test

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas/campus"
)

func (w *world) proxied() (*rig.Proxy, *pgxpool.Pool) {
	address, err := url.Parse(w.url)
	rig.Check(w, err)
	proxy := rig.NewProxy(w, address.Host)
	return proxy, rig.Pool(w, rig.Via(w.url, proxy.Addr()))
}

func TestADatabaseOutageIsWaitedOutWhateverTheHandlerCallsIt(t *testing.T) {
	w := newTopic(t, 2)
	w.publish(bookings(0, 200, 10)...)
	proxy, pool := w.proxied()
	var runs atomic.Int32
	c := w.consumerOn(pool, consumer.Config{Attempts: 1, BatchSize: 1})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		switch runs.Add(1) {
		case 50:
			proxy.Refuse()
		case 150:
			_, err := tx.Exec(ctx, "SELECT pg_terminate_backend(pg_backend_pid())")
			return consumer.Permanent(err)
		}
		return consumer.Permanent(effect(ctx, tx, m))
	})
	w.run(c)
	w.awaitStats(c, "the pause", func(s consumer.Stats) bool { return s.Paused != "" })
	proxy.Heal()
	w.settled()
	w.expectOnceInOrder(200)
}

func TestACommitWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	w := newTopic(t, 1)
	// The trigger holds each COMMIT until the test lets go of the lock.
	w.exec(`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()`)
	lock, err := w.pool.Begin(t.Context())
	rig.Check(t, err)
	defer lock.Rollback(t.Context())
	_, err = lock.Exec(t.Context(), "SELECT pg_advisory_xact_lock(7)")
	rig.Check(t, err)

	w.publish(booking("e-1", "a"))
	proxy, pool := w.proxied()
	c := w.consumerOn(pool, consumer.Config{})
	consumer.Handle(c, effect[campus.AulaReservada])
	w.run(c)
	w.await(func() []string {
		return w.texts("SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'")
	}, "commit")
	proxy.Refuse() // which also keeps the client's cancel request from the server
	rig.Check(t, lock.Rollback(t.Context()))
	w.await(w.effects, "e-1")
	proxy.Heal()
	w.publish(booking("e-2", "a"))
	w.await(w.effects, "e-1", "e-2")
}

func TestTransactionsAreDurableAndReadCommittedWhateverTheDefaults(t *testing.T) {
	w := newTopic(t, 1)
	config := w.pool.Config()
	config.ConnConfig.RuntimeParams["synchronous_commit"] = "off"
	config.ConnConfig.RuntimeParams["default_transaction_isolation"] = "repeatable read"
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	rig.Check(t, err)
	t.Cleanup(pool.Close)
	c := w.consumerOn(pool, consumer.Config{})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, _ booked) error {
		_, err := tx.Exec(ctx, `INSERT INTO effects (id) SELECT current_setting(name)
			FROM unnest('{synchronous_commit, transaction_isolation, idle_in_transaction_session_timeout}'::text[]) name`)
		return err
	})
	w.publish(booking("e-1", "a"))
	w.run(c)
	w.await(w.effects, "on", "read committed", "30s")
}

func TestADeadlockBetweenHandlersCountsAgainstNoEvent(t *testing.T) {
	w := newTopic(t, 2)
	var both sync.WaitGroup
	both.Add(2)
	var runs atomic.Int32
	c := w.consumer(consumer.Config{Attempts: 1})
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
		if runs.Add(1) <= 2 {
			_, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1), set_config('deadlock_timeout', '10ms', true)", m.Partition)
			both.Done()
			both.Wait()
			if err == nil {
				_, err = tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", 1-m.Partition)
			}
			if err != nil {
				return err
			}
		}
		return effect(ctx, tx, m)
	})
	a, b := w.record(booking("e-1", "a")), w.record(booking("e-2", "b"))
	a.Partition, b.Partition = 0, 1
	w.send(a, b)
	w.run(c)
	w.settled()
	w.expectOnceInOrder(2)
	if runs.Load() != 3 {
		t.Errorf("the handler ran %d times, want 3: one of two is the deadlock's victim", runs.Load())
	}
}

func TestThroughPgBouncerInTransactionMode(t *testing.T) {
	w := newTopic(t, 3)
	bouncer := rig.PgBouncer(t, w.url)
	for i, mode := range []pgx.QueryExecMode{pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol, pgx.QueryExecModeCacheDescribe} {
		config, err := pgxpool.ParseConfig(bouncer)
		rig.Check(t, err)
		config.ConnConfig.DefaultQueryExecMode = mode
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		rig.Check(t, err)
		t.Cleanup(pool.Close)

		isBroken := broken()
		c := w.consumerOn(pool, consumer.Config{})
		events := bookings(i*300, (i+1)*300, 10)
		poison := events[5].(campus.AulaReservada).EventID
		consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m booked) error {
			if m.Reply(200, []byte("ok")); m.ID == poison && isBroken.Load() {
				return consumer.Permanent(context.Canceled)
			}
			return effect(ctx, tx, m)
		})
		w.publish(events...)
		w.publish(events[:50]...)
		w.produce(w.record(booking("unsigned", "a")))
		stop := w.run(c)
		w.settled()
		isBroken.Store(false)
		w.mark(parked.MarkRetry, poison)
		w.mark(parked.MarkDiscard, "unsigned")
		w.await(w.parked)
		stop()
		w.expectOnceInOrder((i + 1) * 300)
	}
}
