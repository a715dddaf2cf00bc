package versions

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer"
)

// Subscribe takes the place of access.Subscribe. The consumer keeps its name, and so its inbox.
func Subscribe(c *consumer.Consumer) {
	consumer.Handle(c, grant)
	consumer.Handle(c, cancel)
}

// grant opens the door when the booking starts, which is no longer what inicio says.
func grant(ctx context.Context, tx pgx.Tx, m consumer.Message[AulaReservadaV2]) error {
	e := m.Event
	start := e.Inicio.Add(time.Duration(e.MontajeMinutos) * time.Minute)
	_, err := tx.Exec(ctx, `
		INSERT INTO grants (event_id, reservation_id, room_id, starts_at, ends_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (event_id) DO UPDATE SET reservation_id = $2, room_id = $3, starts_at = $4, ends_at = $5`,
		e.EventID, e.ReservaID, e.AulaID, start, e.Fin)
	return err
}

func cancel(ctx context.Context, tx pgx.Tx, m consumer.Message[ReservaCanceladaV2]) error {
	_, err := tx.Exec(ctx, `INSERT INTO cancellations (reservation_id) VALUES ($1) ON CONFLICT DO NOTHING`, m.Event.ReservaID)
	return err
}
