// Package migrate applies embedded SQL migrations.
package migrate

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/postern/postern/internal/ddl"
)

// schemaLock keeps two first runs from both creating the schema or the publication.
const schemaLock = "SELECT pg_advisory_xact_lock(hashtextextended('postern.schema', 0));"

// Apply creates or updates Postern's own tables.
func Apply(ctx context.Context, config *pgx.ConnConfig, parts ...ddl.Part) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// CREATE SCHEMA needs a privilege even where the schema exists.
	var exists bool
	if err := conn.QueryRow(ctx, "SELECT to_regnamespace('postern') IS NOT NULL").Scan(&exists); err != nil {
		return err
	}
	if !exists {
		if _, err := conn.Exec(ctx, schemaLock+ddl.CreateSchema); err != nil {
			return fmt.Errorf("create schema postern: %w", err)
		}
	}
	for _, part := range parts {
		if err := Up(ctx, config, part.FS(), "postern.migrations_"+string(part)); err != nil {
			return fmt.Errorf("migrate the %s tables: %w", part, err)
		}
	}
	if slices.Contains(parts, ddl.Outbox) {
		if _, err := conn.Exec(ctx, schemaLock+ddl.Publish); err != nil {
			return fmt.Errorf("publish the outbox: %w", err)
		}
	}
	return nil
}

// Up applies the goose migrations at the root of files that versionTable does not yet list.
// Concurrent runs take turns.
func Up(ctx context.Context, config *pgx.ConnConfig, files fs.FS, versionTable string) error {
	db := stdlib.OpenDB(*config)
	defer db.Close()
	const everySecond, forTenMinutes = 1, 600
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(everySecond, forTenMinutes))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName(versionTable), goose.WithSessionLocker(locker), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
