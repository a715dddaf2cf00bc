// Package access is the campus service that decides whether a door may open. It shows the consumer's
// side: it keeps its own copy of what it needs, and never asks the reservations service.
package access

import (
	"context"
	"embed"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Migrations holds the service's tables, in the folder migrations.
//
//go:embed migrations
var Migrations embed.FS

// Service answers from the grants that the handlers have stored.
type Service struct{ pool *pgxpool.Pool }

// New returns the service of a database.
func New(pool *pgxpool.Pool) *Service { return &Service{pool} }

// Decision says whether a room's door may open at a time, and for which reservation.
type Decision struct {
	RoomID        string    `json:"roomId"`
	At            time.Time `json:"at"`
	Open          bool      `json:"open"`
	ReservationID *string   `json:"reservationId"`
}

// With a LIMIT the planner may bet on meeting a match early in a table scan, and lose on every closed door.
const doorQuery = `
	SELECT min(reservation_id) FROM grants g
	WHERE room_id = $1 AND tstzrange(starts_at, ends_at) @> $2::timestamptz
	  AND NOT EXISTS (SELECT FROM cancellations c WHERE c.reservation_id = g.reservation_id)`

// Door decides. A grant runs from its start up to, but not including, its end.
func (s *Service) Door(ctx context.Context, roomID string, at time.Time) (Decision, error) {
	d := Decision{RoomID: roomID, At: at}
	err := s.pool.QueryRow(ctx, doorQuery, roomID, at).Scan(&d.ReservationID)
	d.Open = d.ReservationID != nil
	return d, err
}

// Grant is a reservation's right to open a door.
type Grant struct {
	EventID           string     `json:"eventId"`
	ReservationID     string     `json:"reservationId"`
	RoomID            string     `json:"roomId"`
	Start             time.Time  `json:"start"`
	End               time.Time  `json:"end"`
	Cancelled         bool       `json:"cancelled"`
	NoticeDeliveredAt *time.Time `json:"noticeDeliveredAt"`
}

// ErrNoGrant says that no booking has arrived for a reservation.
var ErrNoGrant = errors.New("that reservation has no grant; a confirmation takes a moment to arrive")

// Grant returns a reservation's grant.
func (s *Service) Grant(ctx context.Context, reservationID string) (Grant, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT event_id, reservation_id, room_id, starts_at, ends_at,
		       EXISTS (SELECT FROM cancellations WHERE reservation_id = $1),
		       (SELECT min(delivered_at) FROM notice_deliveries WHERE reservation_id = $1)
		FROM grants WHERE reservation_id = $1 ORDER BY starts_at`, reservationID)
	grant, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Grant])
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoGrant
	}
	return grant, err
}
