package monitor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// flushTimeout keeps a collector that is down from holding up a program's exit.
const flushTimeout = 3 * time.Second

// Tracing installs the W3C propagator and, if the standard OTEL_* variables ask for it, the export of
// spans by OTLP over HTTP. Call flush before the program ends. Tracing is never a reason not to run, so
// problems are only logged.
func Tracing(ctx context.Context, service string) (flush func()) {
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("cannot export spans", "cause", err) }))
	provider, err := newProvider(ctx, service)
	if err != nil {
		otel.Handle(err)
	}
	if provider == nil {
		return func() {}
	}
	otel.SetTracerProvider(provider)
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
}

// newProvider returns nil where nothing asks for export.
func newProvider(ctx context.Context, service string) (*sdktrace.TracerProvider, error) {
	variable := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_" + name))) }
	exporter := variable("TRACES_EXPORTER")
	asked := cmp.Or(exporter, variable("EXPORTER_OTLP_TRACES_ENDPOINT"), variable("EXPORTER_OTLP_ENDPOINT")) != ""
	switch protocol := cmp.Or(variable("EXPORTER_OTLP_TRACES_PROTOCOL"), variable("EXPORTER_OTLP_PROTOCOL")); {
	case !asked || exporter == "none" || variable("SDK_DISABLED") == "true":
		return nil, nil //nolint:nilnil // off is no error
	case exporter != "" && exporter != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; set it to otlp or none", exporter)
	case protocol == "grpc":
		return nil, fmt.Errorf("the OTLP protocol is %q; set it to http/protobuf, with the collector's HTTP port, usually 4318", protocol)
	}
	client, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	// A faulty OTEL_RESOURCE_ATTRIBUTES still leaves the rest.
	identity, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(client), sdktrace.WithResource(identity)), err
}
