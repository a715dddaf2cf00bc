package reservations

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Entry is a confirmed reservation in a room's calendar.
type Entry struct {
	ReservationID string    `json:"reservationId"`
	UserID        string    `json:"userId"`
	Start         time.Time `json:"start"`
	End           time.Time `json:"end"`
	InternalState string    `json:"internalState"`
}

// Calendar returns a room's first entries that end after a time, in order.
func (s *Service) Calendar(ctx context.Context, roomID string, after time.Time, limit int) ([]Entry, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT reservation_id, user_id, starts_at, ends_at, internal_state FROM calendar
		WHERE room_id = $1 AND ends_at > $2 ORDER BY ends_at LIMIT $3`, roomID, after, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Entry])
}

func enterInCalendar(ctx context.Context, tx pgx.Tx, e ReservaConfirmada) error {
	_, err := tx.Exec(ctx, `
		INSERT INTO calendar (reservation_id, room_id, user_id, starts_at, ends_at, internal_state)
		VALUES ($1, $2, $3, $4, $5, $6)`, e.ReservaID, e.AulaID, e.UsuarioID, e.Inicio, e.Fin, e.EstadoInterno)
	return err
}

func removeFromCalendar(ctx context.Context, tx pgx.Tx, id string) error {
	_, err := tx.Exec(ctx, `DELETE FROM calendar WHERE reservation_id = $1`, id)
	return err
}
