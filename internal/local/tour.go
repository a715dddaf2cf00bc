package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer/access"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/producer/notices"
	"github.com/postern/postern/producer/reservations"
)

const (
	reservationsTopic = "campus.reservas.v1"
	noticesTopic      = "campus.avisos.v1"
	tourRoom          = "a-12"
)

var (
	apiPorts = map[string]port{setup.Reservations: reservationsPort, setup.Access: accessPort, setup.Notices: noticesPort}

	errNotYet = errors.New("the event has not arrived")
)

// tour follows one booking. Each step prints only what it has read back from the running system.
type tour struct {
	*campus
	database *pgxpool.Pool
	booking  reservations.Reservation
	began    time.Time
}

func (c *campus) tour(ctx context.Context) error {
	t := &tour{campus: c, began: time.Now()}
	var err error
	t.database, err = connect.Database{
		URL:          c.databaseURL(setup.Reservations, setup.Reservations),
		PasswordFile: c.secrets.File(setup.Reservations, setup.PasswordFile),
	}.Pool(ctx)
	if err != nil {
		return err
	}
	defer t.database.Close()
	var earlier int
	if err := t.database.QueryRow(ctx, `SELECT count(*) FROM reservations`).Scan(&earlier); err != nil {
		return err
	}
	if earlier > 0 {
		c.out.Printf("\nReservations from earlier runs: %d\n", earlier)
	}
	c.out.Printf("\nA booking's way to the door:\n")
	for i, step := range []func(context.Context) (string, error){
		t.book, t.doorBefore, t.confirm, t.record, t.doorAfter, t.notice, t.callbacks,
	} {
		seen, err := step(ctx)
		if err != nil {
			return fmt.Errorf("step %d of the booking failed; see %s/logs: %w", i+1, c.Dir, err)
		}
		c.out.Printf("  %d. %s\n", i+1, seen)
	}
	return nil
}

// book takes the room's first free hour: earlier runs have left their bookings.
func (t *tour) book(ctx context.Context) (seen string, err error) {
	for taken := 0; ; taken++ {
		start := t.began.UTC().Truncate(time.Hour).Add(time.Duration(taken) * time.Hour)
		booking := reservations.Booking{RoomID: tourRoom, UserID: "u-5", Start: start, End: start.Add(time.Hour)}
		t.booking, err = ask[reservations.Reservation](ctx, t, setup.Reservations, http.MethodPost, "/reservations", &booking)
		if refusal, ok := errors.AsType[statusError](err); ok && refusal.status == http.StatusConflict {
			continue
		}
		seen = fmt.Sprintf("reservations  booked room %s for an hour from %s: %s is %s", tourRoom, start.Format(time.RFC3339), t.booking.ID, t.booking.Status)
		return seen, err
	}
}

func (t *tour) confirm(ctx context.Context) (string, error) {
	if _, err := ask[reservations.Reservation](ctx, t, setup.Reservations, http.MethodPost, "/reservations/"+t.booking.ID+"/confirm", nil); err != nil {
		return "", err
	}
	var payload string
	err := t.database.QueryRow(ctx, `SELECT payload::text FROM postern.outbox WHERE aggregateid = $1`, t.booking.ID).Scan(&payload)
	return "reservations  confirmed it, and wrote to the outbox in the same transaction:\n                   " + payload, err
}

func (t *tour) record(ctx context.Context) (string, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.addr(brokerPort)), kgo.ConsumeTopics(reservationsTopic),
		kgo.ConsumeStartOffset(kgo.NewOffset().AfterMilli(t.began.UnixMilli())))
	if err != nil {
		return "", err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		for r := range client.PollFetches(ctx).RecordsAll() {
			if string(r.Key) == t.booking.ID {
				return fmt.Sprintf("relay         signed it and sent %d bytes of Avro to %s, partition %d, offset %d",
					len(r.Value), r.Topic, r.Partition, r.Offset), nil
			}
		}
	}
	return "", errNotYet
}

func (t *tour) doorPath() string {
	return "/doors/" + tourRoom + "?at=" + t.booking.Start.Format(time.RFC3339)
}

func (t *tour) doorBefore(ctx context.Context) (string, error) {
	decision, err := ask[access.Decision](ctx, t, setup.Access, http.MethodGet, t.doorPath(), nil)
	if decision.Open {
		return "access        would open the door then, but for another reservation", err
	}
	return "access        keeps the door closed", err
}

func (t *tour) doorAfter(ctx context.Context) (string, error) {
	return "access        verified it and stored a grant: the door opens", errors.Join(
		until(ctx, t, setup.Access, "/grants/"+t.booking.ID, func(g access.Grant) bool { return !g.Cancelled }),
		until(ctx, t, setup.Access, t.doorPath(), func(d access.Decision) bool { return d.Open }))
}

func (t *tour) notice(ctx context.Context) (string, error) {
	type board struct{ Notices []notices.Notice }
	return "notices       put it on the board, and published aviso.entregado",
		until(ctx, t, setup.Notices, "/notices", func(b board) bool {
			return slices.ContainsFunc(b.Notices, func(n notices.Notice) bool { return n.ReservationID == t.booking.ID })
		})
}

func (t *tour) callbacks(ctx context.Context) (string, error) {
	type delivery struct{ NoticeDeliveredAt *time.Time }
	recorded := func(d delivery) bool { return d.NoticeDeliveredAt != nil }
	return "webhook       sent that as a signed callback, which reservations and access each recorded", errors.Join(
		until(ctx, t, setup.Reservations, "/reservations/"+t.booking.ID, recorded),
		until(ctx, t, setup.Access, "/grants/"+t.booking.ID, recorded))
}

func until[T any](ctx context.Context, t *tour, service, path string, done func(T) bool) error {
	return await(ctx, func() error {
		answer, err := ask[T](ctx, t, service, http.MethodGet, path, nil)
		if err == nil && !done(answer) {
			return errNotYet
		}
		return err
	})
}

func ask[T any](ctx context.Context, t *tour, service, method, path string, booking *reservations.Booking) (answer T, err error) {
	token, err := t.secrets.Secret(service, setup.TokenFile)
	if err != nil {
		return answer, err
	}
	var body []byte
	if booking != nil {
		if body, err = json.Marshal(booking); err != nil {
			return answer, err
		}
	}
	if body, err = call(ctx, method, t.url(apiPorts[service])+path, token, bytes.NewReader(body)); err != nil {
		return answer, err
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}
