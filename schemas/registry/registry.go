// Package registry is a schema registry for Avro that speaks Confluent's REST API and keeps its data in Postgres.
//
// It holds no state of its own, so any number of instances can serve one database.
package registry

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/migrate"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	// takeTurn makes writers wait for each other across instances. The timeout frees the turn of one that froze.
	takeTurn = `set_config('idle_in_transaction_session_timeout', '15s', true),
		pg_advisory_xact_lock(hashtextextended('postern.registry', 0))`
	// createSchema asks for no privilege where the schema exists.
	createSchema = `DO $$ BEGIN
		IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'postern_registry') THEN CREATE SCHEMA postern_registry; END IF;
	END $$`
)

// New creates or updates the registry's tables, in the Postgres schema postern_registry, and returns its API.
// The handler admits every caller, so put authentication before it on any address but loopback.
func New(ctx context.Context, pool *pgxpool.Pool, log *slog.Logger) (http.Handler, error) {
	s := &server{pool: pool, log: log, writing: make(chan struct{}, 1)}
	if err := s.migrate(ctx); err != nil {
		return nil, fmt.Errorf("create the registry's tables: %w", err)
	}
	return s.routes(), nil
}

type server struct {
	pool *pgxpool.Pool
	log  *slog.Logger
	// writing keeps waiting writers from taking every connection from the readers.
	writing chan struct{}
}

func (s *server) migrate(ctx context.Context) error {
	err := s.inTurn(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, createSchema)
		return err
	})
	if err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	return migrate.Up(ctx, s.pool.Config().ConnConfig, files, "postern_registry.migrations")
}

// inTurn runs a write alone. At read committed it sees every earlier write, so two changes that
// conflict are never both admitted.
func (s *server) inTurn(ctx context.Context, write func(pgx.Tx) error) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT "+takeTurn); err != nil {
			return err
		}
		return write(tx)
	})
}
