package console

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

func TestContractPages(t *testing.T) {
	registries := map[string]func(testing.TB) string{"embedded": registrytest.Start}
	if rig.Long() {
		registries["Apicurio"] = rig.NewApicurio
	}
	for name, registry := range registries {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, registry(t))
			s.await("/contracts", "2 contracts", "Placed version 1 deprecated", "Placed version 2 not registered", "4 fields · 2 revisions")
			s.await("/contracts?q=DESCRIPCION+sku+shop.v2", "1 of 2 contracts")
			s.await("/contracts?q=absent&page=-3", "No contract has all of these words")
			page := link("/contract", "name", s.subject)
			s.await(page, "id string key", "sku string The article.", "Line is described above", `"at": "2026-`,
				"From revision 1 to revision 2", "safe note field added", "Still read by "+s.group, "version 2 "+s.topic+".v2")
			s.await(page+"&against=v2", "From revision 2 to version 2", "Changes 1 breaking", "breaking at type changed from timestamp-millis to timestamp-micros")
			s.await("/contract?name=shop.v2.Placed", "From version 1 to file v2.avsc", "No consumer group")
			for _, path := range []string{"/contract", "/contract?name=a/../b%3Fc", page + "&revision=9", "/static/absent", "/absent"} {
				if status, words := s.read(path, nil); status != http.StatusNotFound {
					t.Errorf("%s: %d %s", path, status, words)
				}
			}
		})
	}
}

func TestVerdicts(t *testing.T) {
	s := newShop(t, registrytest.Start(t))
	for _, c := range []struct{ name, as, text, want string }{
		{s.subject, "payload", "\uFEFF" + `{"at": "2026-09-24T10:00:00+02:00",` + "\r\n" + `"lines": []}`, `"at": "2026-09-24T08:00:00Z"`},
		{s.subject, "payload", `{"at": "2026-09-24T10:00:00Z", "lines": [{"sku": 1}]}`, "Refused field lines[0].sku"},
		{s.subject, "payload", strings.Repeat("[", 100_000), "Refused"},
		{s.subject, "payload", strings.Repeat("x", maxPasted), "Paste at most 1 MB"},
		{"", "payload", `{}`, "Choose the contract"},
		{"absent", "payload", `{}`, "neither the registry nor the contracts folder has it"},
		{"", "schema", `"string"`, "A valid schema"},
		{"", "schema", `{"type": "enum", "name": "E", "symbols": ["a"], "postern": {}}`, "Not a valid"},
		{"", "schema", `{"type": "array", "items": "int", "postern": {}}`, "Not a valid"},
		{s.subject, "schema", `{"type": "record"`, "Not a valid schema"},
		{s.subject, "schema", placed(1, "no topic", "", "millis", note), "Not a valid contract"},
		{s.subject, "schema", placed(1, s.topic, "", "millis", note+`, {"name": "gift", "type": ["null", "Line"], "default": null}`), "Safe No reader"},
		{s.subject, "schema", placed(1, s.topic, "", "micros", note), "Breaking 1 change would"},
		{s.subject, "schema", placed(1, "elsewhere", "", "millis", note), "Breaking 1 change would"},
		{s.subject, "schema", placed(1, s.topic, "", "millis", `, {"name": "note", "type": "string"}`), "(against revision 1)"},
		{s.subject, "schema", placed(2, "elsewhere", "", "micros", note), "Another version: 2"},
	} {
		if _, words := s.read("/check", url.Values{"name": {c.name}, "as": {c.as}, "text": {c.text}}); !strings.Contains(words, c.want) {
			t.Errorf("%.80s: want %q in %.2500s", c.text, c.want, words)
		}
	}
}

func TestParkedEventsComeWithTheirCommandsAndWithoutPayloads(t *testing.T) {
	s := newShop(t, registrytest.Start(t))
	command := "postern parked retry 1 --payload fixed.json --database " + pipeline.NameDatabase(s.pool).Address
	if words := s.await("/parked", "Failed 26", command, "Later events"); strings.Contains(words, "private") || strings.Contains(words, "event-25") {
		t.Error(words)
	}
	s.await("/parked?after0=25", "event-25")
	s.await("/parked?view=waiting", "No waiting events")
	s.await("/parked?owner=consumer:other", "Failed 0")
}

