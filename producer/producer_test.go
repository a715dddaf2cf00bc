package producer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"go.opentelemetry.io/otel/propagation"

	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer"
	"github.com/postern/postern/producer/producertest"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

func TestMain(m *testing.M) { rig.Main(m) }

func database(t testing.TB) *pgxpool.Pool {
	pool := rig.Pool(t, rig.Database(t))
	_, err := pool.Exec(t.Context(), ddl.Script(ddl.Producer...)+"; CREATE TABLE changes (n int)")
	rig.Check(t, err)
	return pool
}

func publish(ctx context.Context, pool *pgxpool.Pool, events ...schemas.Event) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return producer.Publish(ctx, tx, events...) })
}

func booking(id string) campus.AulaReservada {
	e := campus.NewAulaReservada()
	e.EventID, e.ReservaID, e.AulaID = id, "r-73", "a-12"
	e.Inicio = time.Date(2026, 9, 24, 10, 0, 0, 0, time.FixedZone("CEST", 7200))
	e.Fin = e.Inicio.Add(time.Hour)
	return e
}

// bare has a contract with no topic, key or id.
type bare struct {
	Text string `json:"text"`
}

var bareContract = schemas.Contract{Type: "Bare", Version: 2, Schema: `{"type":"record","name":"Bare","fields":[{"name":"text","type":"string"}]}`}

func (bare) PosternContract() *schemas.Contract { return &bareContract }

func TestRowsAreExactInEveryQueryMode(t *testing.T) {
	pool := database(t)
	outbox, bouncer := producertest.Watch(t, pool), rig.PgBouncer(t, pool.Config().ConnString())
	const awkward = `NULL, {"a\b"} 'ñ' $1 <😀>`
	for mode, url := range map[string]string{
		"cache_statement": pool.Config().ConnString(), "cache_describe": bouncer, "describe_exec": bouncer, "exec": bouncer, "simple_protocol": bouncer,
	} {
		separator := map[bool]string{true: "&", false: "?"}[strings.Contains(url, "?")]
		through := rig.Pool(t, url+separator+"default_query_exec_mode="+mode)
		db := stdlib.OpenDBFromPool(through)
		for driver, send := range map[string]func(...schemas.Event) error{
			"pgx": func(events ...schemas.Event) error { return publish(t.Context(), through, events...) },
			"sql": func(events ...schemas.Event) error {
				tx, err := db.BeginTx(t.Context(), nil)
				rig.Check(t, err)
				return errors.Join(producer.PublishSQL(t.Context(), tx, events...), tx.Commit())
			},
		} {
			var events []schemas.Event
			var want []producertest.Event
			for i, headers := range []map[string]string{nil, {awkward: awkward}, nil, {awkward: awkward}} {
				id := fmt.Sprint(mode, driver, i, awkward)
				events = append(events, producer.With(bare{awkward + "\x00\n"}, producer.Meta{ID: id, Key: "NULL", AggregateType: "note", Headers: headers}))
				want = append(want, producertest.Event{Type: "Bare", Version: 2, ID: id, Key: "NULL", Headers: headers, Fields: producertest.Fields{"text": awkward + "\x00\n"}})
			}
			rig.Check(t, errors.Join(send(events[0]), send(events[1]), send(events[2:]...), send()))
			outbox.Expect(want...)
		}
		rig.Check(t, db.Close())
	}
}

type statementCounter struct{ n int }

