// Package reservations is the campus service that books rooms. It shows the producer's side: a change
// and its event share one transaction, and only a contract's fields leave.
package reservations

import (
	"context"
	"embed"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/producer"
)

// Migrations holds the service's tables, in the folder migrations.
//
//go:embed migrations
var Migrations embed.FS

// Status is where a reservation stands. Cancelled is final.
type Status string

// The statuses.
const (
	Pending   Status = "pending"
	Confirmed Status = "confirmed"
	Cancelled Status = "cancelled"
)

// Booking asks for a room from Start up to, but not including, End.
type Booking struct {
	ID     string    `json:"id"`
	RoomID string    `json:"roomId"`
	UserID string    `json:"userId"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
}

// Reservation is a booking that was taken.
type Reservation struct {
	Booking
	Status            Status     `json:"status"`
	NoticeDeliveredAt *time.Time `json:"noticeDeliveredAt"`
}

// The refusals.
var (
	ErrNotFound  = errors.New("there is no such reservation")
	ErrOverlap   = errors.New("the room is taken for part of that time; choose another room or time")
	ErrIDTaken   = errors.New("another booking has that id; choose a new one, or leave it out")
	ErrCancelled = errors.New("the reservation is cancelled, which is final; book the room again")
)

// Service books, confirms and cancels. Each of its changes is safe to repeat.
type Service struct{ pool *pgxpool.Pool }

// New returns the service of a database.
func New(pool *pgxpool.Pool) *Service { return &Service{pool} }

const selectReservation = `
	SELECT id, room_id, user_id, starts_at, ends_at, status,
	       (SELECT min(delivered_at) FROM notice_deliveries WHERE reservation_id = r.id)
	FROM reservations r WHERE id = $1`

func scan(row pgx.Row) (r Reservation, err error) {
	err = row.Scan(&r.ID, &r.RoomID, &r.UserID, &r.Start, &r.End, &r.Status, &r.NoticeDeliveredAt)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNotFound
	}
	return r, err
}

// Get returns a reservation.
func (s *Service) Get(ctx context.Context, id string) (Reservation, error) {
	return scan(s.pool.QueryRow(ctx, selectReservation, id))
}

// Book takes a booking, as pending. If this very booking was taken before, created is false.
func (s *Service) Book(ctx context.Context, b Booking) (r Reservation, created bool, err error) {
	// DO NOTHING covers overlaps too, and cannot deadlock as two plain overlapping inserts can.
	inserted, err := s.pool.Exec(ctx, `
		INSERT INTO reservations (id, room_id, user_id, starts_at, ends_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT DO NOTHING`, b.ID, b.RoomID, b.UserID, b.Start, b.End)
	if err != nil || inserted.RowsAffected() == 1 {
		return Reservation{Booking: b, Status: Pending}, err == nil, err
	}
	r, err = s.Get(ctx, b.ID)
	switch {
	case errors.Is(err, ErrNotFound):
		err = ErrOverlap
	case err == nil && (r.RoomID != b.RoomID || r.UserID != b.UserID || !r.Start.Equal(b.Start) || !r.End.Equal(b.End)):
		err = ErrIDTaken
	}
	return r, false, err
}

// Confirm approves a pending reservation, enters it in the calendar and publishes AulaReservada.
func (s *Service) Confirm(ctx context.Context, id string) (Reservation, error) {
	return s.change(ctx, id, Confirmed, func(tx pgx.Tx, r Reservation) error {
		event := confirmation(r)
		if err := enterInCalendar(ctx, tx, event); err != nil {
			return err
		}
		return producer.Publish(ctx, tx, aulaReservada(event))
	})
}

// Cancel frees the room and publishes ReservaCancelada.
func (s *Service) Cancel(ctx context.Context, id string) (Reservation, error) {
	return s.change(ctx, id, Cancelled, func(tx pgx.Tx, r Reservation) error {
		if err := removeFromCalendar(ctx, tx, r.ID); err != nil {
			return err
		}
		return producer.Publish(ctx, tx, reservaCancelada(r))
	})
}

// change sets a status and runs its consequences in one transaction (Atomic). It locks the reservation
// first, so that its events are written in the order in which they commit (Ordered).
func (s *Service) change(ctx context.Context, id string, to Status, consequences func(pgx.Tx, Reservation) error) (r Reservation, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) (err error) {
		if r, err = scan(tx.QueryRow(ctx, selectReservation+" FOR UPDATE", id)); err != nil || r.Status == to {
			return err
		}
		if r.Status == Cancelled {
			return ErrCancelled
		}
		r.Status = to
		if _, err := tx.Exec(ctx, `UPDATE reservations SET status = $2 WHERE id = $1`, id, to); err != nil {
			return err
		}
		return consequences(tx, r)
	})
	return r, err
}
