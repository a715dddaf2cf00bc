package notices_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/postern/postern/consumer/consumertest"
	"github.com/postern/postern/internal/campus/campustest"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer/notices"
	"github.com/postern/postern/producer/producertest"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

func TestMain(m *testing.M) { rig.Main(m) }

type board struct{ Notices []notices.Notice }

func start(t *testing.T) (*campustest.Client, *consumertest.Inbox, *producertest.Outbox) {
	pool := campustest.Database(t, setup.Notices)
	return campustest.New(t, notices.NewBoard(pool).API()), campustest.Inbox(t, pool, "notices", notices.Subscribe), producertest.Watch(t, pool)
}

func booked(id string) campus.AulaReservada {
	start := time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC)
	return campus.AulaReservada{EventID: "evt-" + id, ReservaID: id, AulaID: "a-12", Inicio: start, Fin: start.Add(time.Hour)}
}

func TestANoticeIsPostedAndAnnouncedOnce(t *testing.T) {
	client, inbox, outbox := start(t)
	inbox.Deliver(booked("R-A"))
	inbox.Deliver(consumertest.With(booked("R-A"), consumertest.Meta{Producer: "another"}))
	posted := campustest.Get[board](client, "/notices").Notices
	if len(posted) != 1 || posted[0].ReservationID != "R-A" || posted[0].RoomID != "a-12" || posted[0].Cancelled {
		t.Fatalf("the board has %+v", posted)
	}
	outbox.Expect(producertest.Event{Type: "aviso.entregado", Key: "R-A", Fields: producertest.Fields{
		"eventId": producertest.Any, "reservaId": "R-A", "entregadoEn": posted[0].PostedAt,
	}})

	inbox.Deliver(campus.ReservaCancelada{EventID: "evt-2", ReservaID: "R-A"})
	client.Expect("GET /notices", "", http.StatusOK, `"cancelled":true`)
	outbox.Expect()
}

func TestACancelledBookingGetsNoNotice(t *testing.T) {
	client, inbox, outbox := start(t)
	inbox.Deliver(campus.ReservaCancelada{EventID: "evt-2", ReservaID: "R-A"}, booked("R-A"))
	client.Expect("GET /notices", "", http.StatusOK, `"notices":[]`)
	outbox.Expect()
}

func TestTheBoardComesInPages(t *testing.T) {
	client, inbox, _ := start(t)
	var events []schemas.Event
	for i := range 130 {
		events = append(events, booked(fmt.Sprint("r-", i)))
	}
	inbox.Deliver(events...)
	first := campustest.Get[board](client, "/notices").Notices
	if len(first) != 100 || first[0].ReservationID != "r-129" {
		t.Fatalf("the first page is %+v", first)
	}
	second := campustest.Get[board](client, fmt.Sprint("/notices?before=", first[99].Number)).Notices
	if len(second) != 30 || second[0].ReservationID != "r-29" {
		t.Errorf("the second page is %+v", second)
	}
	client.Expect("GET /notices?before=yesterday", "", http.StatusBadRequest, "number of a notice")
}
