package producer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/schemas"
)

// ErrTooLarge is wrapped by the error of an event that would not fit a Kafka record.
var ErrTooLarge = errors.New("the event is too large")

// wirePrefix is the magic byte and the schema id that the relay puts before the Avro.
const wirePrefix = 5

// row is an outbox row's columns, in the order of the INSERT. Empty headers mean NULL.
type row struct{ id, aggregateType, key, typ, payload, version, headers string }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// newRow makes the checks that the relay will make, so that a bad event fails its own transaction (Contracted).
func newRow(event schemas.Event, trace map[string]string) (row, error) {
	var meta Meta
	if d, ok := event.(described); ok {
		event, meta = d.Event, d.meta
	}
	c, err := contract.Of(event)
	if err != nil {
		return row{}, err
	}
	r, err := fill(c, reflect.Indirect(reflect.ValueOf(event)), meta, trace)
	if err != nil {
		return row{}, fmt.Errorf("%s: %w", c.Type, err)
	}
	return r, nil
}

func fill(c *contract.Contract, given reflect.Value, meta Meta, trace map[string]string) (r row, err error) {
	if !given.IsValid() {
		return r, errors.New("the event is a nil pointer")
	}
	event := reflect.New(given.Type()).Elem() // a copy, whose empty id and key may be filled
	event.Set(given)
	r = row{typ: c.Type, version: strconv.Itoa(c.Version), aggregateType: cmp.Or(meta.AggregateType, c.Type)}
	if r.id = agree(c, event, c.IDField, meta.ID); r.id == "" {
		r.id = agree(c, event, c.IDField, NewID())
	}
	if r.key = agree(c, event, c.KeyField, meta.Key); r.key == "" {
		if c.KeyField != "" {
			return r, &schemas.FieldError{Path: c.KeyField, Reason: "it is the contract's key field, and is empty"}
		}
		r.key = r.id
	}
	if err = checkColumns(c, &r, meta); err != nil {
		return r, err
	}
	var size int
	if r.headers, size, err = headersJSON(meta.Headers, trace); err != nil {
		return r, err
	}

	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	payload, err := c.Binding.AppendJSON((*buffer)[:0], event)
	if err != nil {
		return r, err
	}
	if *buffer, err = c.Encode(payload, payload, []byte(r.id), []byte(r.key)); err != nil {
		return r, err
	}
	if size += len(r.id) + len(r.key) + wirePrefix + len(*buffer) - len(payload); size > envelope.MaxRecordBytes {
		return r, fmt.Errorf("%w: %d bytes, and the limit is %d: store the bulk elsewhere and publish a reference", ErrTooLarge, size, envelope.MaxRecordBytes)
	}
	r.payload = string(payload)
	return r, nil
}

// agree returns the text for the id or key column: the given one, or else that of the contract's
// field. It fills an empty field, and leaves it to Encode to refuse one that differs.
func agree(c *contract.Contract, event reflect.Value, fieldName, given string) string {
	if fieldName == "" {
		return given
	}
	field := c.Binding.Field(event, c.Schema.FieldIndex(fieldName))
	if field.CanInt() {
		return cmp.Or(given, strconv.FormatInt(field.Int(), 10))
	}
	if field.Len() == 0 {
		field.SetString(given)
	}
	return cmp.Or(given, field.String())
}

func checkColumns(c *contract.Contract, r *row, meta Meta) error {
	switch {
	case len(r.id) > envelope.MaxIDBytes || !utf8.ValidString(r.id) || strings.ContainsFunc(r.id, unicode.IsControl):
		return &schemas.FieldError{Path: c.IDField, Reason: fmt.Sprintf("an id is up to %d bytes of UTF-8 with no control characters", envelope.MaxIDBytes)}
	case !storable(r.key):
		return &schemas.FieldError{Path: c.KeyField, Reason: "a key is UTF-8 with no NUL"}
	case !storable(r.aggregateType):
		return errors.New("an aggregate type is UTF-8 with no NUL")
	case c.Topic != "":
		return nil
	case meta.AggregateType == "":
		return errors.New(`its contract names no topic: add a "topic" there, or give a Meta.AggregateType with producer.With`)
	}
	return contract.CheckTopic(c.TopicFor(r.aggregateType))
}

// storable reports whether Postgres can hold text unchanged.
func storable(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// headersJSON returns the headers column and the bytes that it adds to the record. A traceparent
// of the caller's own replaces the context's trace.
func headersJSON(own, trace map[string]string) (text string, size int, err error) {
	all := own
	if _, traced := own["traceparent"]; !traced && len(trace) > 0 {
		all = maps.Clone(trace)
		maps.Copy(all, own)
	}
	if len(all) == 0 {
		return "", 0, nil
	}
	for name, value := range all {
		switch {
		case envelope.Reserved(name):
			return "", 0, fmt.Errorf("the header %.80q is reserved", name)
		case name == "" || !storable(name) || !storable(value):
			return "", 0, fmt.Errorf("the header %.80q needs a name and a value of UTF-8 with no NUL", name)
		}
		size += len(name) + len(value)
	}
	encoded, err := json.Marshal(all)
	return string(encoded), size, err
}
