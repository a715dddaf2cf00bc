package consumer

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/schemas"
)

// Handle registers fn for the events of type T, a struct that `postern schemas gen` wrote, and
// subscribes to their topic. tx already holds the event's claim, and refuses Commit and Rollback.
// An error undoes the transaction; see [Permanent] and [Transient].
//
// Like http.Handle, it panics if the type has a handler already.
func Handle[T schemas.Event](c *Consumer, fn func(ctx context.Context, tx pgx.Tx, m Message[T]) error) {
	addTyped[T](&c.routes, each(fn))
}

// HandleBatch is [Handle] for a function that takes many events in one statement. ms is never empty,
// has no duplicates and is in order, but may have several events of one key.
func HandleBatch[T schemas.Event](c *Consumer, fn func(ctx context.Context, tx pgx.Tx, ms []Message[T]) error) {
	addTyped[T](&c.routes, together(fn))
}

// HandleRaw subscribes to topic and registers fn for its verified records that no other handler
// takes, whatever their type or format. They pass through the inbox like any event.
func HandleRaw(c *Consumer, topic string, fn func(ctx context.Context, tx pgx.Tx, m Message[Raw]) error) {
	addRaw(&c.routes, topic, each(fn))
}

// HandleRawBatch is to [HandleRaw] what [HandleBatch] is to [Handle].
func HandleRawBatch(c *Consumer, topic string, fn func(ctx context.Context, tx pgx.Tx, ms []Message[Raw]) error) {
	addRaw(&c.routes, topic, together(fn))
}

func addRaw(r *routes, topic string, run runFunc) {
	route := r.topic(topic)
	if route.raw != nil {
		panic(fmt.Sprintf("consumer: topic %s has a raw handler already", topic))
	}
	route.raw = &handler{run: run, decode: func(_ context.Context, e *event) error {
		e.value = &e.raw
		return nil
	}}
}

// HandleTombstone registers fn for the tombstones of every subscribed topic. Without it they are skipped.
func HandleTombstone(c *Consumer, fn func(ctx context.Context, tx pgx.Tx, m Message[Tombstone]) error) {
	if c.routes.tombstone != nil {
		panic("consumer: tombstones have a handler already")
	}
	c.routes.tombstone = &handler{run: each(fn), decode: func(_ context.Context, e *event) error {
		e.value = &Tombstone{}
		return nil
	}}
}

type runFunc func(ctx context.Context, tx pgx.Tx, events []*event) error

func each[T any](fn func(context.Context, pgx.Tx, Message[T]) error) runFunc {
	return func(ctx context.Context, tx pgx.Tx, events []*event) error {
		for i, e := range events {
			err := invoke(ctx, tx, events[i:i+1], func(ctx context.Context) error { return fn(ctx, tx, message[T](e)) })
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func together[T any](fn func(context.Context, pgx.Tx, []Message[T]) error) runFunc {
	return func(ctx context.Context, tx pgx.Tx, events []*event) error {
		ms := make([]Message[T], len(events))
		for i, e := range events {
			ms[i] = message[T](e)
		}
		return invoke(ctx, tx, events, func(ctx context.Context) error { return fn(ctx, tx, ms) })
	}
}

func message[T any](e *event) Message[T] {
	return Message[T]{Event: *e.value.(*T), Meta: e.Meta} // the handler's own decode made the value
}
