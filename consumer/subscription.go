package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// Subscription describes a topic whose records lack Postern's headers, or that no contract names.
type Subscription struct {
	Topic string
	// Producer is the name that all its records are taken to come from. The [Trust] must list it.
	// By default each record names its own, in ce_source.
	Producer string
	// Type is the type of the records that have no ce_type. By default it is the name of their Avro
	// schema. The [Trust] must permit it, and it selects the handler.
	Type string
	// ID finds a record's event id, which must be the same in every copy of the event. By default it
	// is the header ce_id, or else the header id. An error parks the record, unless it is [Transient].
	ID func(ctx context.Context, record Raw) (string, error)
}

// Subscribe makes [Consumer.Run] read a topic in this way. Its records go to the same handlers as any others.
func (c *Consumer) Subscribe(s Subscription) { c.routes.topic(s.Topic).Subscription = s }

// IDFromHeader is a [Subscription]'s ID for records that have their id in a header.
func IDFromHeader(name string) func(context.Context, Raw) (string, error) {
	return func(_ context.Context, record Raw) (string, error) {
		if id := (Meta{Headers: record.Headers}).Header(name); id != "" {
			return id, nil
		}
		return "", fmt.Errorf("it has no header %q", name)
	}
}

// IDFromField is a [Subscription]'s ID for records that have their id in a top-level field, a string
// or a number, of a value that is Avro or a JSON object.
func IDFromField(name string) func(context.Context, Raw) (string, error) {
	return func(ctx context.Context, record Raw) (string, error) {
		object := record.Value
		if !json.Valid(object) {
			var err error
			if object, err = record.JSON(ctx); err != nil {
				return "", err
			}
		}
		return fieldText(object, name)
	}
}

func fieldText(object []byte, name string) (string, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return "", errors.New("its value is not a record")
	}
	var text string
	var number json.Number
	switch field := fields[name]; {
	case json.Unmarshal(field, &text) == nil && text != "":
		return text, nil
	case json.Unmarshal(field, &number) == nil && number != "":
		return number.String(), nil
	}
	return "", fmt.Errorf("it has no string or number in field %q", name)
}
