package relay

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/wait"
)

const (
	heartbeat = 250 * time.Millisecond
	// leaseTime is how long a leader may be silent before a standby ends its connection. With no
	// standby, only Postgres does so, after leaseTimeout, and a short stall costs nothing.
	leaseTime    = 1250 * time.Millisecond
	leaseTimeout = 10 * time.Second
	standbyPoll  = 100 * time.Millisecond
)

// lease is leadership of the slot: an advisory lock, on a connection that does nothing else and so
// ends the moment that this process does. The slot itself cannot serve, as nothing holds it while reading ahead.
type lease struct {
	conn    *pgx.Conn
	renewed atomic.Pointer[time.Time]
}

// acquire waits, as a standby, until this process leads.
func (r *Relay) acquire(ctx context.Context) (*lease, error) {
	config, err := r.connConfig(ctx, ledger.Standby)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["idle_session_timeout"] = fmt.Sprint(leaseTimeout.Milliseconds())
	conn, err := pgx.ConnectConfig(ctx, config)
	if hasCode(err, codeProtocolViolation) { // how PgBouncer refuses the pinned settings
		err = fmt.Errorf("%w; the relay needs a direct connection, not a pooler's", err)
	}
	if err != nil {
		return nil, err
	}
	l := &lease{conn: conn}
	for {
		held, err := r.contend(ctx, l)
		if held {
			return l, nil
		}
		if err == nil {
			r.waits.clear(onPostgres)
			if r.role.Swap(roleStandby) != roleStandby {
				r.log.Info("standing by: another relay leads this slot")
			}
			err = wait.For(ctx, standbyPoll)
		}
		if err != nil {
			l.release()
			return nil, err
		}
	}
}

func (r *Relay) contend(ctx context.Context, l *lease) (held bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	const terminate = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND application_name = $1`
	now := time.Now()
	err = l.conn.QueryRow(ctx, "SELECT pg_try_advisory_lock(hashtextextended('postern.leader.' || $1, 0))", r.config.Slot).Scan(&held)
	if err != nil {
		return false, err
	}
	if !held {
		_, err = l.conn.Exec(ctx, terminate+" AND state_change < clock_timestamp() - $2::interval", ledger.Leader.ApplicationName(r.config.Slot), leaseTime)
		return false, err
	}
	l.renewed.Store(&now)
	if _, err = l.conn.Exec(ctx, "SELECT set_config('application_name', $1, false)", ledger.Leader.ApplicationName(r.config.Slot)); err != nil {
		return false, err
	}
	// The last leader's backends may still hold the slot, a copy of it that pins WAL, or parked rows.
	_, err = l.conn.Exec(ctx, terminate, ledger.Worker.ApplicationName(r.config.Slot))
	return err == nil, err
}

// keep renews the lease, and returns when it is lost. That includes a shutdown of Postgres, which
// the session's end then lets finish: a WAL sender waits for as long as its reader stays.
func (l *lease) keep(ctx context.Context) error {
	return wait.Every(ctx, heartbeat, func() error {
		ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
		defer cancel()
		now := time.Now()
		if err := l.conn.Ping(ctx); err != nil {
			return fmt.Errorf("lost the leader's connection: %w", err)
		}
		l.renewed.Store(&now)
		return nil
	})
}

// hold returns once no standby can have taken over, so that a relay that wakes from a freeze sends nothing new.
func (l *lease) hold(ctx context.Context) error {
	for time.Since(*l.renewed.Load()) > leaseTime {
		if err := wait.For(ctx, heartbeat/10); err != nil {
			return err
		}
	}
	return nil
}

func (l *lease) release() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.conn.Close(ctx)
}
