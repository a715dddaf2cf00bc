package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

const reservationsTopic = "campus.reservas.v1"

// TestTheCampusOnApacheKafka runs its steps in order, on the programs of compose.yaml.
func TestTheCampusOnApacheKafka(t *testing.T) {
	s := startStack(t)
	psql := func(t *testing.T, database, sql string) string {
		return rig.Output(t, rig.Command{Path: rig.Psql(t), Args: []string{"-XAt", "-v", "ON_ERROR_STOP=1", s.postgres.URL(database)}, Stdin: sql})
	}
	publish := func(t *testing.T, database, id, key, typ, payload string) {
		psql(t, database, fmt.Sprintf(`INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload)
			VALUES ('%s', 'reserva', '%s', '%s', '%s')`, id, key, typ, payload))
	}
	const booked = `{"tipo": "AulaReservada", "version": 1, "eventId": "%s", "reservaId": "%s", "aulaId": "%s", ` +
		`"inicio": "2026-09-24T08:00:00Z", "fin": "2026-09-24T12:00:00+02:00"%s}`

	t.Run("a row from psql is read by Python and opens the door", func(t *testing.T) {
		const door = "GET /doors/a-12?at=2026-09-24T09:00:00Z"
		s.await(t, "access", door, `"open":false`)
		publish(t, "reservations", "evt-73", "r-73", "AulaReservada", fmt.Sprintf(booked, "evt-73", "r-73", "a-12", ""))
		s.await(t, "access", door, `"open":true,"reservationId":"r-73"`)

		got := rig.Output(t, rig.Command{Path: rig.Python(t), Args: []string{"testdata/read.py", s.brokers, "http://" + s.registry, reservationsTopic, "1"}})
		const want = `r-73 {"tipo": "AulaReservada", "version": 1, "eventId": "evt-73", "reservaId": "r-73", "aulaId": "a-12", ` +
			`"inicio": "2026-09-24T08:00:00+00:00", "fin": "2026-09-24T10:00:00+00:00"}` + "\n"
		if got != want {
			t.Errorf("Python read\n%s, want\n%s", got, want)
		}
	})

	t.Run("the console reads all three databases, and no payload", func(t *testing.T) {
		user, err := os.ReadFile(filepath.Join(s.secrets, "console", "users"))
		rig.Check(t, err)
		rig.Eventually(t, "it shows the relays and the consumers", func() bool {
			response, err := http.Get("http://" + strings.TrimSpace(string(user)) + "@" + s.api["console"])
			rig.Check(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			rig.Check(t, err)
			page := string(body)
			return strings.Contains(page, "servicio-reservas") && strings.Contains(page, `"Inbox">access<`) &&
				strings.Contains(page, `"Inbox">notices<`) && !strings.Contains(page, "cannot be read")
		})
		if got := psql(t, "reservations", `SELECT has_column_privilege('console', 'postern.outbox', 'payload', 'SELECT'),
			has_column_privilege('console', 'postern.parked', 'payload', 'SELECT')`); got != "f|f\n" {
			t.Errorf("its rights to payloads are %s", got)
		}
	})

	t.Run("a booking opens the door, is posted, is called back, and is cancelled", func(t *testing.T) {
		const door = "GET /doors/b-7?at=2026-09-24T09:00:00Z"
		const booking = `{"id":"R-A","roomId":"b-7","userId":"private-user","start":"2026-09-24T08:00:00Z","end":"2026-09-24T10:00:00Z"}`
		if status, answer := s.call(t, "reservations", "POST /reservations", booking); status != http.StatusCreated {
			t.Fatalf("status %d: %s", status, answer)
		}
		s.await(t, "reservations", "POST /reservations/R-A/confirm", `"confirmed"`)
		s.await(t, "reservations", "GET /rooms/b-7/calendar?after=2026-01-01T00:00:00Z", "awaiting-room-check")
		s.await(t, "access", door, `"open":true`)
		s.await(t, "notices", "GET /notices", `"reservationId":"R-A"`)
		s.await(t, "reservations", "GET /reservations/R-A", `"noticeDeliveredAt":"`)
		s.await(t, "access", "GET /grants/R-A", `"noticeDeliveredAt":"`)

		s.await(t, "reservations", "POST /reservations/R-A/cancel", `"cancelled"`)
		s.await(t, "access", door, `"open":false`)
		s.await(t, "notices", "GET /notices", `"cancelled":true`)
	})

	t.Run("estadoInterno and usuarioId never reach Kafka", func(t *testing.T) {
		leak := fmt.Sprintf(booked, "evt-leak", "r-leak", "c-1", `, "usuarioId": "private-user", "estadoInterno": "awaiting-room-check"`)
		publish(t, "reservations", "evt-leak", "r-leak", "AulaReservada", leak)
		rig.Eventually(t, "the row with private fields is parked", func() bool {
			return strings.Contains(psql(t, "reservations", `SELECT reason FROM postern.parked WHERE event_id = 'evt-leak'`), "usuarioId")
		})

		const records = 5 // two bookings, their notices and a cancellation
		seen := s.everyRecord(t, records)
		for _, subject := range []string{"AulaReservada", "ReservaCancelada"} {
			_, schema := send(t, http.MethodGet, fmt.Sprintf("http://%s/subjects/%s-%[2]s.%s/versions/latest", s.registry, reservationsTopic, subject), "", "")
			seen += schema
		}
		for text, want := range map[string]bool{
			"b-7": true, "aulaId": true, // proof that values and schemas were searched
			"usuarioId": false, "private-user": false, "estadoInterno": false, "awaiting-room-check": false,
		} {
			if strings.Contains(seen, text) != want {
				t.Errorf("%q in Kafka or the registry: %t", text, !want)
			}
		}
	})

	t.Run("notices cannot confirm a booking", func(t *testing.T) {
		publish(t, "notices", "evt-99", "r-99", "AulaReservada", fmt.Sprintf(booked, "evt-99", "r-99", "vault", ""))
		rig.Eventually(t, "access refuses the event", func() bool {
			_, metrics := send(t, http.MethodGet, "http://"+s.monitor["access"]+"/metrics", "", "")
			return strings.Contains(metrics, `postern_consumer_refused_total{consumer="access"`)
		})
		s.await(t, "access", "GET /doors/vault?at=2026-09-24T09:00:00Z", `"open":false`)
	})

	t.Run("the API's token does not stand in for a callback's signature", func(t *testing.T) {
		for _, service := range []string{"reservations", "access"} {
			status, answer := s.call(t, service, "POST /callbacks", `{"eventId":"E-01","reservaId":"R-A","entregadoEn":"2026-09-24T08:00:00Z"}`)
			if status != http.StatusUnauthorized {
				t.Errorf("%s: status %d: %s", service, status, answer)
			}
		}
	})

	t.Run("SIGTERM ends each program with 0", func(t *testing.T) {
		for name, program := range s.programs {
			if code := program.Terminate(t); code != 0 {
				t.Errorf("%s exited with %d", name, code)
			}
		}
	})
}

// everyRecord returns the keys, headers and values on the campus's topics, which must hold count records.
func (s *stack) everyRecord(t *testing.T, count int) string {
	client := rig.Client(t, []string{s.brokers}, kgo.ConsumeTopics(reservationsTopic, "campus.avisos.v1"))
	ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), client.GetConsumeTopics()...)
	rig.Check(t, err)
	stored := 0
	ends.Each(func(end kadm.ListedOffset) { stored += int(end.Offset) })
	if stored != count {
		t.Fatalf("the topics hold %d records, want %d", stored, count)
	}
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	var all bytes.Buffer
	for count > 0 {
		fetches := client.PollFetches(ctx)
		rig.Check(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			fmt.Fprintf(&all, "%s %s %s\n", record.Key, record.Headers, record.Value)
			count--
		}
	}
	return all.String()
}
