package reservations

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/postern/postern/internal/campus/api"
)

//go:embed openapi.yaml
var openAPI []byte

const maxDays = 31

// API returns the service's HTTP routes.
func (s *Service) API() api.API {
	return api.API{OpenAPI: openAPI, Routes: []api.Route{
		api.Handle("POST /reservations", s.book),
		api.Handle("GET /reservations/{id}", byID(s.Get)),
		api.Handle("POST /reservations/{id}/confirm", byID(s.Confirm)),
		api.Handle("POST /reservations/{id}/cancel", byID(s.Cancel)),
		api.Handle("GET /rooms/{roomId}/calendar", s.calendar),
	}}
}

type bookingRequest struct {
	ID     string `json:"id"`
	RoomID string `json:"roomId"`
	UserID string `json:"userId"`
	Start  string `json:"start"`
	End    string `json:"end"`
}

func (r bookingRequest) booking() (Booking, error) {
	id := cmp.Or(r.ID, "r-"+strings.ToLower(rand.Text()[:12]))
	start, startErr := api.Time("start", r.Start)
	end, endErr := api.Time("end", r.End)
	err := cmp.Or(api.CheckID("id", id), api.CheckID("roomId", r.RoomID), api.CheckID("userId", r.UserID), startErr, endErr)
	switch {
	case err != nil:
	case start.Nanosecond() != 0 || end.Nanosecond() != 0:
		err = api.Invalidf("start and end must be whole seconds")
	case !end.After(start):
		err = api.Invalidf("end must come after start")
	case end.Sub(start) > maxDays*24*time.Hour:
		err = api.Invalidf("a booking may last at most %d days", maxDays)
	}
	return Booking{ID: id, RoomID: r.RoomID, UserID: r.UserID, Start: start, End: end}, err
}

func (s *Service) book(r *http.Request) (int, Reservation, error) {
	request, err := api.Body[bookingRequest](r)
	if err != nil {
		return 0, Reservation{}, err
	}
	booking, err := request.booking()
	if err != nil {
		return 0, Reservation{}, err
	}
	reservation, created, err := s.Book(r.Context(), booking)
	if created {
		return http.StatusCreated, reservation, nil
	}
	return http.StatusOK, reservation, problem(err)
}

func byID(do func(context.Context, string) (Reservation, error)) func(*http.Request) (int, Reservation, error) {
	return func(r *http.Request) (int, Reservation, error) {
		id, err := api.PathID(r, "id")
		if err != nil {
			return 0, Reservation{}, err
		}
		reservation, err := do(r.Context(), id)
		return http.StatusOK, reservation, problem(err)
	}
}

type calendarPage struct {
	Entries []Entry `json:"entries"`
}

func (s *Service) calendar(r *http.Request) (int, calendarPage, error) {
	room, roomErr := api.PathID(r, "roomId")
	after, afterErr := api.QueryTime(r, "after")
	if err := cmp.Or(roomErr, afterErr); err != nil {
		return 0, calendarPage{}, err
	}
	entries, err := s.Calendar(r.Context(), room, after, api.PageSize)
	return http.StatusOK, calendarPage{entries}, err
}

func problem(err error) error {
	switch {
	case errors.Is(err, ErrNotFound):
		return api.Problemf(http.StatusNotFound, "%s", err)
	case errors.Is(err, ErrOverlap), errors.Is(err, ErrIDTaken), errors.Is(err, ErrCancelled):
		return api.Problemf(http.StatusConflict, "%s", err)
	}
	return err
}
