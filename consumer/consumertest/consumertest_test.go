package consumertest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/consumer/consumertest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas"
	"github.com/postern/postern/schemas/campus"
)

func TestMain(m *testing.M) { rig.Main(m) }

func cancellation(id, key string) campus.ReservaCancelada {
	return campus.ReservaCancelada{EventID: id, ReservaID: key}
}

func TestEventsGoThroughTheRealInbox(t *testing.T) {
	c, err := consumer.New(rig.Pool(t, rig.Database(t)), consumer.Config{Name: "doors", Trust: consumer.TrustUnsigned()})
	rig.Check(t, err)
	errRefused := errors.New("refused")
	var calls []string
	consumer.HandleBatch(c, func(_ context.Context, _ pgx.Tx, ms []consumer.Message[campus.ReservaCancelada]) error {
		var call []string
		for _, m := range ms {
			if m.Key == "bad" {
				return errRefused
			}
			m.Reply(200, []byte(m.ID))
			call = append(call, fmt.Sprintf("%s/%s/%s%s", m.Producer, m.ID, m.Key, m.Header("h")))
		}
		calls = append(calls, strings.Join(call, " "))
		return nil
	})
	consumer.HandleTombstone(c, func(_ context.Context, _ pgx.Tx, m consumer.Message[consumer.Tombstone]) error {
		calls = append(calls, "forget "+m.Key)
		return nil
	})
	in := consumertest.New(t, c)

	if _, err := in.Try(cancellation("e-1", "a"), cancellation("e-2", "bad")); !errors.Is(err, errRefused) {
		t.Fatalf("got %v, want the handler's error", err)
	}
	in.Deliver(cancellation("e-1", "a"), consumertest.Tombstone("a"), cancellation("e-2", "b"), new(cancellation("e-3", "a")))
	results := in.Deliver(cancellation("e-1", "a"),
		consumertest.With(cancellation("e-1", "a"), consumertest.Meta{Producer: "other", Key: "k", Headers: map[string]string{"h": "!"}}))
	if want := []string{"test/e-1/a test/e-2/b", "forget a", "test/e-3/a", "other/e-1/k!"}; !slices.Equal(calls, want) {
		t.Errorf("the calls were %q, want %q", calls, want)
	}
	if !results[0].Duplicate || string(results[0].Body) != "e-1" || results[1].Duplicate {
		t.Errorf("the results are %+v", results)
	}

	for want, event := range map[string]schemas.Event{
		"refused as conflict": cancellation("e-1", "z"),
		"has no handler":      campus.AvisoEntregado{},
		"breaks its contract": cancellation("e-9", "\xff"),
	} {
		if _, err := in.Try(event); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
