package access

import (
	"cmp"
	_ "embed"
	"errors"
	"net/http"

	"github.com/postern/postern/internal/campus/api"
)

//go:embed openapi.yaml
var openAPI []byte

// API returns the service's HTTP routes.
func (s *Service) API() api.API {
	return api.API{OpenAPI: openAPI, Routes: []api.Route{
		api.Handle("GET /doors/{roomId}", s.door),
		api.Handle("GET /grants/{reservationId}", s.grant),
	}}
}

func (s *Service) door(r *http.Request) (int, Decision, error) {
	room, roomErr := api.PathID(r, "roomId")
	at, atErr := api.QueryTime(r, "at")
	if err := cmp.Or(roomErr, atErr); err != nil {
		return 0, Decision{}, err
	}
	decision, err := s.Door(r.Context(), room, at)
	return http.StatusOK, decision, err
}

func (s *Service) grant(r *http.Request) (int, Grant, error) {
	id, err := api.PathID(r, "reservationId")
	if err != nil {
		return 0, Grant{}, err
	}
	grant, err := s.Grant(r.Context(), id)
	if errors.Is(err, ErrNoGrant) {
		err = api.Problemf(http.StatusNotFound, "%s", err)
	}
	return http.StatusOK, grant, err
}
