// Package asyncapi describes a producer's contracts as an AsyncAPI 3 document.
package asyncapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/envelope"
)

// Document is the whole description. It marshals as JSON.
type Document struct {
	AsyncAPI    string                `json:"asyncapi"`
	Info        Info                  `json:"info"`
	ContentType string                `json:"defaultContentType"`
	Servers     map[string]server     `json:"servers,omitempty"`
	Channels    map[string]*channel   `json:"channels"`
	Operations  map[string]*operation `json:"operations"`
	Components  struct {
		Messages map[string]message `json:"messages"`
	} `json:"components"`
}

// Info names the document.
type Info struct {
	Title   string `json:"title"`
	Version string `json:"version"`
}

type server struct {
	Host     string `json:"host"`
	Protocol string `json:"protocol"`
}

type ref struct {
	Ref string `json:"$ref"`
}

type channel struct {
	Address    string               `json:"address"`
	Parameters map[string]parameter `json:"parameters,omitempty"`
	Messages   map[string]ref       `json:"messages"`
}

type parameter struct {
	Description string `json:"description"`
}

type operation struct {
	Action   string `json:"action"`
	Channel  ref    `json:"channel"`
	Messages []ref  `json:"messages"`
}

type message struct {
	Name        string `json:"name"`
	Title       string `json:"title"`
	Description string `json:"description,omitempty"`
	Deprecated  bool   `json:"deprecated,omitempty"`
	Sunset      string `json:"x-sunset,omitempty"`
	Headers     value  `json:"headers"`
	Payload     struct {
		Format string          `json:"schemaFormat"`
		Schema json.RawMessage `json:"schema"`
	} `json:"payload"`
	Bindings struct {
		Kafka binding `json:"kafka"`
	} `json:"bindings"`
}

type binding struct {
	Key        value  `json:"key"`
	IDLocation string `json:"schemaIdLocation"`
	IDEncoding string `json:"schemaIdPayloadEncoding"`
	Version    string `json:"bindingVersion"`
}

// value is a JSON Schema.
type value struct {
	Type        string           `json:"type"`
	Const       string           `json:"const,omitempty"`
	Description string           `json:"description,omitempty"`
	Properties  map[string]value `json:"properties,omitempty"`
}

// New describes contracts: a channel and a send operation for each topic, and a message for each contract.
func New(info Info, brokers []string, contracts []*contract.Contract) *Document {
	d := &Document{
		AsyncAPI: "3.0.0", Info: info, ContentType: envelope.AvroContentType,
		Servers: map[string]server{}, Channels: map[string]*channel{}, Operations: map[string]*operation{},
	}
	d.Components.Messages = map[string]message{}
	for i, broker := range brokers {
		d.Servers[fmt.Sprint("broker", i+1)] = server{broker, "kafka"}
	}
	for _, c := range contracts {
		// Topics and Avro names hold nothing that a key or a JSON pointer must escape.
		topic, name := cmp.Or(c.Topic, contract.DefaultTopicPrefix), c.Schema.FullName()
		if d.Channels[topic] == nil {
			d.Channels[topic] = &channel{Address: c.TopicFor("{aggregatetype}"), Messages: map[string]ref{}}
			d.Operations["send."+topic] = &operation{Action: "send", Channel: ref{"#/channels/" + topic}}
		}
		if c.Topic == "" {
			d.Channels[topic].Parameters = map[string]parameter{"aggregatetype": {"The kind of thing that the event is about."}}
		}
		d.Components.Messages[name] = newMessage(c)
		d.Channels[topic].Messages[name] = ref{"#/components/messages/" + name}
		send := d.Operations["send."+topic]
		send.Messages = append(send.Messages, ref{"#/channels/" + topic + "/messages/" + name})
	}
	return d
}

func newMessage(c *contract.Contract) message {
	text := func(description string) value { return value{Type: "string", Description: description} }
	fixed := func(constant string) value { return value{Type: "string", Const: constant} }
	m := message{
		Name: c.Type, Title: fmt.Sprintf("%s version %d", c.Type, c.Version), Description: c.Schema.Doc, Deprecated: !c.Deprecated.IsZero(),
		Headers: value{Type: "object", Properties: map[string]value{
			envelope.ID:          text("The event's id. An event can arrive twice, so apply each id once."),
			envelope.EventID:     text("The same id."),
			envelope.Source:      text("The producer's name."),
			envelope.Time:        text("When the event was written, in RFC 3339."),
			envelope.Fingerprint: text("A hash of the event's content."),
			envelope.Signature:   text("The producer's signature, if it signs."),
			envelope.SpecVersion: fixed(envelope.CloudEventsVersion),
			envelope.ContentType: fixed(envelope.AvroContentType),
			envelope.Type:        fixed(c.Type),
			envelope.Version:     fixed(strconv.Itoa(c.Version)),
		}},
	}
	if !c.Sunset.IsZero() {
		m.Sunset = c.Sunset.Format(time.DateOnly)
	}
	m.Payload.Format, m.Payload.Schema = "application/vnd.apache.avro;version=1.9.0", json.RawMessage(c.Text)
	key := "The " + cmp.Or(c.KeyField, "aggregate's id") + ", in UTF-8. Events with one key are in order."
	m.Bindings.Kafka = binding{Key: text(key), IDLocation: "payload", IDEncoding: "confluent", Version: "0.5.0"}
	return m
}
