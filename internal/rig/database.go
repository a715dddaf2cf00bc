package rig

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/postgres"
)

// Database returns the superuser's URL of a new, empty database on the shared cluster. The end of the
// test drops it, with its replication slots.
func Database(t testing.TB) string {
	t.Helper()
	admin, err := sharedPostgres()
	Check(t, err)
	name := Name(t)
	address, err := createDatabase(t.Context(), admin, name)
	Check(t, err)
	t.Cleanup(func() { Check(t, dropDatabase(admin, name)) })
	return address
}

// Pool returns a pool that the end of the test closes.
func Pool(t testing.TB, address string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), address)
	Check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// Psql returns the path of the installed psql.
func Psql(t testing.TB) string {
	t.Helper()
	bin, err := postgres.Find()
	Check(t, err)
	return filepath.Join(bin, "psql")
}

// Via returns a URL with its host and port replaced, to reach the same thing through a Proxy or PgBouncer.
func Via(address, hostPort string) string {
	return edited(address, func(u *url.URL) { u.Host = hostPort })
}

// As returns a database's URL for another role.
func As(address, role string) string {
	return edited(address, func(u *url.URL) { u.User = url.User(role) })
}

func edited(address string, edit func(*url.URL)) string {
	u, err := url.Parse(address)
	if err != nil {
		panic(err) // rig made the URL
	}
	edit(u)
	return u.String()
}

func createDatabase(ctx context.Context, admin, name string) (string, error) {
	conn, err := pgx.Connect(ctx, admin)
	if err != nil {
		return "", err
	}
	_, err = conn.Exec(ctx, "CREATE DATABASE "+pgx.Identifier{name}.Sanitize())
	return edited(admin, func(u *url.URL) { u.Path = "/" + name }), errors.Join(err, conn.Close(ctx))
}

func dropDatabase(admin, name string) error {
	ctx, cancel := patient()
	defer cancel()
	conn, err := pgx.Connect(ctx, admin)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// The drop takes idle slots with it, but refuses while one is in use.
	const release = `SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1 AND active`
	timeout := Poll(ctx, "database "+name+" is dropped", func() bool {
		if _, err = conn.Exec(ctx, release, name); err == nil {
			_, err = conn.Exec(ctx, "DROP DATABASE IF EXISTS "+pgx.Identifier{name}.Sanitize()+" WITH (FORCE)")
		}
		return err == nil || conn.IsClosed()
	})
	return errors.Join(timeout, err)
}
