package versions

import (
	"time"

	"github.com/postern/postern/producer"
	"github.com/postern/postern/producer/reservations"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

// setUpMinutes is how long a room is held before its booking.
const setUpMinutes = 15

// Confirmed returns a confirmation in both versions, for one call of [producer.Publish].
func Confirmed(r reservations.Reservation) []schemas.Event {
	v1 := campus.NewAulaReservada()
	v1.ReservaID, v1.AulaID, v1.Inicio, v1.Fin = r.ID, r.RoomID, r.Start, r.End

	v2 := NewAulaReservadaV2()
	v2.ReservaID, v2.AulaID, v2.Fin = r.ID, r.RoomID, r.End
	v2.Inicio, v2.MontajeMinutos = r.Start.Add(-setUpMinutes*time.Minute), setUpMinutes
	return oneEvent(v1, v2)
}

// Cancelled returns a cancellation in both versions.
func Cancelled(r reservations.Reservation) []schemas.Event {
	v1, v2 := campus.NewReservaCancelada(), NewReservaCanceladaV2()
	v1.ReservaID, v2.ReservaID = r.ID, r.ID
	return oneEvent(v1, v2)
}

// oneEvent gives both versions one id, so that a consumer which has applied either skips the other (Once).
func oneEvent(v1, v2 schemas.Event) []schemas.Event {
	same := producer.Meta{ID: producer.NewID()}
	return []schemas.Event{producer.With(v1, same), producer.With(v2, same)}
}
