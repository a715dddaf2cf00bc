package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/trust"
	"github.com/postern/postern/relay"
)

var errNotInstalled = errors.New("it has no Postern tables; check --database, or run `postern migrate`")

// Installed returns an error unless the database has the parked store, which producers and consumers both have.
func Installed(ctx context.Context, db parked.DB) error {
	var installed bool
	err := db.QueryRow(ctx, "SELECT to_regclass('postern.parked') IS NOT NULL").Scan(&installed)
	if err == nil && !installed {
		return errNotInstalled
	}
	return err
}

// Parked describes a parked event to an operator.
type Parked struct {
	Number    int64        `json:"number"`
	Owner     parked.Owner `json:"owner"`
	State     parked.State `json:"state"`
	HoldsKey  bool         `json:"holdsKey"`
	Topic     string       `json:"topic"`
	Key       *string      `json:"key"`
	KeyBase64 []byte       `json:"keyBase64,omitempty"` // if the key is not UTF-8
	Producer  string       `json:"producer"`
	ID        string       `json:"id"`
	Type      string       `json:"type"`
	Version   int64        `json:"version"`
	Code      string       `json:"code"`
	Reason    string       `json:"reason"`
	Attempts  int          `json:"attempts"`
	ParkedAt  time.Time    `json:"parkedAt"`
	Repair
}

// Repair is what to do about an event. Command is empty where it needs nothing.
type Repair struct {
	Advice  string `json:"advice"`
	Command string `json:"command,omitempty"`
}

// KeyText returns the key, or a word for its absence.
func (p Parked) KeyText() string {
	if p.Key == nil {
		return "(none)"
	}
	return *p.Key
}

// ParkedPage is some parked events, oldest first, without their payloads.
type ParkedPage struct {
	Events []Parked `json:"events"`
	Next   int64    `json:"next,omitempty"` // the filter's After for the next page, if there is one
}

// ListParked returns up to limit events.
func ListParked(ctx context.Context, db parked.DB, filter parked.Filter, limit int) (ParkedPage, error) {
	events, err := parked.List(ctx, db, filter, limit+1)
	page := ParkedPage{Events: []Parked{}}
	if len(events) > limit {
		events, page.Next = events[:limit], events[limit-1].Seq
	}
	for _, event := range events {
		page.Events = append(page.Events, describe(event))
	}
	return page, err
}

func describe(e parked.Event) Parked {
	p := Parked{
		Number: e.Seq, Owner: e.Owner, State: e.State, HoldsKey: e.Holds, Topic: e.Topic, Producer: e.Producer, ID: e.ID,
		Type: e.Type, Version: e.Version, Code: e.Code, Reason: e.Reason, Attempts: e.Attempts, ParkedAt: e.ParkedAt, Repair: repair(e),
	}
	if e.Key != nil {
		p.Key = new(string(e.Key))
	}
	if !utf8.Valid(e.Key) {
		p.KeyBase64 = e.Key
	}
	return p
}

var stateAdvice = map[parked.State]string{
	parked.Waiting:   "It follows by itself once the event before it is retried or discarded.",
	parked.Retry:     "Its owner, while running, tries it again.",
	parked.Discard:   "Its owner, while running, drops it.",
	parked.Discarded: "It was discarded, and will be dropped if it comes again.",
	parked.Corrected: "It was sent with its correction, and will be again if it comes again.",
}

const (
	retryIt   = "postern parked retry %d"
	correctIt = "postern parked retry %d --payload fixed.json"
	discardIt = "postern parked discard %d"
)

