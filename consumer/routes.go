package consumer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/schemas"
)

// handler is a registered function. decode sets the value that run gives it, and marks its errors
// Transient if they are an outage.
type handler struct {
	contract *contract.Contract // nil for raw records and tombstones
	decode   func(ctx context.Context, e *event) error
	run      runFunc
}

type topicRoute struct {
	Subscription
	raw *handler
}

// routes finds an event's handler. It is read-only once events flow.
type routes struct {
	typed     []*handler
	byName    map[string][]*handler // by public type and by full name
	topics    map[string]*topicRoute
	tombstone *handler
}

func (r *routes) topic(name string) *topicRoute {
	if err := contract.CheckTopic(name); err != nil {
		panic(fmt.Sprintf("consumer: %v", err))
	}
	if r.topics[name] == nil {
		r.topics[name] = &topicRoute{}
	}
	return r.topics[name]
}

func addTyped[T schemas.Event](r *routes, run runFunc) {
	var zero T
	c, err := contract.Of(zero)
	if err != nil {
		panic(fmt.Sprintf("consumer: %v", err))
	}
	if _, isValue := any(&zero).(schemas.Event); !isValue {
		panic(fmt.Sprintf("consumer: handle the event's struct, not %T", zero))
	}
	if r.named(c.Type, c.Version) != nil {
		panic(fmt.Sprintf("consumer: %s version %d has a handler already", c.Type, c.Version))
	}
	h := &handler{contract: c, run: run, decode: func(ctx context.Context, e *event) error {
		e.value = new(T)
		return decode(ctx, c.Binding, e)
	}}
	r.typed = append(r.typed, h)
	for _, name := range []string{c.Type, c.Schema.FullName()} {
		r.byName[name] = append(r.byName[name], h)
	}
}

// named returns a type's handler. Version 0, of an event that names none, takes the first registered.
func (r *routes) named(eventType string, version int) *handler {
	for _, h := range r.byName[eventType] {
		if version == 0 || h.contract.Version == version {
			return h
		}
	}
	return nil
}

func (r *routes) find(topic, eventType string, version int) *handler {
	if h := r.named(eventType, version); h != nil {
		return h
	}
	if eventType == envelope.TombstoneType && r.tombstone != nil {
		return r.tombstone
	}
	if route := r.topics[topic]; route != nil {
		return route.raw
	}
	return nil
}

// subscribed returns the topics that the handlers and subscriptions name.
func (r *routes) subscribed() ([]string, error) {
	topics := slices.Collect(maps.Keys(r.topics))
	for _, h := range r.typed {
		if h.contract.Topic != "" {
			topics = append(topics, h.contract.Topic)
		} else if len(r.topics) == 0 {
			return nil, fmt.Errorf("the contract of %s names no topic; name it with Subscribe or in KafkaConfig.Topics", h.contract.Type)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics), nil
}

// revision is a digest of the contracts that the handlers read with.
func (r *routes) revision() string {
	texts := make([]string, len(r.typed))
	for i, h := range r.typed {
		texts[i] = h.contract.Text
	}
	slices.Sort(texts)
	sum := sha256.Sum256(fmt.Append(nil, texts))
	return hex.EncodeToString(sum[:8])
}

func decode(ctx context.Context, reader *avro.Binding, e *event) error {
	if !e.fromKafka() {
		return reader.DecodeJSON(e.raw.Value, e.value)
	}
	writer, body, err := e.raw.open(ctx)
	if err != nil {
		return err
	}
	decoder, err := reader.Decoder(writer)
	if err != nil {
		return err
	}
	return decoder.Decode(body, e.value)
}

// open returns the writer's schema and the Avro bytes.
func (r Raw) open(ctx context.Context) (*avro.Schema, []byte, error) {
	if r.registry == nil {
		return nil, nil, Permanent(errors.New("reading Avro needs a schema registry; set KafkaConfig.Registry"))
	}
	writer, body, err := r.registry.Open(ctx, r.Value, r.Headers)
	switch {
	case err == nil:
		return writer, body, nil
	case errors.Is(err, subjects.ErrFraming), errors.As(err, new(*subjects.RefusedError)):
		return nil, nil, Permanent(err)
	// A signed record's schema existed, so the registry is at fault. Any other may be garbage.
	case errors.Is(err, subjects.ErrUnknownSchema) && !r.signed:
		return nil, nil, Permanent(err)
	}
	return nil, nil, Transient(err)
}

func (r *routes) hasHandler() bool {
	hasRaw := slices.ContainsFunc(slices.Collect(maps.Values(r.topics)), func(t *topicRoute) bool { return t.raw != nil })
	return hasRaw || len(r.typed) > 0 || r.tombstone != nil
}
