package access_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer/access"
	"github.com/postern/postern/consumer/consumertest"
	"github.com/postern/postern/internal/campus/campustest"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

func TestMain(m *testing.M) { rig.Main(m) }

var (
	eight     = time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC)
	booked    = campus.AulaReservada{EventID: "evt-73", ReservaID: "r-73", AulaID: "a-12", Inicio: eight, Fin: eight.Add(2 * time.Hour)}
	cancelled = campus.ReservaCancelada{EventID: "evt-74", ReservaID: "r-73"}
)

func start(t *testing.T) (*campustest.Client, *consumertest.Inbox, *pgxpool.Pool) {
	pool := campustest.Database(t, setup.Access)
	return campustest.New(t, access.New(pool).API()), campustest.Inbox(t, pool, "access", access.Subscribe), pool
}

func TestTheDoorOpensOnlyForItsRoomAndTime(t *testing.T) {
	client, inbox, _ := start(t)
	client.Expect("GET /grants/r-73", "", http.StatusNotFound)
	inbox.Deliver(booked)
	for query, open := range map[string]bool{
		"a-12?at=2026-09-24T07:59:59.999999Z":  false,
		"a-12?at=2026-09-24T08:00:00Z":         true,
		"a-12?at=2026-09-24T09:59:59.9999999Z": true,
		"a-12?at=2026-09-24T10:00:00Z":         false,
		"a-12?at=2026-09-24T11:00:00+02:00":    true,
		"a-12?at=2026-09-24T11:00:00%2B02:00":  true,
		"a-12?at=2026-09-24T09:00:00+02:00":    false,
		"a-13?at=2026-09-24T09:00:00Z":         false,
	} {
		client.Expect("GET /doors/"+query, "", http.StatusOK, fmt.Sprintf(`"open":%t`, open))
	}
	for _, query := range []string{"at=2026-09-24T09:00:00", "at=", "at=%zz"} {
		client.Expect("GET /doors/a-12?"+query, "", http.StatusBadRequest)
	}
	client.Expect("GET /grants/r-73", "", http.StatusOK, `"eventId":"evt-73"`, `"end":"2026-09-24T10:00:00Z"`, `"cancelled":false`)

	inbox.Deliver(campus.AulaReservada{EventID: "now", ReservaID: "r-1", AulaID: "b-1", Inicio: eight, Fin: time.Now().Add(time.Hour).Truncate(time.Second)})
	client.Expect("GET /doors/b-1", "", http.StatusOK, `"open":true,"reservationId":"r-1"`)
}

func TestCancellingIsFinalInEitherOrder(t *testing.T) {
	for name, events := range map[string][]schemas.Event{"booking first": {booked, cancelled}, "cancellation first": {cancelled, booked}} {
		t.Run(name, func(t *testing.T) {
			client, inbox, _ := start(t)
			for _, event := range events {
				inbox.Deliver(event)
			}
			const door = "GET /doors/a-12?at=2026-09-24T09:00:00Z"
			client.Expect(door, "", http.StatusOK, `"open":false`)
			client.Expect("GET /grants/r-73", "", http.StatusOK, `"cancelled":true`)

			next := booked
			next.EventID, next.ReservaID = "evt-75", "r-74"
			inbox.Deliver(next)
			client.Expect(door, "", http.StatusOK, `"open":true,"reservationId":"r-74"`)
		})
	}
}

func TestAReplayPastTheInboxDoublesNoGrant(t *testing.T) {
	_, inbox, pool := start(t)
	inbox.Deliver(booked)
	campustest.Inbox(t, pool, "forgetful", access.Subscribe).Deliver(booked)
	var grants int
	rig.Check(t, pool.QueryRow(t.Context(), `SELECT count(*) FROM grants`).Scan(&grants))
	if grants != 1 {
		t.Errorf("%d grants, want 1", grants)
	}
}

func TestABookingThatEndsBeforeItStartsIsRefused(t *testing.T) {
	_, inbox, _ := start(t)
	backwards := booked
	backwards.Inicio, backwards.Fin = booked.Fin, booked.Inicio
	if _, err := inbox.Try(backwards); err == nil || !strings.Contains(err.Error(), "does not come after inicio") {
		t.Errorf("got %v", err)
	}
}

// fill stores grants of an hour, one after another in each room. Every tenth is cancelled.
func fill(t testing.TB, pool *pgxpool.Pool, grants, rooms int) {
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO grants SELECT 'evt-' || n, 'r-' || n, 'a-' || n % $2, s, s + interval '1 hour'
		FROM generate_series(0, $1 - 1) n, LATERAL (SELECT $3::timestamptz + n / $2 * interval '1 hour') t (s)`, grants, rooms, eight)
	batch.Queue(`INSERT INTO cancellations SELECT 'r-' || n FROM generate_series(0, $1::int, 10) n`, grants)
	batch.Queue(`ANALYZE`)
	rig.Check(t, pool.SendBatch(t.Context(), &batch).Close())
}

func BenchmarkDoor(b *testing.B) {
	for _, size := range []struct{ grants, rooms int }{{10_000, 100}, {1_000_000, 1000}, {1_000_000, 1}} {
		b.Run(fmt.Sprintf("%d grants in %d rooms", size.grants, size.rooms), func(b *testing.B) {
			pool := campustest.Database(b, setup.Access)
			fill(b, pool, size.grants, size.rooms)
			service := access.New(pool)
			for n := 0; b.Loop(); n = (n + 7919) % (2 * size.grants) { // half are past the last grant
				at := eight.AddDate(0, 0, n/size.rooms/24).Add(time.Duration(n/size.rooms%24) * time.Hour)
				decision, err := service.Door(b.Context(), fmt.Sprint("a-", n%size.rooms), at)
				if err != nil || decision.Open != (n < size.grants && n%10 != 0) {
					b.Fatalf("grant %d: %+v, %v", n, decision, err)
				}
			}
		})
	}
}
