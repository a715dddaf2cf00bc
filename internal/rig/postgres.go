package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/postern/postern/internal/postgres"
)

// The oldest and the newest Postgres that Postern supports, for Conda, whose result is a PostgresConfig.Bin.
const (
	PostgresOldest = "postgresql=14.23"
	PostgresNewest = "postgresql=18.6"
)

// The ways to Stop a Postgres.
const (
	Fast      = postgres.Fast
	Immediate = postgres.Immediate
)

// PostgresConfig describes a private Postgres. The zero value is a quick one that trusts every connection.
type PostgresConfig struct {
	Bin      string   // the server's programs; by default the installed ones
	Settings []string // "name=value"; fsync is off unless they say otherwise
	Password string   // the superuser's; if set, every role needs one
}

// Postgres is a private cluster. Start, Stop, URL and Exec come from the Cluster.
type Postgres struct{ postgres.Cluster }

// StartPostgres makes and starts a cluster. Close removes it.
func StartPostgres(ctx context.Context, config PostgresConfig) (*Postgres, error) {
	config.Settings = append([]string{
		"fsync=off", "max_connections=500", "max_replication_slots=100", "max_wal_senders=100", "max_prepared_transactions=20",
	}, config.Settings...)
	return startPostgres(ctx, config, func(p *Postgres) error { return p.Init(ctx) })
}

func startPostgres(ctx context.Context, config PostgresConfig, create func(*Postgres) error) (_ *Postgres, err error) {
	p := &Postgres{postgres.Cluster{Bin: config.Bin, Settings: config.Settings, Password: config.Password}}
	if p.Bin == "" {
		if p.Bin, err = postgres.Find(); err != nil {
			return nil, err
		}
	}
	if p.Port, err = Port(); err != nil {
		return nil, err
	}
	if p.Dir, err = os.MkdirTemp("", "rig-postgres-"); err != nil {
		return nil, err
	}
	if err = create(p); err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// NewPostgres starts a cluster that lasts as long as the test.
func NewPostgres(t testing.TB, config PostgresConfig) *Postgres {
	t.Helper()
	p, err := StartPostgres(t.Context(), config)
	Check(t, err)
	p.closeAfter(t)
	return p
}

// StartStandby starts a streaming copy of p, with p's settings and then these. It streams from a physical
// slot named "standby", with feedback on, as failover slots require.
func (p *Postgres) StartStandby(ctx context.Context, settings ...string) (*Postgres, error) {
	config := PostgresConfig{Bin: p.Bin, Password: p.Password, Settings: slices.Concat(p.Settings, []string{"hot_standby_feedback=on"}, settings)}
	return startPostgres(ctx, config, func(standby *Postgres) error {
		return standby.Create(ctx, "pg_basebackup", "--dbname="+p.URL("postgres"), "--write-recovery-conf",
			"--create-slot", "--slot=standby", "--checkpoint=fast", "--no-sync")
	})
}

// Standby is StartStandby for a test.
func (p *Postgres) Standby(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	standby, err := p.StartStandby(t.Context(), settings...)
	Check(t, err)
	standby.closeAfter(t)
	return standby
}

// Promote makes a standby a primary, and waits until it is one.
func (p *Postgres) Promote(ctx context.Context) error {
	return p.Exec(ctx, `DO $$ BEGIN ASSERT pg_promote(true, 120), 'the promotion did not finish'; END $$`)
}

// Addr returns the server's host and port.
func (p *Postgres) Addr() string { return loopback(p.Port) }

// CreateDatabase makes an empty database and returns its URL.
func (p *Postgres) CreateDatabase(ctx context.Context) (string, error) {
	return createDatabase(ctx, p.URL("postgres"), unique("db"))
}

// Database is CreateDatabase for a test. The database goes with the cluster.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	url, err := p.CreateDatabase(t.Context())
	Check(t, err)
	return url
}

// Close stops the server and removes its files.
func (p *Postgres) Close() error {
	if err := errors.Join(p.Stop(Immediate), os.RemoveAll(p.Dir)); err != nil {
		return fmt.Errorf("close postgres: %w", err)
	}
	return nil
}

func (p *Postgres) closeAfter(t testing.TB) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of postgres on port %d:\n%s", p.Port, p.LogTail())
		}
		Check(t, p.Close())
	})
}
