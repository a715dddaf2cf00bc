package reservations

import (
	"time"

	"github.com/google/uuid"

	"github.com/postern/postern/schemas/campus"
)

// ReservaConfirmada is a domain event. It stays in this service, so it may hold anything and change
// freely. It has no contract, and passing it to producer.Publish does not compile.
type ReservaConfirmada struct {
	ReservaID     string
	AulaID        string
	Inicio, Fin   time.Time
	UsuarioID     string
	EstadoInterno string
}

func confirmation(r Reservation) ReservaConfirmada {
	return ReservaConfirmada{
		ReservaID:     r.ID,
		AulaID:        r.RoomID,
		Inicio:        r.Start,
		Fin:           r.End,
		UsuarioID:     r.UserID,
		EstadoInterno: "awaiting-room-check",
	}
}

// aulaReservada picks what other teams may know (Contracted). It carries the times as confirmed, so that
// no consumer has to ask for them later.
func aulaReservada(e ReservaConfirmada) campus.AulaReservada {
	public := campus.NewAulaReservada()
	public.EventID = newEventID()
	public.ReservaID, public.AulaID = e.ReservaID, e.AulaID
	public.Inicio, public.Fin = e.Inicio, e.Fin
	return public
}

func reservaCancelada(r Reservation) campus.ReservaCancelada {
	public := campus.NewReservaCancelada()
	public.EventID, public.ReservaID = newEventID(), r.ID
	return public
}

// newEventID uses no sequence, which would repeat ids after a restore.
func newEventID() string { return "evt-" + uuid.Must(uuid.NewV7()).String() }
