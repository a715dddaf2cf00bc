package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/postern/postern/internal/rig"
)

// testCrash kills a consumer's process between its commit and what follows that: the HTTP answer, or
// the group's offset in Kafka.
func (s *direct) testCrash(t *testing.T) {
	rig.Eventually(t, "all so far is acknowledged", s.acknowledged)
	s.stopReceiver()
	self, err := os.Executable()
	rig.Check(t, err)
	settings, err := json.Marshal(s.receiver)
	rig.Check(t, err)
	doomed := rig.Start(t, rig.Command{Path: self, Env: []string{doomedVariable + "=" + string(settings)}})

	id := s.publish(0)
	doomed.WaitFor(t, frozenLine)
	doomed.Kill()
	if code := doomed.Wait(t); code != -1 || s.effects(id) != "a-12" || s.acknowledged() {
		t.Fatalf("the kill missed its moment: exit %d, effects %q, acknowledged %t", code, s.effects(id), s.acknowledged())
	}

	// The webhook sends the event again. On Kafka the offset in the database has passed it.
	want := map[string]int64{}
	if s.receiver.Listen != "" {
		want[wasDuplicate] = 1
	}
	s.newConsumer()
	s.expect(t, want, func() {
		s.stopReceiver = s.receive()
		rig.Eventually(t, "the event is acknowledged", s.acknowledged)
	})
	s.publishHonest(t)
	s.awaitOnce(t, id)
}

// acknowledged reports whether the webhook has had an answer to every event, or else Kafka an offset past them.
func (s *direct) acknowledged() bool {
	if s.receiver.Listen != "" {
		var answered int
		rig.Check(s.t, s.outbox.QueryRow(s.t.Context(), "SELECT count(DISTINCT id) FROM postern.inbox").Scan(&answered))
		return answered == s.published
	}
	ends, err := s.admin.ListEndOffsets(s.t.Context(), s.topic)
	rig.Check(s.t, err)
	committed, err := s.admin.FetchOffsets(s.t.Context(), s.source)
	rig.Check(s.t, err)
	var lag int64
	ends.Each(func(end kadm.ListedOffset) { lag += end.Offset - committed[end.Topic][end.Partition].At })
	return lag == 0
}

const (
	doomedVariable = "E2E_DOOMED_RECEIVER"
	frozenLine     = "committed, and frozen"
)

// With doomedVariable set, the test binary is the consumer that testCrash kills.
func init() {
	if settings := os.Getenv(doomedVariable); settings != "" {
		log.Fatal(runDoomed(context.Background(), settings))
	}
}

func runDoomed(ctx context.Context, settings string) error {
	var r receiver
	if err := json.Unmarshal([]byte(settings), &r); err != nil {
		return err
	}
	config, err := pgxpool.ParseConfig(r.Database)
	if err != nil {
		return err
	}
	config.ConnConfig.Tracer = new(freezer)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	c, err := r.newConsumer(pool, slog.Default())
	if err != nil {
		return err
	}
	return r.run(ctx, c, slog.Default())
}

// freezer never returns from a COMMIT that succeeded after an effect, so that the kill cannot come late.
type freezer struct{ armed atomic.Bool }

func (f *freezer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	if query.SQL == insertEffect {
		f.armed.Store(true)
	}
	return ctx
}

func (f *freezer) TraceQueryEnd(_ context.Context, _ *pgx.Conn, result pgx.TraceQueryEndData) {
	if f.armed.Load() && result.CommandTag.String() == "COMMIT" {
		fmt.Println(frozenLine)
		select {}
	}
}
