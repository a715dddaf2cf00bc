package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/subjects"
)

// Message is an event and what is known about it.
type Message[T any] struct {
	Event T
	Meta
}

// Meta describes an event. Where its producer signs, the signature covers all but Offset.
type Meta struct {
	Producer    string
	ID          string
	Type        string
	Version     int
	Key         string
	Time        time.Time // when the producer wrote the event
	Fingerprint string    // a hash of its content
	Headers     []kgo.RecordHeader

	// Where the record stands in Kafka. Topic is empty for a callback.
	Topic     string
	Partition int32
	Offset    int64

	reply *inbox.Reply
}

// Header returns the last value of the named header, or "".
func (m Meta) Header(name string) string {
	for _, header := range slices.Backward(m.Headers) {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

// Reply sets the HTTP answer to this event's callback, which is otherwise 204. It is stored with the
// effect, and every duplicate gets it too. Call it within the handler. Like
// http.ResponseWriter.WriteHeader, it panics on an impossible status.
func (m Meta) Reply(status int, body []byte) {
	if status < 200 || status > 599 {
		panic(fmt.Sprintf("consumer: Reply with status %d, which is not from 200 to 599", status))
	}
	if m.reply != nil {
		*m.reply = inbox.Reply{Status: status, Body: slices.Clone(body)}
	}
}

// Tombstone is the event that says to forget its key. `postern erase` sends one; on another team's
// topic it is any record with neither a value nor a type.
type Tombstone struct{}

// Raw is a record that has not been decoded. Do not change it.
type Raw struct {
	*kgo.Record
	registry *subjects.Client
	signed   bool
}

// JSON returns an Avro value as plain JSON, by its writer's schema, and null for a record with no
// value. Its errors are already [Permanent] or [Transient], so a handler can return them.
func (r Raw) JSON(ctx context.Context) ([]byte, error) {
	if r.Value == nil {
		return []byte("null"), nil
	}
	writer, body, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	text, err := writer.AppendJSON(nil, body)
	return text, Permanent(err)
}
