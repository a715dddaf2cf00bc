package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/seal"
	"github.com/postern/postern/internal/seal/sealtest"
)

// A parcel is a message from the real relay or webhook, which the test holds before the consumer sees it.
type parcel interface {
	clone() parcel
	changeRoom()
	set(field, value string) // an envelope header's name on Kafka, or "key"
	stripSignature()
	sign(key *keys.Private, at time.Time)
	misdirect() // to another topic or URL of the same consumer
	// deliver returns the HTTP status and body, and nothing for Kafka. It is safe for concurrent use.
	deliver() (string, error)
}

// interceptors put the test between a site's sender and its consumer. The function that they return
// gives the next parcel.
var interceptors = map[string]func(*site) func() parcel{"kafka": interceptRecords, "http": interceptCallbacks}

// interceptRecords acts as the mirror of the relay's topic.
func interceptRecords(s *site) func() parcel {
	mirror, other := rig.Topic(s.t, 2), rig.Topic(s.t, 2)
	file := filepath.Join(s.dir, "trust.yaml")
	text, err := os.ReadFile(file)
	rig.Check(s.t, err)
	rig.Check(s.t, os.WriteFile(file, fmt.Appendf(text, "mirrors: {%s: %s}\n", mirror, s.topic), 0o600))
	s.newConsumer()
	s.consume(mirror, other)
	client := rig.Client(s.t, rig.Brokers(s.t), kgo.ConsumeTopics(s.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.FetchMaxWait(100*time.Millisecond))
	return func() parcel { return &recordParcel{*s.nextRecord(client), s, client, mirror, other} }
}

func (s *site) nextRecord(client *kgo.Client) *kgo.Record {
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	defer cancel()
	for {
		fetches := client.PollRecords(ctx, 1)
		rig.Check(s.t, fetches.Err())
		if fetches.NumRecords() > 0 {
			return fetches.Records()[0]
		}
	}
}

type recordParcel struct {
	kgo.Record
	site      *site
	client    *kgo.Client
	to, other string
}

func (p *recordParcel) clone() parcel {
	c := *p
	c.Headers = slices.Clone(p.Headers)
	return &c
}

func (p *recordParcel) changeRoom()     { p.Value = otherRoom(p.Value) }
func (p *recordParcel) stripSignature() { p.Headers, _, _ = seal.Split(p.Headers) }
func (p *recordParcel) misdirect()      { p.to = p.other }

func (p *recordParcel) set(field, value string) {
	if field == "key" {
		p.Key = []byte(value)
		return
	}
	p.Headers[slices.IndexFunc(p.Headers, func(h kgo.RecordHeader) bool { return h.Key == field })].Value = []byte(value)
}

func (p *recordParcel) sign(key *keys.Private, at time.Time) {
	p.stripSignature()
	p.Timestamp = at
	sealtest.Sign(key, at, &p.Record)
}

func (p *recordParcel) deliver() (string, error) {
	r := &kgo.Record{Topic: p.to, Partition: p.Partition, Key: p.Key, Value: p.Value, Headers: p.Headers}
	return "", p.client.ProduceSync(p.site.t.Context(), r).FirstErr()
}

func otherRoom(body []byte) []byte { return bytes.Replace(body, []byte("a-12"), []byte("a-13"), 1) }

// interceptCallbacks acts as the proxy at the receiver's public address.
func interceptCallbacks(s *site) func() parcel {
	caught := make(chan *callbackParcel, 1)
	mux := http.NewServeMux()
	behind := httptest.NewServer(mux)
	s.t.Cleanup(behind.Close)
	front := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		caught <- &callbackParcel{s, req.Header, body, "http://" + req.Host + req.URL.Path, behind.URL + "/inner"}
	}))
	s.t.Cleanup(front.Close)
	s.newConsumer()
	mux.Handle("POST /inner", s.consumer.Callbacks(consumer.CallbackConfig{PublicURL: front.URL + "/events"}))
	mux.Handle("POST /inner/other", s.consumer.Callbacks(consumer.CallbackConfig{PublicURL: front.URL + "/other"}))
	s.startWebhook("sender", "access="+front.URL+"/events")
	return func() parcel {
		rig.Eventually(s.t, "the webhook calls", func() bool { return len(caught) > 0 })
		return <-caught
	}
}

type callbackParcel struct {
	site       *site
	header     http.Header
	body       []byte
	public, to string
}

func (p *callbackParcel) clone() parcel {
	c := *p
	c.header = p.header.Clone()
	return &c
}

func (p *callbackParcel) changeRoom() { p.body = otherRoom(p.body) }
func (p *callbackParcel) misdirect()  { p.to += "/other" }

func (p *callbackParcel) stripSignature() {
	p.header.Del("Signature")
	p.header.Del("Signature-Input")
}

func (p *callbackParcel) set(field, value string) {
	p.header.Set(strings.NewReplacer("_", "-", "key", "postern-key").Replace(field), value)
}

func (p *callbackParcel) sign(key *keys.Private, at time.Time) {
	event, err := httpsig.ReadEvent(p.header)
	rig.Check(p.site.t, err)
	req := httptest.NewRequest(http.MethodPost, p.public, nil)
	rig.Check(p.site.t, httpsig.Sign(req, p.body, event, key, at))
	p.header = req.Header
}

func (p *callbackParcel) deliver() (string, error) {
	req, err := http.NewRequestWithContext(p.site.t.Context(), http.MethodPost, p.to, bytes.NewReader(p.body))
	if err != nil {
		return "", err
	}
	req.Header = p.header.Clone()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body)), err
}

// intercepted is a site whose messages pass through the test's hands.
type intercepted struct {
	*site
	next                                func() parcel
	trusted, revoked, notices, stranger *keys.Private
}

func intercept(t *testing.T, transport string) *intercepted {
	s := &intercepted{site: newSite(t)}
	s.newKey("relay", s.source)
	s.trusted, s.revoked, s.notices, s.stranger = s.newKey("sender", s.source), s.newKey("revoked", s.source), s.newKey("notices", "notices"), keys.New(s.source)
	for _, name := range []string{"relay", "sender", "revoked"} {
		s.trust("trust.yaml", name, "AulaReservada")
	}
	s.postern("keys", "revoke", s.revoked.ID, "--trust", "trust.yaml")
	s.trust("trust.yaml", "notices", "aviso.entregado")
	s.trust("webhook.yaml", "relay", "AulaReservada")
	s.startRelay("relay")
	s.next = interceptors[transport](s.site)
	return s
}

// send delivers a parcel and checks its outcome; over HTTP, also the status and the reason in the answer.
func (s *intercepted) send(t *testing.T, p parcel, outcome string, status int) {
	t.Helper()
	s.expect(t, map[string]int64{outcome: 1}, func() {
		answer, err := p.deliver()
		rig.Check(t, err)
		if answer != "" && (!strings.HasPrefix(answer, fmt.Sprint(status)) || status >= 400 && !strings.Contains(answer, `"code":"`+outcome+`"`)) {
			t.Errorf("the answer is %s, want %d for %s", answer, status, outcome)
		}
	})
}

// sendHonest shows that the next event of the same key still applies.
func (s *intercepted) sendHonest(t *testing.T) {
	t.Helper()
	id := s.publish(0)
	s.send(t, s.next(), wasApplied, http.StatusCreated)
	s.awaitOnce(t, id)
}

func eventTime(p parcel, at time.Time) { p.set(envelope.Time, at.UTC().Format(time.RFC3339)) }
