package producer

import (
	"cmp"
	"maps"

	"github.com/google/uuid"

	"github.com/postern/postern/schemas"
)

// Meta is what a contract does not say about an event.
type Meta struct {
	// ID is the event's id. By default it is the contract's id field, and if that is empty too, NewID.
	// An empty id field is filled with it.
	ID string
	// Key is the Kafka key, within which events keep their order. By default it is the contract's
	// key field, and if the contract has none, the id. An empty key field is filled with it.
	Key string
	// AggregateType chooses the topic outbox.event.<AggregateType>. A contract that names no topic
	// needs it. By default it is the event's type.
	AggregateType string
	// Headers go on the Kafka record. They cannot replace Postern's own.
	Headers map[string]string
}

// With attaches meta to an event, for Publish. Applied again, it overrides what the new meta sets.
func With(event schemas.Event, meta Meta) schemas.Event {
	inner, ok := event.(described)
	if !ok {
		return described{event, meta}
	}
	headers := map[string]string{}
	maps.Copy(headers, inner.meta.Headers)
	maps.Copy(headers, meta.Headers)
	return described{inner.Event, Meta{
		ID:            cmp.Or(meta.ID, inner.meta.ID),
		Key:           cmp.Or(meta.Key, inner.meta.Key),
		AggregateType: cmp.Or(meta.AggregateType, inner.meta.AggregateType),
		Headers:       headers,
	}}
}

type described struct {
	schemas.Event
	meta Meta
}

// NewID returns a time-ordered UUID (version 7), which keeps the indexes of outbox and inboxes
// compact. Use it to give two versions of one event the same id.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }
