package notices

import (
	"cmp"
	"context"
	_ "embed"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/campus/api"
)

//go:embed openapi.yaml
var openAPI []byte

// Board shows the notices that the handlers have posted.
type Board struct{ pool *pgxpool.Pool }

// NewBoard returns the board of a database.
func NewBoard(pool *pgxpool.Pool) *Board { return &Board{pool} }

// Notice tells people that a room is booked.
type Notice struct {
	Number        int64     `json:"number"`
	ReservationID string    `json:"reservationId"`
	RoomID        string    `json:"roomId"`
	Start         time.Time `json:"start"`
	End           time.Time `json:"end"`
	PostedAt      time.Time `json:"postedAt"`
	Cancelled     bool      `json:"cancelled"`
}

// Before returns the notices below a number, newest first.
func (b *Board) Before(ctx context.Context, number int64, limit int) ([]Notice, error) {
	rows, _ := b.pool.Query(ctx, `
		SELECT number, reservation_id, room_id, starts_at, ends_at, posted_at, c.reservation_id IS NOT NULL
		FROM notices LEFT JOIN cancellations c USING (reservation_id)
		WHERE number < $1 ORDER BY number DESC LIMIT $2`, number, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Notice])
}

// API returns the service's HTTP routes.
func (b *Board) API() api.API {
	return api.API{OpenAPI: openAPI, Routes: []api.Route{api.Handle("GET /notices", b.list)}}
}

type page struct {
	Notices []Notice `json:"notices"`
}

func (b *Board) list(r *http.Request) (int, page, error) {
	before, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get("before"), strconv.Itoa(math.MaxInt)), 10, 64)
	if err != nil {
		return 0, page{}, api.Invalidf("before must be the number of a notice")
	}
	notices, err := b.Before(r.Context(), before, api.PageSize)
	return http.StatusOK, page{notices}, err
}
