// Package notices is the campus service that puts each booking on a board. It shows a consumer that is a
// producer too: the claim in the inbox, the notice and the new event share one transaction.
package notices

import (
	"context"
	"embed"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/producer"
	"github.com/postern/postern/schemas/campus"
)

// Migrations holds the service's tables, in the folder migrations.
//
//go:embed migrations
var Migrations embed.FS

// Subscribe registers the service's handlers.
func Subscribe(c *consumer.Consumer) {
	consumer.Handle(c, post)
	consumer.Handle(c, withdraw)
}

func post(ctx context.Context, tx pgx.Tx, m consumer.Message[campus.AulaReservada]) error {
	e := m.Event
	if !e.Fin.After(e.Inicio) {
		return consumer.Permanent(errors.New("fin does not come after inicio"))
	}
	now := time.Now().UTC().Truncate(time.Microsecond) // the contract's precision: Publish does not round
	posted, err := tx.Exec(ctx, `
		INSERT INTO notices (reservation_id, room_id, starts_at, ends_at, posted_at)
		SELECT $1, $2, $3, $4, $5 WHERE NOT EXISTS (SELECT FROM cancellations WHERE reservation_id = $1)
		ON CONFLICT (reservation_id) DO NOTHING`, e.ReservaID, e.AulaID, e.Inicio, e.Fin, now)
	if err != nil || posted.RowsAffected() == 0 {
		return err
	}
	return producer.Publish(ctx, tx, campus.AvisoEntregado{
		EventID:     "E-" + uuid.Must(uuid.NewV7()).String(),
		ReservaID:   e.ReservaID,
		EntregadoEn: now,
	})
}

// withdraw leaves the notice up, where the board marks it: people who saw it need to learn of the change.
func withdraw(ctx context.Context, tx pgx.Tx, m consumer.Message[campus.ReservaCancelada]) error {
	_, err := tx.Exec(ctx, `INSERT INTO cancellations VALUES ($1) ON CONFLICT DO NOTHING`, m.Event.ReservaID)
	return err
}
