package console

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/serve"
	"github.com/postern/postern/internal/subjects"
)

func TestMain(m *testing.M) { rig.Main(m) }

// markup would show as an element with the class planted, if any page took it for HTML.
const markup = `"></textarea></script><b class="planted">{{.}}</b>`

// site is a console that runs until the test ends.
type site struct {
	t   testing.TB
	url string
}

func start(t testing.TB, sources *pipeline.Sources) site {
	sources.Timeout = rig.Patience
	c := New(Config{Sources: sources, Interval: 200 * time.Millisecond, Log: slog.Default()})
	var running sync.WaitGroup
	running.Go(func() { c.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return site{t, registrytest.Serve(t, serve.Local(c))}
}

var tags = regexp.MustCompile(`(<[^>]*>|\s)+`)

// read returns a page's status and words. With a form, it posts it.
func (s site) read(path string, form url.Values) (int, string) {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[form == nil]
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(form.Encode()))
	rig.Check(s.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	rig.Check(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(s.t, err)
	return response.StatusCode, html.UnescapeString(tags.ReplaceAllString(string(body), " "))
}

// await returns a page's words, once they have all the texts.
func (s site) await(path string, texts ...string) (words string) {
	s.t.Helper()
	for _, text := range texts {
		rig.Eventually(s.t, fmt.Sprintf("%s shows %q", path, text), func() bool {
			if !strings.Contains(words, text) {
				_, words = s.read(path, nil)
			}
			return strings.Contains(words, text)
		})
	}
	return words
}

func client(t testing.TB, address string) *subjects.Client {
	registry, err := subjects.New(sr.URLs(address))
	rig.Check(t, err)
	return registry
}

// shop has two versions of a contract, two revisions of the first, a reader of it, and parked events.
type shop struct {
	site
	topic, subject, group string
	pool                  *pgxpool.Pool
}

const note = `, {"name": "note", "type": "string", "default": "", "doc": "La descripción."}`

func placed(version int, topic, settings, unit, more string) string {
	doc, _ := json.Marshal("An order. " + markup)
	return fmt.Sprintf(`{"type": "record", "name": "Placed", "namespace": "shop.v%[1]d", "doc": %[6]s,
		"postern": {"topic": %[2]q, "version": %[1]d, "key": "id"%[3]s}, "fields": [
		{"name": "id", "type": "string", "doc": %[6]s, "default": %[6]s},
		{"name": "at", "type": {"type": "long", "logicalType": "timestamp-%[4]s"}, "doc": "When."},
		{"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
			{"name": "sku", "type": "string", "doc": "The article."},
			{"name": "parts", "type": {"type": "array", "items": "Line"}, "default": []}]}}}%[5]s]}`, version, topic, settings, unit, more, doc)
}

func newShop(t *testing.T, registry string) shop {
	s := shop{topic: rig.Topic(t, 1), group: rig.Name(t), pool: rig.Pool(t, rig.Database(t))}
	s.subject = s.topic + "-shop.v1.Placed"
	sources := &pipeline.Sources{
		Databases: []*pgxpool.Pool{s.pool}, Kafka: kadm.NewClient(rig.Client(t, rig.Brokers(t))), Registry: client(t, registry), ContractsDir: t.TempDir(),
	}
	write := func(file, text string) {
		rig.Check(t, os.WriteFile(filepath.Join(sources.ContractsDir, file), []byte(text), 0o600))
	}
	for _, more := range []string{"", note} {
		write("v1.avsc", placed(1, s.topic, `, "deprecated": "2026-01-01"`, "millis", more))
		contracts, err := sources.Contracts()
		rig.Check(t, err)
		_, err = sources.Registry.Register(t.Context(), contracts[0], s.topic, true)
		rig.Check(t, err)
	}
	write("v2.avsc", placed(2, s.topic+".v2", "", "micros", note))

	var offsets kadm.Offsets
	offsets.AddOffset(s.topic, 0, 0, -1)
	rig.Eventually(t, "a group has offsets", func() bool { return sources.Kafka.CommitAllOffsets(t.Context(), s.group, offsets) == nil })
	_, err := s.pool.Exec(t.Context(), ddl.Script(ddl.All...)+`
		INSERT INTO postern.relays (slot, source, tables, publication, partitions)
		VALUES ('shop', 'shop', '{postern.outbox}', 'postern', '{"`+s.topic+`": 1}')`)
	rig.Check(t, err)
	events := make([]parked.Event, parkedPerPage+1)
	for i := range events {
		events[i] = parked.Event{
			Ref: parked.RefOf([]byte{byte(i)}), State: parked.Failed, Holds: true, Key: []byte(markup), ID: fmt.Sprint("event-", i),
			Type: markup, Code: "bad-payload", Reason: markup + strings.Repeat("x", 300), Payload: []byte("a private payload"),
		}
	}
	_, err = parked.Relay("shop").Park(t.Context(), s.pool, events)
	rig.Check(t, err)
	s.site = start(t, sources)
	return s
}
