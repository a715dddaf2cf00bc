// Package connect holds the flags with which commands reach Postgres, Kafka and a schema registry.
//
// A secret can come from a file, which is read again for each new connection, so that it can be rotated.
// No error repeats a secret, or a URL that may hold one.
package connect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/cli"
)

// Database is the flags that reach Postgres.
type Database struct {
	URL          string `name:"database" placeholder:"URL" help:"Postgres address, such as postgres://user@host:5432/name."`
	PasswordFile string `name:"database-password-file" placeholder:"FILE" help:"File that holds the Postgres password."`
}

// Config returns the settings of a pool. Its ConnConfig has the password that the file holds now.
func (d Database) Config() (*pgxpool.Config, error) {
	if d.URL == "" {
		return nil, cli.Usagef("--database is required, such as postgres://user@host:5432/name")
	}
	config, err := pgxpool.ParseConfig(d.URL)
	if missing, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, cli.Usagef("--database names a file that cannot be read: %w", missing)
	}
	// The parser's own message can quote a part of the password. An unescaped @ or / in one moves the
	// rest of it into the host's or the database's name, which every connection error prints.
	if err != nil || strings.LastIndex(config.ConnConfig.Host+config.ConnConfig.Database, "@") > 0 {
		return nil, cli.Usagef("--database is not a valid Postgres address: write " +
			"postgres://user:password@host:5432/name?sslmode=require, and percent-encode any of @ / : ? # %% in the password")
	}
	if d.PasswordFile == "" {
		return config, nil
	}
	config.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) (err error) {
		conn.Password, err = secret("--database-password", "", d.PasswordFile)
		return err
	}
	if config.ConnConfig.Password, err = secret("--database-password", "", d.PasswordFile); err != nil {
		return nil, err
	}
	return config, nil
}

// Pool returns a pool that has reached the database once.
func (d Database) Pool(ctx context.Context) (*pgxpool.Pool, error) {
	config, err := d.Config()
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("reach Postgres: %w", err)
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("reach Postgres (check --database): %w", err)
	}
	return pool, nil
}
