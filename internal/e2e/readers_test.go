package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer"
	"github.com/postern/postern/schemas/campus"
)

// printedEvent is a line of an example's output.
type printedEvent struct {
	ID, Type, Key string
	Event         map[string]any
}

// TestOtherTeamsExamples runs the programs of docs/other-teams.md on a relay's signed records: two types on one topic,
// and a tombstone.
func TestOtherTeamsExamples(t *testing.T) {
	const key = "r-ñ73"
	s := newCampusSite(t)
	s.startRelay("key").WaitFor(t, "streaming")
	booked, cancelled := campus.NewAulaReservada(), campus.NewReservaCancelada()
	booked.EventID, booked.ReservaID, booked.AulaID = "evt-73", key, `Salón "A"`
	booked.Inicio, booked.Fin = bookingStart.Add(123456*time.Microsecond), bookingStart.Add(2*time.Hour)
	cancelled.EventID, cancelled.ReservaID = "evt-74", key
	rig.Check(t, pgx.BeginFunc(t.Context(), s.outbox, func(tx pgx.Tx) error { return producer.Publish(t.Context(), tx, booked, cancelled) }))
	s.exec(s.outbox, "INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload) VALUES ('evt-75', 'postern', $1, $2, $3)",
		key, envelope.TombstoneType, fmt.Sprintf(`{"topic": %q}`, s.topic))

	rig.Eventually(t, "the topic exists", func() bool { return !s.status().Topics[0].Missing })

	jars := rig.Jars(t, "org.apache.kafka:kafka-clients:"+rig.KafkaVersion, "org.apache.avro:avro:1.12.1")
	examples := []struct {
		name, inicio, fin string
		command           []string
		process           *rig.Process
	}{
		{name: "python", inicio: "2026-09-24 08:00:00.123456+00:00", fin: "2026-09-24 10:00:00+00:00", command: []string{rig.Python(t), "read.py"}},
		{
			name: "java", inicio: "2026-09-24T08:00:00.123456Z", fin: "2026-09-24T10:00:00Z",
			command: []string{rig.Program(t, "java"), "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(jars, "*"), "Read.java"},
		},
	}
	for i, e := range examples {
		examples[i].process = rig.Start(t, rig.Command{Path: e.command[0], Dir: rig.Path(t, "docs/examples"), Args: slices.Concat(
			e.command[1:], []string{strings.Join(rig.Brokers(t), ","), s.registry, s.topic, fmt.Sprint(s.source, e.name)})})
	}

	for _, e := range examples {
		e.process.WaitFor(t, "null}\n")
		var got []printedEvent
		rig.Check(t, json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(e.process.Stdout()), "\n", ",")+"]"), &got))
		want := []printedEvent{
			{"evt-73", "AulaReservada", key, map[string]any{
				"tipo": "AulaReservada", "version": 1.0, "eventId": "evt-73", "reservaId": key, "aulaId": `Salón "A"`, "inicio": e.inicio, "fin": e.fin,
			}},
			{"evt-74", "ReservaCancelada", key, map[string]any{"tipo": "ReservaCancelada", "version": 1.0, "eventId": "evt-74", "reservaId": key}},
			{"evt-75", envelope.TombstoneType, key, nil},
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", e.name, diff)
		}
	}
}
