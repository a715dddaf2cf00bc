// Package producer publishes events in the transaction that causes them.
//
// Publish checks each event against its contract and inserts it into postern.outbox, from which
// the relay sends it to Kafka if and only if the transaction commits (Atomic). The package talks
// to nothing but that transaction.
package producer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/schemas"
)

// Publish adds events to the outbox, in order and in one round trip. An event that breaks its
// contract gives an error that wraps a *schemas.FieldError.
//
// Like any failed statement, a failed Publish aborts the transaction, so that a change cannot be
// committed without its event. Publish inside a savepoint (tx.Begin) to recover from one.
//
// Events with one key reach Kafka in commit order. Lock the aggregate's row before publishing, so
// that this is also the order of the changes.
func Publish(ctx context.Context, tx pgx.Tx, events ...schemas.Event) error {
	return publish(ctx, pgxTx{tx}, events)
}

// PublishSQL is Publish for database/sql, with any Postgres driver.
func PublishSQL(ctx context.Context, tx *sql.Tx, events ...schemas.Event) error {
	return publish(ctx, sqlTx{tx}, events)
}

type transaction interface {
	exec(ctx context.Context, statement string, args ...any) error
	rollback(ctx context.Context)
}

type pgxTx struct{ tx pgx.Tx }

func (t pgxTx) exec(ctx context.Context, statement string, args ...any) error {
	_, err := t.tx.Exec(ctx, statement, args...)
	return err
}

func (t pgxTx) rollback(ctx context.Context) { _ = t.tx.Rollback(ctx) }

type sqlTx struct{ tx *sql.Tx }

func (t sqlTx) exec(ctx context.Context, statement string, args ...any) error {
	_, err := t.tx.ExecContext(ctx, statement, args...)
	return err
}

func (t sqlTx) rollback(context.Context) { _ = t.tx.Rollback() }

func publish(ctx context.Context, tx transaction, events []schemas.Event) error {
	if len(events) == 0 {
		return nil
	}
	statement, args, err := insertion(ctx, events)
	if err == nil {
		if err = tx.exec(ctx, statement, args...); err == nil {
			return nil
		}
	}
	switch sqlState(err) {
	case "":
		abort(ctx, tx)
	case "42P01", "3F000":
		err = fmt.Errorf("%w: run postern migrate on this database", err)
	case "23505":
		err = fmt.Errorf("an event with this id and version is already in the outbox: %w", err)
	}
	return fmt.Errorf("publish: %w", err)
}

// abort fails a transaction whose error Postgres has not seen, even if ctx has ended (Atomic).
func abort(ctx context.Context, tx transaction) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	const raise = `DO $$BEGIN RAISE 'postern: an event could not be published, so this transaction must not commit'; END$$`
	if sqlState(tx.exec(ctx, raise)) == "" {
		tx.rollback(ctx)
	}
}

// sqlState returns the code of an error that came from Postgres, or "".
func sqlState(err error) string {
	var server interface{ SQLState() string }
	if errors.As(err, &server) {
		return server.SQLState()
	}
	return ""
}
