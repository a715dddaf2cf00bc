package producertest_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/producer/producertest"
)

func ExampleWatch() {
	_ = func(t *testing.T, pool *pgxpool.Pool, cancelBooking func(id string)) {
		outbox := producertest.Watch(t, pool)
		cancelBooking("r-73")
		outbox.Expect(producertest.Event{Type: "ReservaCancelada", Key: "r-73", Fields: producertest.Fields{
			"tipo": "ReservaCancelada", "version": 1, "eventId": producertest.Any, "reservaId": "r-73",
		}})
	}
}
