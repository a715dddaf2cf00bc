package consumer

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const (
	tracerName  = "github.com/postern/postern/consumer"
	traceParent = "traceparent"
	traceState  = "tracestate"
)

// continueTrace starts a handler's span as the child of its first traced event, with a link to each
// of the others. Events that carry no trace cost nothing.
func continueTrace(ctx context.Context, events []*event) (context.Context, func(error)) {
	var first *event
	var links []trace.Link
	for _, e := range events {
		parent := e.Header(traceParent)
		if parent == "" {
			continue
		}
		remote := propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceParent: parent, traceState: e.Header(traceState)})
		if first == nil {
			ctx, first = remote, e
		} else {
			links = append(links, trace.LinkFromContext(remote))
		}
	}
	if first == nil {
		return ctx, func(error) {}
	}
	which := attribute.String("messaging.message.id", first.ID)
	if len(events) > 1 {
		which = attribute.Int("messaging.batch.message_count", len(events))
	}
	ctx, span := otel.Tracer(tracerName).Start(ctx, "process "+first.Type,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...),
		trace.WithAttributes(attribute.String("messaging.operation.type", "process"), which))
	return ctx, func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}