func (c *statementCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.n++
	return ctx
}
func (*statementCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestManyEventsTakeOneStatementAndGetOrderedIDs(t *testing.T) {
	pool, counter := database(t), &statementCounter{}
	outbox, config := producertest.Watch(t, pool), pool.Config()
	config.ConnConfig.Tracer = counter
	traced, err := pgxpool.NewWithConfig(t.Context(), config)
	rig.Check(t, err)
	defer traced.Close()

	event := booking("")
	rig.Check(t, publish(t.Context(), traced, slices.Repeat([]schemas.Event{&event}, 10_000)...))
	got := outbox.Take()
	if counter.n != 3 || len(got) != 10_000 || event.EventID != "" {
		t.Fatalf("%d statements with BEGIN and COMMIT, %d rows, and the caller's id is %q", counter.n, len(got), event.EventID)
	}
	for i, e := range got {
		if e.Fields["eventId"] != e.ID || e.Key != "r-73" || e.Fields["inicio"] != "2026-09-24T08:00:00Z" || i > 0 && e.ID <= got[i-1].ID {
			t.Fatalf("row %d is %+v", i, e)
		}
	}
}

func TestFailedPublishCannotBeCommitted(t *testing.T) {
	pool := database(t)
	rig.Check(t, publish(t.Context(), pool, booking("taken")))
	outbox := producertest.Watch(t, pool)
	changed := func(change func(*campus.AulaReservada)) schemas.Event {
		e := booking("e")
		change(&e)
		return e
	}
	with := func(meta producer.Meta) schemas.Event { return producer.With(booking("e"), meta) }
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()

	for want, event := range map[string]schemas.Event{
		"field aulaId: the text is not valid UTF-8":    changed(func(e *campus.AulaReservada) { e.AulaID = "\xff" }),
		"field fin: timestamp-micros keeps 6 digits":   changed(func(e *campus.AulaReservada) { e.Fin = e.Fin.Add(1) }),
		"key field, and is empty":                      changed(func(e *campus.AulaReservada) { e.ReservaID = "" }),
		"too large":                                    changed(func(e *campus.AulaReservada) { e.AulaID = strings.Repeat("a", envelope.MaxRecordBytes) }),
		"an id is up to 512 bytes":                     booking(strings.Repeat("e", 513)),
		"already in the outbox":                        booking("taken"),
		"field eventId: it is the contract's id field": with(producer.Meta{ID: "other"}),
		"field reservaId: it is the contract's key":    with(producer.Meta{Key: "other"}),
		`header "CE_Source" is reserved`:               with(producer.Meta{Headers: map[string]string{"CE_Source": "x"}}),
		`header "h" needs a name and a value of UTF-8`: with(producer.Meta{Headers: map[string]string{"h": "\xff"}}),
		"names no topic":                               bare{},
		"is not a topic name":                          producer.With(bare{}, producer.Meta{AggregateType: "a b"}),
		"the event is nil":                             nil,
		"nil pointer":                                  (*bare)(nil),
		"context canceled":                             booking("e"),
	} {
		ctx := t.Context()
		if want == "context canceled" {
			ctx = ended
		}
		tx, err := pool.Begin(t.Context())
		rig.Check(t, err)
		_, err = tx.Exec(t.Context(), "INSERT INTO changes VALUES (1)")
		rig.Check(t, err)
		err, commit := producer.Publish(ctx, tx, booking("good"), event), tx.Commit(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || commit == nil {
			t.Errorf("Publish gave %v and Commit %v, want %q", err, commit, want)
		}
		if _, ok := errors.AsType[*schemas.FieldError](err); strings.HasPrefix(want, "field") && !ok || errors.Is(err, producer.ErrTooLarge) != (want == "too large") {
			t.Errorf("%v wraps the wrong error", err)
		}

		sqlTx, err := db.BeginTx(t.Context(), nil)
		rig.Check(t, err)
		if err, commit := producer.PublishSQL(ctx, sqlTx, event), sqlTx.Commit(); err == nil || commit == nil {
			t.Errorf("%s: PublishSQL gave %v and Commit %v", want, err, commit)
		}
	}
	outbox.Expect()
	var changes int
	rig.Check(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM changes").Scan(&changes))
	if changes != 0 {
		t.Errorf("%d changes were committed without their events", changes)
	}
}

func TestSavepointRecoversFromFailedPublish(t *testing.T) {
	pool, ctx := database(t), t.Context()
	outbox := producertest.Watch(t, pool)
	rig.Check(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if pgx.BeginFunc(ctx, tx, func(inner pgx.Tx) error { return producer.Publish(ctx, inner, bare{}) }) == nil {
			t.Error("a bad event was accepted")
		}
		return producer.Publish(ctx, tx, booking("e"))
	}))
	if got := outbox.Take(); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestTraceContextIsStored(t *testing.T) {
	pool := database(t)
	outbox := producertest.Watch(t, pool)
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	ctx := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": parent, "tracestate": "a=b"})
	event := producer.With(producer.With(bare{}, producer.Meta{AggregateType: "note"}), producer.Meta{ID: "e", Headers: map[string]string{"tenant": "t"}})
	rig.Check(t, publish(ctx, pool, event))
	outbox.Expect(producertest.Event{
		Type: "Bare", ID: "e", Key: "e", Fields: producertest.Fields{"text": ""},
		Headers: map[string]string{"traceparent": parent, "tracestate": "a=b", "tenant": "t"},
	})
}

func TestMissingOutboxNamesTheRemedy(t *testing.T) {
	if err := publish(t.Context(), rig.Pool(t, rig.Database(t)), booking("e")); err == nil || !strings.Contains(err.Error(), "postern migrate") {
		t.Errorf("got %v", err)
	}
}

func TestDecimalAndDateAreColumnValues(t *testing.T) {
	amount, day := schemas.MustDecimal("-12345678901234567890.10"), schemas.Date{Year: 2024, Month: 2, Day: 29}
	var gotAmount schemas.Decimal
	var gotDay schemas.Date
	rig.Check(t, rig.Pool(t, rig.Database(t)).QueryRow(t.Context(), "SELECT $1::numeric, $2::date", amount, day).Scan(&gotAmount, &gotDay))
	if gotAmount != amount || gotDay != day {
		t.Errorf("got %v and %v", gotAmount, gotDay)
	}
}

// BenchmarkTransaction alternates Publish with a hand-written INSERT of ready-made JSON, so that
// both meet the same table and the same load, and reports the ratio of their rates.
func BenchmarkTransaction(b *testing.B) {
	pool, ctx := database(b), b.Context()
	ways := [2]func(tx pgx.Tx, id string) error{
		func(tx pgx.Tx, id string) error { return producer.Publish(ctx, tx, booking(id)) },
		func(tx pgx.Tx, id string) error {
			_, err := tx.Exec(ctx, `INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload) VALUES ($1, 'AulaReservada', $2, 'AulaReservada', $3)`,
				id, "r-73", `{"tipo":"AulaReservada","version":1,"eventId":"`+id+`","reservaId":"r-73","aulaId":"a-12","inicio":"2026-09-24T08:00:00Z","fin":"2026-09-24T09:00:00Z"}`)
			return err
		},
	}
	var spent [2]time.Duration
	for b.Loop() {
		for i, way := range ways {
			start := time.Now()
			rig.Check(b, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return way(tx, producer.NewID()) }))
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "x-INSERT-rate")
}
