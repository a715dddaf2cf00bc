package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/rig"
)

// TestAuthentic alters the real senders' messages, on both transports, before the consumer gets them.
func TestAuthentic(t *testing.T) {
	t.Parallel()
	for transport := range interceptors {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := intercept(t, transport)
			for _, f := range s.forgeries(transport) {
				t.Run(f.name, func(t *testing.T) { s.testForgery(t, f) })
			}
			t.Run("same id with other content", s.testConflict)
			t.Run("fifty duplicates at once", s.testDuplicates)
			t.Run("stale event", s.testStale)
		})
	}
}

type forgery struct {
	name   string
	change func(parcel)
	reason string
	status int
}

func (s *intercepted) forgeries(transport string) []forgery {
	const refused, forbidden = http.StatusUnauthorized, http.StatusForbidden
	set := func(field, value string) func(parcel) { return func(p parcel) { p.set(field, value) } }
	all := []forgery{
		{"changed body", parcel.changeRoom, "bad-signature", refused},
		{"changed id", set(envelope.EventID, "evt-forged"), "bad-signature", refused},
		{"changed type", set(envelope.Type, "ReservaCancelada"), "bad-signature", refused},
		{"changed version", set(envelope.Version, "2"), "bad-signature", refused},
		{"changed key", set("key", "r-74"), "bad-signature", refused},
		{"changed fingerprint", set(envelope.Fingerprint, "other"), "bad-signature", refused},
		{"changed time", func(p parcel) { eventTime(p, time.Now().Add(-time.Minute)) }, "bad-signature", refused},
		{"replayed elsewhere", parcel.misdirect, "bad-signature", refused},
		{"no signature", parcel.stripSignature, "no-signature", refused},
		{"unknown producer", set(envelope.Source, "nobody"), "unknown-producer", refused},
		{"unknown key", func(p parcel) { p.sign(s.stranger, time.Now()) }, "unknown-key", refused},
		{"another producer's key", func(p parcel) { p.sign(s.notices, time.Now()) }, "unknown-key", refused},
		{"revoked key", func(p parcel) { p.sign(s.revoked, time.Now()) }, "revoked-key", refused},
		{"signed in the future", func(p parcel) { p.sign(s.trusted, time.Now().Add(time.Hour)) }, "future", refused},
		{"event in the future", func(p parcel) {
			eventTime(p, time.Now().Add(time.Hour))
			p.sign(s.trusted, time.Now())
		}, "future", http.StatusUnprocessableEntity},
		{"notices confirms a booking", func(p parcel) {
			p.set(envelope.Source, "notices")
			p.sign(s.notices, time.Now())
		}, "not-permitted", forbidden},
	}
	if transport == "http" { // on Kafka an old signature is a backlog
		all = append(all, forgery{"signed before the window", func(p parcel) { p.sign(s.trusted, time.Now().Add(-7*time.Minute)) }, "expired", refused})
	}
	return all
}

// testForgery sends the forgery first, so that it could use up the honest event's id or hold back its key.
func (s *intercepted) testForgery(t *testing.T, f forgery) {
	id := s.publish(0)
	honest := s.next()
	forged := honest.clone()
	f.change(forged)
	s.send(t, forged, f.reason, f.status)
	if got := s.effects(id) + s.effects("evt-forged"); got != "" {
		t.Errorf("the forgery booked %q", got)
	}
	s.send(t, honest, wasApplied, http.StatusCreated)
	s.awaitOnce(t, id)
}

func (s *intercepted) testConflict(t *testing.T) {
	id := s.publish(0)
	p := s.next()
	s.send(t, p, wasApplied, http.StatusCreated)
	p.changeRoom()
	p.set(envelope.Fingerprint, "other")
	p.sign(s.trusted, time.Now())
	s.send(t, p, "conflict", http.StatusConflict)
	s.awaitOnce(t, id)

	kept, err := parked.List(t.Context(), s.inbox, parked.Filter{ID: id, Code: "conflict"}, 2)
	if err != nil || len(kept) != 1 {
		t.Fatalf("kept %v, %v", kept, err)
	}
	if whole, err := parked.Get(t.Context(), s.inbox, kept[0].Seq); err != nil || !strings.Contains(string(whole.Payload), "a-13") {
		t.Errorf("kept %q, %v", whole.Payload, err)
	}
	s.sendHonest(t)
}

func (s *intercepted) testDuplicates(t *testing.T) {
	id := s.publish(0)
	p := s.next()
	answers := make([]string, 50)
	s.expect(t, map[string]int64{wasApplied: 1, wasDuplicate: 49}, func() {
		var senders sync.WaitGroup
		for i := range answers {
			senders.Go(func() {
				var err error
				if answers[i], err = p.deliver(); err != nil {
					t.Error(err)
				}
			})
		}
		senders.Wait()
	})
	for _, answer := range answers {
		if answer != answers[0] || answer != "" && !strings.HasPrefix(answer, "201 effect ") {
			t.Fatalf("the answers differ, or are not the handler's: %q and %q", answers[0], answer)
		}
	}
	s.awaitOnce(t, id)
	s.sendHonest(t)
}

// testStale replays an event that the inbox has forgotten, with its signature still good.
func (s *intercepted) testStale(t *testing.T) {
	const month = 30 * 24 * time.Hour
	id := s.publish(0)
	p := s.next()
	eventTime(p, time.Now().Add(-month))
	p.sign(s.trusted, time.Now())
	s.send(t, p, wasApplied, http.StatusCreated)

	s.exec(s.inbox, "UPDATE postern.inbox SET claimed_at = event_time")
	s.exec(s.inbox, "DELETE FROM postern.inbox_sweep")
	rig.Eventually(t, "the event is pruned", func() bool {
		_, _, err := inbox.Inbox(s.source).Prune(t.Context(), s.inbox, month/2)
		rig.Check(t, err)
		var pruned bool
		rig.Check(t, s.inbox.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM postern.inbox_horizon)").Scan(&pruned))
		return pruned
	})
	s.send(t, p, "stale", http.StatusUnprocessableEntity)
	s.awaitOnce(t, id)
	s.sendHonest(t)
}
