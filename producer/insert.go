package producer

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/postern/postern/schemas"
)

// Every argument is a string or nil, so the statements work with any driver, in every pgx query mode and
// through PgBouncer.
const (
	insertInto = `INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload, version, headers) `
	insertOne  = insertInto + `VALUES ($1, $2, $3, $4, $5, $6, $7)`
	insertMany = insertInto + `SELECT id, aggregatetype, aggregateid, type, payload::json, version::int, nullif(headers, '')::jsonb
		FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[])
		AS event (id, aggregatetype, aggregateid, type, payload, version, headers)`
)

func (r *row) columns() [7]string {
	return [...]string{r.id, r.aggregateType, r.key, r.typ, r.payload, r.version, r.headers}
}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// insertion returns the one statement that inserts the events.
func insertion(ctx context.Context, events []schemas.Event) (statement string, args []any, err error) {
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	args = make([]any, 0, 7)

	if len(events) == 1 {
		r, err := newRow(events[0], trace)
		for _, column := range r.columns() {
			args = append(args, column)
		}
		if r.headers == "" {
			args[len(args)-1] = nil
		}
		return insertOne, args, err
	}

	var arrays [7]strings.Builder
	opening := `{"`
	for i, event := range events {
		r, err := newRow(event, trace)
		if err != nil {
			return "", nil, fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
		}
		for c, column := range r.columns() {
			arrays[c].WriteString(opening)
			_, _ = arrayEscaper.WriteString(&arrays[c], column)
		}
		opening = `","`
	}
	for c := range arrays {
		arrays[c].WriteString(`"}`)
		args = append(args, arrays[c].String())
	}
	return insertMany, args, nil
}
