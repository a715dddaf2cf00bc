package setup_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/campus/campustest"
	"github.com/postern/postern/internal/campus/deliveries"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas/campus"
)

const insufficientPrivilege = "42501"

func TestCampusRolesAndSecrets(t *testing.T) {
	cluster := rig.NewPostgres(t, rig.PostgresConfig{Bin: rig.Conda(t, rig.PostgresOldest)})
	admin, err := pgx.ParseConfig(cluster.URL("postgres"))
	rig.Check(t, err)
	dir := setup.Dir(t.TempDir())
	rig.Check(t, setup.Run(t.Context(), admin, dir))
	as := func(role, database string) *pgxpool.Pool { return rig.Pool(t, rig.As(cluster.URL(database), role)) }

	t.Run("a second run keeps every secret", func(t *testing.T) {
		before := files(t, dir)
		rig.Check(t, setup.Run(t.Context(), admin, dir))
		if diff := cmp.Diff(before, files(t, dir)); diff != "" || len(before) == 0 {
			t.Errorf("%d files: %s", len(before), diff)
		}
	})

	for service, forbidden := range map[string][]string{
		setup.Reservations: {
			`UPDATE reservations SET status = 'confirmed'`,
			`INSERT INTO reservations VALUES ('r', 'a', 'u', now(), 'infinity', 'confirmed')`,
			`SELECT FROM calendar`,
			`INSERT INTO postern.outbox (aggregatetype, aggregateid, type, payload) VALUES ('reserva', 'r', 'AulaReservada', '{}')`,
		},
		setup.Access: {
			`INSERT INTO grants VALUES ('e', 'r', 'a', now(), 'infinity')`,
			`UPDATE grants SET ends_at = 'infinity'`,
			`DELETE FROM cancellations`,
		},
	} {
		t.Run("callbacks of "+service+" can record a delivery and nothing else", func(t *testing.T) {
			role := setup.Callbacks(service)
			pool := as(role, service)
			rig.Check(t, deliveries.CheckRole(t.Context(), pool))
			if deliveries.CheckRole(t.Context(), as(service, service)) == nil {
				t.Error("the service's own role passes for callbacks")
			}
			campustest.Inbox(t, pool, role, deliveries.Subscribe).Deliver(campus.AvisoEntregado{EventID: "E-01", ReservaID: "R-A", EntregadoEn: time.Unix(1, 0)})
			var recorded string
			rig.Check(t, as(service, service).QueryRow(t.Context(), `SELECT reservation_id FROM notice_deliveries`).Scan(&recorded))

			for _, sql := range append(forbidden,
				`SET ROLE `+service,
				`CREATE TABLE anything ()`,
				`INSERT INTO postern.inbox (consumer, producer, id, version, event_time, fingerprint) VALUES ('access', 'p', 'e', 1, now(), '')`,
				`INSERT INTO postern.parked (owner, ref, state, holds, topic, producer, event_id, type, version, code, reason, revision)
				 VALUES ('relay:postern_reservations', '', 'retry', false, '', '', '', '', 1, '', '', '')`,
			) {
				_, err := pool.Exec(t.Context(), sql)
				expectDenied(t, sql, err)
			}
		})
	}

	t.Run("a service cannot enter another's database", func(t *testing.T) {
		expectDenied(t, "connect", as(setup.Notices, setup.Access).Ping(t.Context()))
	})
}

func expectDenied(t *testing.T, what string, err error) {
	t.Helper()
	if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != insufficientPrivilege {
		t.Errorf("%s: got %v, want a denial", what, err)
	}
}

func files(t *testing.T, dir setup.Dir) map[string]string {
	names, err := filepath.Glob(dir.File("*", "*"))
	rig.Check(t, err)
	contents := map[string]string{}
	for _, name := range names {
		text, err := os.ReadFile(name)
		rig.Check(t, err)
		contents[name] = string(text)
	}
	return contents
}
