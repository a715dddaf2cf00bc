package relay

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/preflight"
)

// drainTimeout bounds a graceful stop. What is not acknowledged by then is sent again at the next start.
const drainTimeout = 5 * time.Second

// session is one term as leader.
type session struct {
	*Relay
	stopping context.Context // ends when the relay is asked to stop
	lease    *lease
	pool     *pgxpool.Pool
	owner    parked.Owner

	// Set by begin.
	version int // the server's, as 150018
	tables  []preflight.Table
	row     ledger.Relay
	term    ledger.Term

	queue      *queue
	queued     map[int64]bool // backfills
	recording  sync.Mutex
	recorded   atomic.Uint64 // the position in the ledger, which alone may be confirmed
	unrecorded atomic.Int64  // records sent since
	confirm    chan struct{} // recorded has moved
	due        chan struct{} // an operator has marked parked rows, or the contracts have changed
	asked      chan struct{} // a backfill is ready to run
}

// lead runs one session, and returns why it ended.
func (r *Relay) lead(stopping context.Context) error {
	lease, err := r.acquire(stopping)
	if err != nil {
		return err
	}
	defer lease.release()
	r.role.Store(roleStarting)

	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	defer context.AfterFunc(stopping, func() { time.AfterFunc(drainTimeout, cancel) })()
	pool, err := pgxpool.NewWithConfig(ctx, r.poolConfig(ledger.Worker))
	if err != nil {
		return err
	}
	// Closing waits for each connection to end, which a dead network can put off for a long time.
	defer func() { go pool.Close() }()

	s := &session{
		Relay: r, stopping: stopping, lease: lease, pool: pool, owner: parked.Relay(r.config.Slot),
		queued: map[int64]bool{}, confirm: make(chan struct{}, 1), due: make(chan struct{}, 1), asked: make(chan struct{}, 1),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return lease.keep(ctx) })
	group.Go(func() error { return s.run(ctx, group) })
	err = group.Wait()
	for _, on := range []string{onKafka, onTopics, onRegistry, onStandby, onOperator} {
		r.waits.forget(on)
	}
	if unreadable, ok := errors.AsType[unreadableError](err); ok {
		r.unreadable = unreadable
		return errRestart
	}
	return err
}

func (s *session) run(ctx context.Context, group *errgroup.Group) error {
	setup, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	if err := s.begin(setup); err != nil {
		return err
	}
	s.recorded.Store(uint64(s.row.Progress))
	s.queue = newQueue(s.row.Progress)
	context.AfterFunc(ctx, s.queue.close)

	topics, err := newTopics(s)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, topics.close)
	batches := make(chan *batch, batchesInUse)
	sender := newSender(s, topics)
	group.Go(func() error { return newEncoder(s, topics).run(ctx, batches, sender.spare) })
	group.Go(func() error { return sender.run(ctx, batches) })
	group.Go(func() error { return topics.watch(ctx) })
	group.Go(func() error { return s.keepRecord(ctx) })
	group.Go(func() error { return s.watch(ctx) })
	group.Go(func() error { return s.prune(ctx) })

	s.established = true
	if err := s.sendOwed(ctx, true); err != nil && !errors.Is(err, errStopping) {
		return err
	}
	group.Go(func() error { return s.serveBackfills(ctx) })
	if err := s.read(ctx); !errors.Is(err, errStopping) {
		return err
	}
	return s.finish(ctx)
}

// errStopping ends reading, and then the session, when the relay is asked to stop.
var errStopping = errors.New("stopping")

// finish delivers what was read and confirms it, so that a restart repeats nothing.
func (s *session) finish(ctx context.Context) error {
	if err := s.queue.drain(); err != nil {
		return err
	}
	if err := s.record(ctx); err != nil {
		return err
	}
	if err := s.advanceSlot(ctx); err != nil {
		return err
	}
	s.log.Info("stopped", "position", s.position())
	return errStopping
}

// own returns the table if it is Postern's own, which can be pruned and sent again, or else "".
func (s *session) own() string {
	if len(s.tables) == 1 && s.tables[0].Own {
		return s.tables[0].Name
	}
	return ""
}

// bounded runs a step of short queries, which must not hang on a dead connection.
func bounded(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return step(ctx)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