func TestEveryPageOutlivesEveryPart(t *testing.T) {
	down := rig.NewProxy(t, rig.FreeAddr(t))
	down.Refuse()
	s := start(t, &pipeline.Sources{
		Databases: []*pgxpool.Pool{rig.Pool(t, "postgres://me@"+down.Addr()+"/shop")}, Kafka: kadm.NewClient(rig.Client(t, []string{down.Addr()}, kgo.RequestRetries(0))),
		Registry: client(t, "http://"+down.Addr()), ContractsDir: rig.Path(t, "schemas/campus"),
	})
	s.await("/", "Kafka cannot be read", "The registry cannot be read", "Database shop cannot be read", "campus.reservas.v1 cannot be read")
	s.await("/contracts", "This list may be old or incomplete", "AulaReservada")
	s.await("/contract?name=campus.reservas.v1.AulaReservada", "aulaId", "Not known without Kafka")
	s.await("/contract?name=other", "Bad Gateway")
	s.await("/parked", "Database shop cannot be read")

	s = start(t, &pipeline.Sources{})
	s.await("/", "Give --brokers", "No readings yet")
	s.await("/contracts", "There are no contracts to show")
	s.await("/parked", "Parked events are read from")
}

func fill(t testing.TB, address string, count int) {
	registry, err := sr.NewClient(sr.URLs(address))
	rig.Check(t, err)
	var group errgroup.Group
	group.SetLimit(4)
	for i := range count {
		group.Go(func() error {
			schema := strings.Replace(placed(1, "orders", "", "millis", note), "Placed", fmt.Sprintf("Placed%05d", i), 1)
			_, err := registry.RegisterSchema(t.Context(), fmt.Sprintf("team/%05d-value", i), sr.Schema{Schema: schema}, -1, -1)
			return err
		})
	}
	rig.Check(t, group.Wait())
}

func TestTheCatalogueOpensBeforeASlowRegistryHasGivenItsSchemas(t *testing.T) {
	address, err := url.Parse(registrytest.Start(t))
	rig.Check(t, err)
	fill(t, address.String(), 2*entriesPerPage+1)
	var released atomic.Bool
	slow := registrytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/schemas": // as on registries that cannot list them
			http.NotFound(w, r)
		case r.URL.Path == "/subjects" || rig.Poll(r.Context(), "the release", released.Load) == nil:
			httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
		}
	}))
	s := start(t, &pipeline.Sources{Registry: client(t, slow)})
	s.await("/contracts?page=3", "team/00100-value", "101 contracts", "still being read")
	released.Store(true)
	s.await("/contracts?q=sku+placed0009", "10 of 101 contracts")
	s.await(link("/contract", "name", "team/00100-value"), "Placed00100", "Topic team/00100")
}

// BenchmarkCatalogue opens the catalogue of a console that has just started, and of one that has read the registry.
func BenchmarkCatalogue(b *testing.B) {
	for _, count := range []int{200, 2000} {
		address := registrytest.Start(b)
		fill(b, address, count)
		b.Run(fmt.Sprint("cold/", count), func(b *testing.B) {
			for b.Loop() {
				start(b, &pipeline.Sources{Registry: client(b, address)}).await("/contracts", "4 fields")
			}
		})
		b.Run(fmt.Sprint("search/", count), func(b *testing.B) {
			s := start(b, &pipeline.Sources{Registry: client(b, address)})
			s.await("/contracts", "4 fields")
			for b.Loop() {
				s.await("/contracts?q=article", "4 fields")
			}
		})
	}
}

func TestPlotsShowRatesAndLeaveGaps(t *testing.T) {
	h, began := newHistory(), time.Now()
	// An old reading, steady writes, an outage, and a topic that was made again.
	for _, reading := range []struct{ second, written int64 }{{-1000, -1}, {0, 0}, {10, 100}, {20, 300}, {30, -1}, {40, 400}, {50, 10}, {60, 60}} {
		topic := pipeline.Topic{Name: "orders", Partitions: 1, Written: reading.written}
		if reading.written < 0 {
			topic.Error = "no leader"
		}
		h.add(&pipeline.Snapshot{At: began.Add(time.Duration(reading.second) * time.Second), Topics: []pipeline.Topic{topic}})
	}
	_, samples := h.now()
	want := plot{Top: "20", Middle: "10", Span: "60 s ago", Lines: []line{{
		Name: "orders", Now: "5", Path: "M16.7,50.0 33.3,0.0 h0M100.0,75.0 h0", Area: "M16.7,50.0 33.3,0.0 V100H16.7ZM100.0,75.0 V100H100.0Z",
	}}}
	if diff := cmp.Diff(want, newPlot("", "", counted, samples, func(s sample) map[string]float64 { return s.topicRate })); diff != "" {
		t.Error(diff)
	}
}

func TestASlotThatKeepsUpHidesNoNamesake(t *testing.T) {
	h := newHistory()
	h.add(&pipeline.Snapshot{Databases: []pipeline.Database{
		{Relays: []pipeline.Relay{{Slot: "debezium", LagBytes: 900}}}, {Relays: []pipeline.Relay{{Slot: "debezium", LagBytes: 1}}},
	}})
	if _, samples := h.now(); samples[0].relayLag["debezium"] != 900 {
		t.Errorf("the plot shows %v", samples[0].relayLag)
	}
}
