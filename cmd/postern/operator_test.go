package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

// desk is a service with one contract, as its operator sees it.
type desk struct {
	t                                    *testing.T
	database, registry, contracts, topic string
	pool                                 *pgxpool.Pool
}

func newDesk(t *testing.T) *desk {
	d := &desk{t: t, database: rig.Database(t), registry: registrytest.Start(t), contracts: t.TempDir(), topic: rig.Name(t)}
	d.pool = rig.Pool(t, d.database)
	d.writeContract(1, d.topic, "")
	d.run(0, "", "migrate")
	return d
}

func (d *desk) writeContract(version int, topic, settings string) {
	schemasWrite(d.t, d.contracts, fmt.Sprintf("v%d.avsc", version), fmt.Sprintf(`{"type": "record", "name": "Counted", "namespace": "v%[1]d",
		"postern": {"topic": %[2]q, "version": %[1]d%[3]s}, "fields": [{"name": "n", "type": "int"}]}`, version, topic, settings))
}

func (d *desk) command(args ...string) rig.Command {
	return rig.Command{Path: rig.Postern(d.t), Args: args, Env: []string{
		"POSTERN_DATABASE=" + d.database, "POSTERN_BROKERS=" + strings.Join(rig.Brokers(d.t), ","),
		"POSTERN_REGISTRY=" + d.registry, "POSTERN_CONTRACTS=" + d.contracts,
		"POSTERN_PATIENCE=" + rig.Patience.String(), "POSTERN_TIMEOUT=" + rig.Patience.String(),
	}}
}

// run wants an exit code, and a text in one of the outputs.
func (d *desk) run(code int, text string, args ...string) string {
	d.t.Helper()
	got := rig.Run(d.t, d.command(args...))
	if got.Code != code || !strings.Contains(got.Stdout+got.Stderr, text) {
		d.t.Fatalf("%q: want exit %d and %q, got %+v", args, code, text, got)
	}
	return got.Stdout
}

func deskJSON[T any](d *desk, args ...string) (report T) {
	d.t.Helper()
	rig.Check(d.t, json.Unmarshal([]byte(rig.Run(d.t, d.command(append(args, "--json")...)).Stdout), &report))
	return report
}

func (d *desk) startRelay(args ...string) *rig.Process {
	return rig.Start(d.t, d.command(append([]string{"relay", "--source=shop", "--unsigned", "--partitions=2"}, args...)...))
}

func (d *desk) exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.pool.Exec(d.t.Context(), sql, args...)
	rig.Check(d.t, err)
}

func (d *desk) publish(id, key, payload string) {
	d.exec("INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload) VALUES ($1, 'counter', $2, 'Counted', $3)", id, key, payload)
}

// consume runs a consumer until stop is called or the test ends.
func (d *desk) consume(name string, handle func(id string) error) (c *consumer.Consumer, stop func()) {
	c, err := consumer.New(d.pool, consumer.Config{Name: name, Trust: consumer.TrustUnsigned("shop"), Logger: slog.New(slog.DiscardHandler)})
	rig.Check(d.t, err)
	consumer.HandleRaw(c, d.topic, func(_ context.Context, _ pgx.Tx, m consumer.Message[consumer.Raw]) error { return handle(m.ID) })
	ctx, cancel := context.WithCancel(d.t.Context())
	ended, brokers := make(chan struct{}), rig.Brokers(d.t)
	go func() {
		defer close(ended)
		if err := c.Run(ctx, consumer.KafkaConfig{Brokers: brokers}); err != nil {
			d.t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-ended
	}
	d.t.Cleanup(stop)
	return c, stop
}

func (d *desk) awaitStatus(what string, holds func(pipeline.Snapshot) bool) (snap pipeline.Snapshot) {
	d.t.Helper()
	rig.Eventually(d.t, what, func() bool {
		snap = deskJSON[pipeline.Snapshot](d, "status")
		return holds(snap)
	})
	return snap
}

func (d *desk) awaitRelay(what string, holds func(pipeline.Relay) bool) {
	d.t.Helper()
	d.awaitStatus(what, func(s pipeline.Snapshot) bool {
		return len(s.Databases[0].Relays) == 1 && holds(s.Databases[0].Relays[0])
	})
}

func (d *desk) awaitParked(count int, args ...string) (events []pipeline.Parked) {
	d.t.Helper()
	rig.Eventually(d.t, fmt.Sprint(count, " events are parked"), func() bool {
		events = deskJSON[pipeline.ParkedPage](d, append([]string{"parked", "list"}, args...)...).Events
		return len(events) == count
	})
	return events
}
