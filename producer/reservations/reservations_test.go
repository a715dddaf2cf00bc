package reservations_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/campus/campustest"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer/producertest"
	"github.com/postern/postern/producer/reservations"
)

func TestMain(m *testing.M) { rig.Main(m) }

func start(t *testing.T) (*campustest.Client, *producertest.Outbox, *pgxpool.Pool) {
	pool := campustest.Database(t, setup.Reservations)
	return campustest.New(t, reservations.New(pool).API()), producertest.Watch(t, pool), pool
}

func booking(id, room string, from, to int) string {
	return fmt.Sprintf(`{"id":%q,"roomId":%q,"userId":"u-5","start":"2026-09-24T%02d:00:00+02:00","end":"2026-09-24T%02d:00:00+02:00"}`, id, room, from, to)
}

const book, calendar = "POST /reservations", "GET /rooms/a-12/calendar?after=2026-01-01T00:00:00Z"

func TestOnlyTheContractsFieldsArePublished(t *testing.T) {
	client, outbox, _ := start(t)
	client.Expect(book, booking("r-73", "a-12", 10, 12), http.StatusCreated, `"status":"pending"`, `"start":"2026-09-24T08:00:00Z"`)
	client.Expect(calendar, "", http.StatusOK, `"entries":[]`)
	outbox.Expect()

	for range 2 {
		client.Expect("POST /reservations/r-73/confirm", "", http.StatusOK, `"status":"confirmed"`)
	}
	client.Expect(calendar, "", http.StatusOK, `"userId":"u-5"`, `"internalState":"awaiting-room-check"`)
	outbox.Expect(producertest.Event{Type: "AulaReservada", Key: "r-73", Fields: producertest.Fields{
		"tipo": "AulaReservada", "version": 1, "eventId": producertest.Any, "reservaId": "r-73", "aulaId": "a-12",
		"inicio": "2026-09-24T08:00:00Z", "fin": "2026-09-24T10:00:00Z",
	}})

	for range 2 {
		client.Expect("POST /reservations/r-73/cancel", "", http.StatusOK, `"status":"cancelled"`)
	}
	client.Expect("POST /reservations/r-73/confirm", "", http.StatusConflict, "final")
	client.Expect(calendar, "", http.StatusOK, `"entries":[]`)
	outbox.Expect(producertest.Event{Type: "ReservaCancelada", Key: "r-73", Fields: producertest.Fields{
		"tipo": "ReservaCancelada", "version": 1, "eventId": producertest.Any, "reservaId": "r-73",
	}})
}

func TestAConfirmationThatCannotPublishIsUndone(t *testing.T) {
	client, _, pool := start(t)
	client.Expect(book, booking("r-1", "a-12", 10, 12), http.StatusCreated)
	_, err := pool.Exec(t.Context(), `ALTER TABLE postern.outbox ADD CONSTRAINT secret_name CHECK (false)`)
	rig.Check(t, err)
	if answer := client.Expect("POST /reservations/r-1/confirm", "", http.StatusServiceUnavailable); strings.Contains(answer, "secret_name") {
		t.Errorf("the answer tells of the database: %s", answer)
	}
	client.Expect("GET /reservations/r-1", "", http.StatusOK, `"status":"pending"`)
	client.Expect(calendar, "", http.StatusOK, `"entries":[]`)
}

func TestOverlapsAreRefused(t *testing.T) {
	client, _, _ := start(t)
	client.Expect(book, booking("r-1", "a-12", 10, 12), http.StatusCreated)
	client.Expect(book, booking("r-1", "a-12", 10, 12), http.StatusOK)
	client.Expect(book, booking("r-1", "a-12", 20, 22), http.StatusConflict, "that id")
	client.Expect(book, booking("r-2", "a-12", 11, 13), http.StatusConflict, "room is taken")
	client.Expect(book, booking("", "a-12", 12, 13), http.StatusCreated, `"id":"r-`)
	client.Expect(book, booking("r-4", "Aula Señorial/2", 10, 12), http.StatusCreated)
	client.Expect("POST /reservations/r-1/cancel", "", http.StatusOK)
	client.Expect(book, booking("r-5", "a-12", 9, 11), http.StatusCreated)
}

func TestConcurrentRequestsHaveOneEffect(t *testing.T) {
	client, outbox, _ := start(t)
	var taken atomic.Int32
	var requests sync.WaitGroup
	for i := range 30 {
		requests.Go(func() {
			switch status, answer := client.Send(book, booking(fmt.Sprint("r-", i), "a-12", 10-i%3, 12)); status {
			case http.StatusCreated:
				taken.Add(1)
				for range 10 {
					requests.Go(func() { client.Expect(fmt.Sprintf("POST /reservations/r-%d/confirm", i), "", http.StatusOK) })
				}
			case http.StatusConflict:
			default:
				t.Errorf("status %d: %s", status, answer)
			}
		})
	}
	requests.Wait()
	if events := outbox.Take(); taken.Load() != 1 || len(events) != 1 {
		t.Errorf("%d bookings and %d events, want one of each", taken.Load(), len(events))
	}
}

func TestBadRequestsAreExplained(t *testing.T) {
	client, _, _ := start(t)
	good := booking("r-1", "a-12", 10, 12)
	for _, c := range []struct{ old, new, want string }{
		{"10:00:00+02:00", "10:00:00", "start must be a time"},
		{"2026-09-24T12:00:00+02:00", "9999-12-31T23:00:00-02:00", "end must be a time"},
		{"10:00:00", "10:00:00.5", "whole seconds"},
		{"T12", "T10", "end must come after start"},
		{"09-24T12", "11-24T12", "at most 31 days"},
		{`"a-12"`, `""`, "roomId must be"},
		{`"a-12"`, `"a\u0000"`, "roomId must be"},
		{`"a-12"`, `"a-12 "`, "roomId must be"},
		{`"r-1"`, `".."`, "id must be"},
		{`"a-12"`, `12`, "roomId cannot be a JSON number"},
		{`"a-12"`, "\"a\xf1\"", "UTF-8"},
		{"userId", "user", `unknown field \"user\"`},
		{"}", "}{}", "one JSON object"},
		{good, "[]", "the body cannot be a JSON array"},
		{good, "", "one JSON object"},
	} {
		client.Expect(book, strings.Replace(good, c.old, c.new, 1), http.StatusBadRequest, c.want)
	}
	client.Expect(book, good+strings.Repeat(" ", 1<<20), http.StatusRequestEntityTooLarge)
	client.Expect("GET /reservations/%ff", "", http.StatusBadRequest)
	client.Expect("POST /reservations/r-1/confirm", "", http.StatusNotFound, "no such reservation")
	client.Expect("DELETE /reservations/r-1", "", http.StatusMethodNotAllowed, "takes GET")
	client.Expect("GET /rooms", "", http.StatusNotFound, "/openapi.yaml")
	client.Expect("GET /openapi.yaml", "", http.StatusOK, "openapi: 3")
	client.Expect(book, "\uFEFF"+good+"\r\n", http.StatusCreated)
}
