// Package deliveries records that a booking's notice was delivered. Reservations and access both hear of
// that by HTTP callback, and may do nothing more about it.
package deliveries

import (
	"context"
	"embed"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/schemas/campus"
)

// Migrations holds the table, in the folder migrations.
//
//go:embed migrations
var Migrations embed.FS

// Subscribe registers the handler. Give the consumer a role that passes CheckRole.
func Subscribe(c *consumer.Consumer) { consumer.Handle(c, record) }

func record(ctx context.Context, tx pgx.Tx, m consumer.Message[campus.AvisoEntregado]) error {
	_, err := tx.Exec(ctx, `
		INSERT INTO notice_deliveries (event_id, reservation_id, delivered_at) VALUES ($1, $2, $3)
		ON CONFLICT DO NOTHING`, m.Event.EventID, m.Event.ReservaID, m.Event.EntregadoEn)
	return err
}

// CheckRole refuses a pool whose role could approve a reservation, create a grant or publish an event.
func CheckRole(ctx context.Context, pool *pgxpool.Pool) error {
	rows, _ := pool.Query(ctx, `
		SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind = 'r' AND (n.nspname = 'public' AND c.relname <> 'notice_deliveries' OR c.relname = 'outbox')
		  AND has_table_privilege(c.oid, 'INSERT, UPDATE, DELETE, TRUNCATE') ORDER BY 1`)
	writable, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err == nil && len(writable) > 0 {
		err = fmt.Errorf("the role can write %s; callbacks need the narrow one that `campus setup` makes", strings.Join(writable, ", "))
	}
	return err
}
