package access

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/schemas/campus"
)

// Subscribe registers the service's handlers.
func Subscribe(c *consumer.Consumer) {
	consumer.HandleBatch(c, grant)
	consumer.Handle(c, cancel)
}

// grant is an upsert on eventId, so even a deliberate replay past the inbox doubles nothing.
func grant(ctx context.Context, tx pgx.Tx, messages []consumer.Message[campus.AulaReservada]) error {
	var events, reservations, rooms []string
	var starts, ends []time.Time
	for _, m := range messages {
		e := m.Event
		if !e.Fin.After(e.Inicio) {
			return consumer.Permanent(fmt.Errorf("fin (%s) does not come after inicio (%s)", e.Fin.Format(time.RFC3339), e.Inicio.Format(time.RFC3339)))
		}
		events, reservations, rooms = append(events, e.EventID), append(reservations, e.ReservaID), append(rooms, e.AulaID)
		starts, ends = append(starts, e.Inicio), append(ends, e.Fin)
	}
	_, err := tx.Exec(ctx, `
		INSERT INTO grants (event_id, reservation_id, room_id, starts_at, ends_at)
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::timestamptz[], $5::timestamptz[])
		ON CONFLICT (event_id) DO UPDATE SET reservation_id = excluded.reservation_id, room_id = excluded.room_id,
		    starts_at = excluded.starts_at, ends_at = excluded.ends_at`, events, reservations, rooms, starts, ends)
	return err
}

func cancel(ctx context.Context, tx pgx.Tx, m consumer.Message[campus.ReservaCancelada]) error {
	_, err := tx.Exec(ctx, `INSERT INTO cancellations (reservation_id) VALUES ($1) ON CONFLICT DO NOTHING`, m.Event.ReservaID)
	return err
}
