// Package contract loads folders of .avsc files and applies the settings in their "postern" objects.
package contract

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/schemas"
)

// Contract is one version of one event type. It is read-only, and safe for concurrent use.
type Contract struct {
	File     string // relative to its folder, with forward slashes
	Type     string // the public type
	Version  int
	Topic    string // empty if the row's aggregate type decides
	KeyField string
	IDField  string
	Strategy Strategy
	// Deprecated and Sunset are midnight UTC of their days, or zero.
	Deprecated, Sunset time.Time

	Schema *avro.Schema // a record, with every property of the file
	Text   string       // self-contained and without "postern" properties: what is registered

	// Binding converts to and from the generated struct. Only Of sets it.
	Binding *avro.Binding

	keyIndex, idIndex int
}

// Strategy is how a contract's subject is named.
type Strategy string

// The subject strategies, as Confluent's serializers have them.
const (
	DefaultStrategy     Strategy = ""             // an existing <topic>-value, or else TopicRecordStrategy
	TopicRecordStrategy Strategy = "topic-record" // <topic>-<full name>
	TopicStrategy       Strategy = "topic"        // <topic>-value
	RecordStrategy      Strategy = "record"       // <full name>
)

// DefaultTopicPrefix starts the topic of a contract that names none, as in Debezium's outbox router.
const DefaultTopicPrefix = "outbox.event."

// TopicFor returns the topic of a row. One that comes from the aggregate type has yet to pass CheckTopic.
func (c *Contract) TopicFor(aggregateType string) string {
	if c.Topic != "" {
		return c.Topic
	}
	return DefaultTopicPrefix + aggregateType
}

// Encode appends the Avro form of a row's payload to dst, and checks that the declared id and key
// fields equal the row's columns (Contracted). It allocates only for an error, which is a
// *schemas.FieldError and leaves dst as it was.
func (c *Contract) Encode(dst, payload, id, key []byte) ([]byte, error) {
	return c.Schema.Encode(dst, payload,
		avro.Pin{Field: c.idIndex, Text: id, Reason: "it is the contract's id field, and differs from the row's id"},
		avro.Pin{Field: c.keyIndex, Text: key, Reason: "it is the contract's key field, and differs from the row's aggregateid"})
}

var generated sync.Map // *Contract by reflect.Type

// Of returns the contract of a generated event, or of a pointer to one, which may be nil. It
// compiles once per type.
func Of(event schemas.Event) (*Contract, error) {
	t := reflect.TypeOf(event)
	if t == nil {
		return nil, errors.New("the event is nil")
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if c, ok := generated.Load(t); ok {
		return c.(*Contract), nil
	}
	c, err := compile(t)
	if err != nil {
		return nil, fmt.Errorf("the contract of %s: %w", t, err)
	}
	first, _ := generated.LoadOrStore(t, c)
	return first.(*Contract), nil
}

func compile(t reflect.Type) (*Contract, error) {
	declared := reflect.New(t).Interface().(schemas.Event).PosternContract()
	if declared == nil {
		return nil, errors.New("PosternContract returned nil")
	}
	schema, err := avro.Parse(declared.Schema)
	if err != nil {
		return nil, err
	}
	c, err := newContract(schema, settings{
		Type: declared.Type, Version: &declared.Version, Topic: declared.Topic, Key: declared.KeyField, ID: declared.IDField,
	})
	if err != nil {
		return nil, err
	}
	c.Binding, err = avro.Bind(schema, t)
	return c, err
}