var repairs = map[string]Repair{
	relay.CodePayload:  {"Correct the payload. If the contract is what is wrong, mend it, and the relay retries by itself.", correctIt},
	relay.CodeContract: {"Add the contract, and the relay retries by itself. If the type is a mistake, discard the row.", discardIt},
	relay.CodeRow:      {"Only a payload can be corrected. Discard the row, and publish the event again.", discardIt},
	relay.CodeTopic:    {"Give the contract a topic, and the relay retries by itself. Or discard the row.", discardIt},
	relay.CodeTooLarge: {"Raise the topic's max.message.bytes and retry, or retry with a smaller --payload.", retryIt},
	relay.CodeRefused:  {"Mend what Kafka objects to, then retry.", retryIt},

	parked.CodeHandler:         {"Mend the handler or the data that it needs, then retry.", retryIt},
	parked.CodeNoHandler:       {"Deploy a consumer that handles this type and version, then retry.", retryIt},
	parked.CodeSchema:          {"Deploy a consumer whose contract can read it, which retries by itself. If the registry was at fault, retry.", retryIt},
	parked.CodeMalformed:       {"These bytes will never decode. Discard them, and have the producer publish the event under a new id.", discardIt},
	parked.CodeConflict:        {"Its id was applied with other content. Tell the producer, then discard it.", discardIt},
	parked.CodeStale:           {"It is older than the inbox remembers. Discard it if it was applied before; a retry applies it.", discardIt},
	parked.CodeDistrust:        {"Its key has left the trust file. Restore the key and retry, or discard it.", discardIt},
	string(trust.Future):       {"Mend the clock that is wrong, then retry.", retryIt},
	string(trust.NotPermitted): {"If this producer may send this type, add it to the trust file and retry. Otherwise discard it.", retryIt},
}

// unverified covers the remaining codes, which are trust's reasons not to believe a record.
var unverified = Repair{"Nobody trusted signed it, so it holds nothing back. " +
	"If it is genuine, add its key to the trust file, and the consumer reads it again by itself.", discardIt}

func repair(e parked.Event) Repair {
	if e.State != parked.Failed {
		return Repair{Advice: stateAdvice[e.State]}
	}
	r, known := repairs[e.Code]
	if !known {
		r = unverified
	}
	r.Command = fmt.Sprintf(r.Command, e.Seq)
	return r
}

// Inspection is a parked event whole.
type Inspection struct {
	Parked
	// Origin is the row's other columns, or the record's place and headers.
	Origin        []Attribute     `json:"origin"`
	Payload       *string         `json:"payload"` // a row's text, or a record's value as JSON
	PayloadBase64 []byte          `json:"payloadBase64,omitempty"`
	PayloadError  string          `json:"payloadError,omitempty"` // why there is only PayloadBase64
	Correction    string          `json:"correction,omitempty"`
	History       []parked.Action `json:"history"`
}

// Attribute is a named text.
type Attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Inspect reads one event. Without a registry, which may be nil, Avro stays in bytes.
func Inspect(ctx context.Context, db parked.DB, registry *subjects.Client, number int64) (Inspection, error) {
	event, err := parked.Get(ctx, db, number)
	if err != nil {
		return Inspection{}, err
	}
	in := Inspection{Parked: describe(event), Correction: string(event.Correction)}
	var headers []kgo.RecordHeader
	in.Origin, headers = readOrigin(event.Origin)
	if event.Payload != nil {
		if text, err := readPayload(ctx, registry, event, headers); err != nil {
			in.PayloadBase64, in.PayloadError = event.Payload, err.Error()
		} else {
			in.Payload = new(string(text))
		}
	}
	in.History, err = parked.History(ctx, db, number)
	return in, err
}

func readOrigin(text []byte) ([]Attribute, []kgo.RecordHeader) {
	var origin struct {
		Columns []struct {
			Name  string
			Value *string
		}
		Partition, Offset json.Number
		Headers           []kgo.RecordHeader
	}
	_ = json.Unmarshal(text, &origin) // an erased event has none
	attributes := []Attribute{}
	for _, column := range origin.Columns {
		if column.Value != nil {
			attributes = append(attributes, Attribute{column.Name, *column.Value})
		}
	}
	if origin.Offset != "" {
		attributes = append(attributes, Attribute{"partition", origin.Partition.String()}, Attribute{"offset", origin.Offset.String()})
	}
	for _, header := range origin.Headers {
		attributes = append(attributes, Attribute{"header " + header.Key, string(header.Value)})
	}
	return attributes, origin.Headers
}

func readPayload(ctx context.Context, registry *subjects.Client, e parked.Event, headers []kgo.RecordHeader) ([]byte, error) {
	_, _, unframed := subjects.Split(e.Payload, headers)
	switch {
	case unframed != nil && utf8.Valid(e.Payload):
		return e.Payload, nil
	case registry == nil:
		return nil, errors.New("give --registry to decode Avro")
	}
	writer, body, err := registry.Open(ctx, e.Payload, headers)
	if err != nil {
		return nil, err
	}
	return writer.AppendJSON(nil, body)
}
