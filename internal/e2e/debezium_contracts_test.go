package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/rig"
)

// TestDebeziumModeMovesATopicToContracts follows the guide, with the guide's own SQL. A consumer moves
// from the JSON topic to the signed one, and applies each event once (Once).
func TestDebeziumModeMovesATopicToContracts(t *testing.T) {
	t.Parallel()
	statements := regexp.MustCompile("(?s)```sql\n *(CREATE (?:OR REPLACE )?(?:FUNCTION|TRIGGER).*?)```").FindAllStringSubmatch(readPage(t, "docs/debezium.md"), -1)
	if len(statements) != 2 {
		t.Fatalf("the guide has %d blocks of trigger SQL, want one to copy and one to divert", len(statements))
	}
	s := newSite(t)
	l := newLegacy(t, s.source, defaultOutbox+"CREATE PUBLICATION dbz_publication FOR ALL TABLES;", routerOption+"route.topic.replacement={t}.$1")
	s.outboxURL = l.url
	jsonTopics := newTap(t, l.tag+`\.`)
	l.startRelay()
	book := func(room string) {
		l.run(fmt.Sprintf(`INSERT INTO outbox SELECT id, 'reserva', 'r-73', 'AulaReservada', jsonb_build_object('eventId', id, 'reservaId', 'r-73',
			'aulaId', '%s', 'inicio', '2026-09-24T08:00:00Z', 'fin', '2026-09-24T10:00:00Z') FROM gen_random_uuid() id`, room))
	}
	awaitRooms := func(want string) {
		t.Helper()
		var got string
		rig.Eventually(t, "the rooms are "+want, func() bool {
			rig.Check(t, s.inbox.QueryRow(t.Context(), "SELECT coalesce(string_agg(room, ' ' ORDER BY n), '') FROM effects").Scan(&got))
			return len(got) >= len(want)
		})
		if got != want {
			t.Fatalf("the rooms are %s, want %s", got, want)
		}
	}

	var err error
	s.consumer, err = consumer.New(s.inbox, consumer.Config{Name: s.source, Trust: consumer.TrustUnsigned(s.source)})
	rig.Check(t, err)
	s.consumer.Subscribe(consumer.Subscription{Topic: l.tag + ".reserva", Producer: s.source, Type: "AulaReservada"})
	consumer.HandleRaw(s.consumer, l.tag+".reserva", func(ctx context.Context, tx pgx.Tx, m consumer.Message[consumer.Raw]) error {
		_, err := tx.Exec(ctx, "INSERT INTO effects (id, room) VALUES ($1, $2::jsonb ->> 'aulaId')", m.ID, string(m.Event.Value))
		return err
	})
	book("json")
	jsonTopics.await(t, 1)
	stop := s.consume()

	s.postern("migrate", "--database", l.url, "--for", "producer")
	s.newKey("key", s.source)
	s.startRelay("key").WaitFor(t, "msg=streaming")
	l.run(statements[0][1])
	book("both")
	awaitRooms("json both")
	stop()
	book("meanwhile")

	s.trust("trust.yaml", "key", "AulaReservada")
	s.newConsumer()
	s.consume(s.topic)
	awaitRooms("json both meanwhile")

	l.run(statements[1][1])
	book("signed")
	l.insert("other", "r-73", `{"aulaId": "untouched"}`)
	awaitRooms("json both meanwhile signed")
	var rooms []string
	rig.Eventually(t, "the other topic goes on", func() bool {
		_, records := jsonTopics.records("")
		rooms = regexp.MustCompile(`json|both|meanwhile|signed|untouched`).FindAllString(valuesOf(records), -1)
		return len(rooms) >= 4
	})
	if stats := s.consumer.Stats(); stats.Duplicates != 1 || len(stats.Refused) != 0 || strings.Contains(fmt.Sprint(rooms), "signed") {
		t.Errorf("the consumer counts %+v and the JSON topics have %v; want one duplicate, and no JSON after the move", stats, rooms)
	}
}
