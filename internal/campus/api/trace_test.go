package api

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

func TestARequestContinuesItsCallersTrace(t *testing.T) {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	const want = "4bf92f3577b34da6a3ce929d0e0e4736"
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	request.Header.Set("Traceparent", "00-"+want+"-00f067aa0ba902b7-01")
	var got string
	traced("GET /", func(_ http.ResponseWriter, r *http.Request) {
		got = trace.SpanContextFromContext(r.Context()).TraceID().String()
	})(httptest.NewRecorder(), request)
	if got != want {
		t.Errorf("the handler is in trace %s, want %s", got, want)
	}
}
