package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/docs/examples/versions"
	"github.com/postern/postern/internal/campus/campustest"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer"
	"github.com/postern/postern/producer/reservations"
	"github.com/postern/postern/schemas"
)

const (
	bookedV1    = "schemas/campus/AulaReservada.avsc"
	cancelledV1 = "schemas/campus/ReservaCancelada.avsc"
	bookedV2    = "docs/examples/versions/contracts/AulaReservadaV2.avsc"
	cancelledV2 = "docs/examples/versions/contracts/ReservaCanceladaV2.avsc"
)

var bookingStart = time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC)

// newCampusSite is a site with the tables of reservations and access, and version 1 of the contracts.
func newCampusSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), source: rig.Name(t), registry: registrytest.Start(t)}
	s.outbox, s.inbox = campustest.Database(t, setup.Reservations), campustest.Database(t, setup.Access)
	s.outboxURL, s.topic = s.outbox.Config().ConnString(), s.versionTopic(1)
	s.newKey("key", s.source)
	s.trust("trust.yaml", "key", "AulaReservada,ReservaCancelada")
	s.copyContract("contracts", bookedV1)
	s.copyContract("contracts", cancelledV1)
	return s
}

// versionTopic stands for campus.reservas.vN, on a cluster that other tests share.
func (s *site) versionTopic(version int) string { return fmt.Sprint(s.source, ".v", version) }

// copyContract puts a contract of the repository in a folder of the site, with pairs of old and new text replaced.
func (s *site) copyContract(folder, path string, edits ...string) {
	text, err := os.ReadFile(rig.Path(s.t, path))
	rig.Check(s.t, err)
	edited := strings.NewReplacer(append(edits, `"topic": "campus.reservas`, `"topic": "`+s.source)...).Replace(string(text))
	rig.Check(s.t, os.MkdirAll(filepath.Join(s.dir, folder), 0o700))
	rig.Check(s.t, os.WriteFile(filepath.Join(s.dir, folder, filepath.Base(path)), []byte(edited), 0o600))
}

// check runs `schemas check` on the folder next, against what the relay has.
func (s *site) check(code int, want string) {
	s.t.Helper()
	got := rig.Run(s.t, s.command("schemas", "check", "next", "--against", "contracts", "--against", s.registry))
	if got.Code != code || !strings.Contains(got.Stdout, want) {
		s.t.Fatalf("check: want exit %d and %q, got %+v", code, want, got)
	}
}

// read runs a process of the named consumer on a version's topic.
func (s *site) read(name string, version int, subscribe func(*consumer.Consumer)) (c *consumer.Consumer, stop func()) {
	trust, err := consumer.LoadTrust(filepath.Join(s.dir, "trust.yaml"))
	rig.Check(s.t, err)
	s.consumer, err = consumer.New(s.inbox, consumer.Config{Name: name, Trust: trust, Logger: slog.New(slog.NewTextHandler(s.t.Output(), nil))})
	rig.Check(s.t, err)
	subscribe(s.consumer)
	return s.consumer, s.consume(s.versionTopic(version))
}

// watching is `postern status` or `postern console` on the whole site.
func (s *site) watching(args ...string) rig.Command {
	return s.command(append(args, "--database", s.outboxURL, "--database", s.inbox.Config().ConnString(), "--contracts", "contracts", "--timeout", "1m")...)
}

func (s *site) status() (snap pipeline.Snapshot) {
	rig.Check(s.t, json.Unmarshal([]byte(rig.Output(s.t, s.watching("status", "--json"))), &snap))
	return snap
}

// page returns a page's text, or nothing while its server is not up.
func page(address string) string {
	response, err := http.Get(address)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// bookings is a steady flow of reservations, of which every third is cancelled.
type bookings struct {
	release atomic.Int32
	done    atomic.Int64
	stop    func()
}

// The releases of the reservations service.
const (
	writesOld = iota
	writesBoth
	writesNew
)

func (s *site) startBookings() *bookings {
	b, stopped := &bookings{}, make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for pace := time.Tick(10 * time.Millisecond); ; b.done.Add(1) {
			select {
			case <-stopped:
				return
			case <-pace:
			}
			if err := s.book(context.Background(), b.done.Load(), b.release.Load()); err != nil {
				s.t.Error(err)
				return
			}
		}
	})
	b.stop = sync.OnceFunc(func() { close(stopped); writer.Wait() })
	s.t.Cleanup(b.stop)
	return b
}

// await waits for n more bookings.
func (b *bookings) await(t *testing.T, n int64) {
	goal := b.done.Load() + n
	rig.Eventually(t, "more rooms are booked", func() bool { return b.done.Load() >= goal })
}

func (s *site) book(ctx context.Context, n int64, release int32) error {
	service := reservations.New(s.outbox)
	r, _, err := service.Book(ctx, reservations.Booking{
		ID: fmt.Sprint("r-", n), RoomID: fmt.Sprint("a-", n), UserID: "u-5", Start: bookingStart, End: bookingStart.Add(2 * time.Hour),
	})
	change := func(shipped func(context.Context, string) (reservations.Reservation, error), to reservations.Status, events []schemas.Event) error {
		switch release {
		case writesOld:
			_, err := shipped(ctx, r.ID)
			return err
		case writesNew:
			events = events[1:]
		}
		return pgx.BeginFunc(ctx, s.outbox, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "UPDATE reservations SET status = $2 WHERE id = $1", r.ID, to); err != nil {
				return err
			}
			return producer.Publish(ctx, tx, events...)
		})
	}
	if err == nil {
		err = change(service.Confirm, reservations.Confirmed, versions.Confirmed(r))
	}
	if err == nil && n%3 == 0 {
		err = change(service.Cancel, reservations.Cancelled, versions.Cancelled(r))
	}
	return err
}
