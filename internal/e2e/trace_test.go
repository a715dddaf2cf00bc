package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/monitor"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/producer"
	"github.com/postern/postern/schemas/campus"
)

// collector stands in for an OpenTelemetry collector.
type collector struct {
	mu    sync.Mutex
	spans map[string]exported // by id
}

type exported struct{ service, name, trace, parent string }

func (c *collector) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var data tracepb.TracesData // the same on the wire as an export request
	body, _ := io.ReadAll(req.Body)
	if req.URL.Path != "/v1/traces" || proto.Unmarshal(body, &data) != nil {
		http.Error(w, "not OTLP", http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range data.GetResourceSpans() {
		var service string
		for _, attribute := range resource.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				c.spans[hex.EncodeToString(span.GetSpanId())] = exported{
					service, span.GetName(), hex.EncodeToString(span.GetTraceId()), hex.EncodeToString(span.GetParentSpanId()),
				}
			}
		}
	}
}

// lineage names a span and its ancestors in its trace, oldest first. It is empty until all have arrived.
func (c *collector) lineage(of trace.SpanContext) (names string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := of.SpanID().String(); id != ""; id = c.spans[id].parent {
		span := c.spans[id]
		if span.trace != of.TraceID().String() {
			return ""
		}
		names = span.service + ": " + span.name + " > " + names
	}
	return strings.TrimSuffix(names, " > ")
}

func TestOneTraceRunsFromPublishToHandlerAndCallback(t *testing.T) {
	spans := &collector{spans: map[string]exported{}}
	server := httptest.NewServer(spans)
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL) // the programs inherit it
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	t.Cleanup(monitor.Tracing(t.Context(), "service"))
	t.Cleanup(func() { otel.SetTracerProvider(noop.NewTracerProvider()) })

	s := newSite(t)
	s.newKey("key", s.source)
	s.trust("webhook.yaml", "key", "AulaReservada")
	handled := map[string]chan trace.SpanContext{"kafka": make(chan trace.SpanContext, 8), "http": make(chan trace.SpanContext, 8)}
	receiver := func(transport string) *consumer.Consumer {
		trust, err := consumer.LoadTrust(filepath.Join(s.dir, "webhook.yaml"))
		rig.Check(t, err)
		c, err := consumer.New(s.inbox, consumer.Config{Name: s.source + transport, Trust: trust})
		rig.Check(t, err)
		consumer.Handle(c, func(ctx context.Context, _ pgx.Tx, _ consumer.Message[campus.AulaReservada]) error {
			handled[transport] <- trace.SpanContextFromContext(ctx)
			return nil
		})
		return c
	}
	s.consumer = receiver("kafka")
	s.consume(s.topic)
	endpoint := httptest.NewUnstartedServer(nil)
	url := "http://" + endpoint.Listener.Addr().String() + "/events"
	endpoint.Config.Handler = receiver("http").Callbacks(consumer.CallbackConfig{PublicURL: url})
	endpoint.Start()
	t.Cleanup(endpoint.Close)
	s.startRelay("key")
	s.startWebhook("key", "access="+url)

	ctx, request := otel.Tracer("test").Start(t.Context(), "confirm")
	start := time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC)
	rig.Check(t, pgx.BeginFunc(ctx, s.outbox, func(tx pgx.Tx) error {
		return producer.Publish(ctx, tx, campus.AulaReservada{
			Tipo: "AulaReservada", Version: 1, EventID: "evt-73", ReservaID: "r-73", AulaID: "a-12", Inicio: start, Fin: start.Add(time.Hour),
		})
	}))
	request.End()

	for transport, want := range map[string]string{
		"kafka": "service: confirm > service: process AulaReservada",
		"http":  "service: confirm > postern: POST access > service: process AulaReservada",
	} {
		rig.Eventually(t, "the handler runs over "+transport, func() bool { return len(handled[transport]) > 0 })
		handler := <-handled[transport]
		if handler.TraceID() != request.SpanContext().TraceID() {
			t.Fatalf("over %s the handler is in trace %s, want %s", transport, handler.TraceID(), request.SpanContext().TraceID())
		}
		rig.Eventually(t, "the collector has the trace", func() bool { return spans.lineage(handler) != "" })
		if got := spans.lineage(handler); got != want {
			t.Errorf("over %s the trace is %q, want %q", transport, got, want)
		}
	}
}

func TestTracingNeverStopsAProgram(t *testing.T) {
	for variable, warning := range map[string]string{
		"OTEL_TRACES_EXPORTER=zipkin": "otlp or none", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc": "http/protobuf",
		"OTEL_TRACES_EXPORTER=none": "", "OTEL_SDK_DISABLED=TRUE": "",
	} {
		env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + rig.FreeAddr(t), variable}
		result := rig.Run(t, rig.Command{Path: rig.Postern(t), Args: []string{"version"}, Env: env})
		if result.Code != 0 || !strings.Contains(result.Stderr, warning) || warning == "" && result.Stderr != "" {
			t.Errorf("with %s: exit %d and %q, want 0 and %q", variable, result.Code, result.Stderr, warning)
		}
	}
}
