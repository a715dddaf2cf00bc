package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/subjects"
)

var (
	cloudEventsVersion = []byte(envelope.CloudEventsVersion)
	avroContentType    = []byte(envelope.AvroContentType)
)

// rowMapper turns one outbox row into a record.
type rowMapper struct {
	contracts *Contracts
	// The columns' indexes. The last three may be -1.
	id, aggregateType, key, eventType, payload, version, headers, createdAt int

	set    *registered
	routes map[string][]*route // by the row's type
	json   jx.Decoder
}

// route is where the rows of one type, version and aggregate type go.
type route struct {
	contract      *contract.Contract // nil for a tombstone
	aggregateType string
	topic         string
	schemaID      int
	eventType     []byte
	version       []byte
}

func (m *rowMapper) Payload() int { return m.payload }

func optional(values [][]byte, index int) []byte {
	if index < 0 {
		return nil
	}
	return values[index]
}

func (m *rowMapper) Map(ctx context.Context, values [][]byte, d *Draft) (err error) {
	d.ID, d.Record.Key, d.Version = values[m.id], values[m.key], 1
	payload := values[m.payload]
	if version := optional(values, m.version); version != nil {
		if d.Version, err = strconv.Atoi(string(version)); err != nil {
			return Badf(CodeRow, "the version is not a whole number")
		}
	}
	r, err := m.route(ctx, values, d)
	switch {
	case err != nil:
		return err
	case len(d.ID) == 0 || len(d.ID) > envelope.MaxIDBytes:
		return Badf(CodeRow, "the id has %d bytes; it must have 1 to %d", len(d.ID), envelope.MaxIDBytes)
	case d.Record.Key == nil:
		return Badf(CodeRow, "aggregateid is NULL; it is the record's key")
	case payload == nil:
		return Badf(CodePayload, "the payload is NULL")
	}
	if r.contract != nil {
		start := len(d.Arena)
		if d.Arena, err = r.contract.Encode(subjects.AppendPrefix(d.Arena, r.schemaID), payload, d.ID, d.Record.Key); err != nil {
			return &BadRow{Code: CodePayload, Reason: err.Error()}
		}
		d.Record.Value = d.Since(start)
	}
	start := len(d.Arena)
	if d.Arena, err = appendEventTime(d.Arena, optional(values, m.createdAt)); err != nil {
		return err
	}
	eventTime := d.Since(start)
	start = len(d.Arena)
	d.Arena = envelope.AppendFingerprint(d.Arena, d.Type, d.Version, d.Record.Key, payload)

	d.Header(envelope.ID, d.ID)
	d.Header(envelope.SpecVersion, cloudEventsVersion)
	d.Header(envelope.EventID, d.ID)
	d.Header(envelope.Source, m.contracts.source)
	d.Header(envelope.Type, r.eventType)
	d.Header(envelope.Time, eventTime)
	d.Header(envelope.ContentType, avroContentType)
	d.Header(envelope.Version, r.version)
	d.Header(envelope.Fingerprint, d.Since(start))
	return m.addRowHeaders(optional(values, m.headers), d)
}

// route sets the draft's type and topic, as far as they can be known.
func (m *rowMapper) route(ctx context.Context, values [][]byte, d *Draft) (*route, error) {
	if set := m.contracts.current.Load(); set != m.set {
		m.set, m.routes = set, map[string][]*route{}
	}
	for _, r := range m.routes[string(values[m.eventType])] {
		if r.contract.Version == d.Version && (r.contract.Topic != "" || r.aggregateType == string(values[m.aggregateType])) {
			d.Type, d.Record.Topic = r.contract.Type, r.topic
			return r, nil
		}
	}
	rowType := string(values[m.eventType])
	r := &route{aggregateType: string(values[m.aggregateType]), version: strconv.AppendInt(nil, int64(d.Version), 10)}
	if d.Type = rowType; rowType == envelope.TombstoneType {
		r.eventType = []byte(rowType)
		return r, m.routeTombstone(values[m.payload], d)
	}
	var found bool
	if r.contract, found = m.set.Find(rowType, d.Version); !found {
		return nil, Badf(CodeContract, "no contract has type %.100q and version %d; add one, and the row is retried by itself", rowType, d.Version)
	}
	r.topic, r.eventType = r.contract.TopicFor(r.aggregateType), []byte(r.contract.Type)
	err := contract.CheckTopic(r.topic)
	if err != nil {
		return nil, Badf(CodeTopic, "the contract names no topic, so aggregatetype does: %v", err)
	}
	d.Type, d.Record.Topic = r.contract.Type, r.topic
	if r.schemaID, err = m.contracts.schemaID(ctx, m.set, subject{r.contract, r.topic}); err != nil {
		return nil, err
	}
	m.routes[rowType] = append(m.routes[rowType], r)
	return r, nil
}

func (m *rowMapper) routeTombstone(payload []byte, d *Draft) error {
	var t struct{ Topic string }
	if json.Unmarshal(payload, &t) != nil ||
		!slices.Contains(m.contracts.Topics(), t.Topic) && !strings.HasPrefix(t.Topic, contract.DefaultTopicPrefix) {
		return Badf(CodeTopic, `a tombstone's payload must be {"topic": NAME}, with a topic of the relay's contracts`)
	}
	d.Record.Topic = t.Topic
	return nil
}

// appendEventTime rewrites Postgres's "2026-09-24 08:00:00.5+00" as RFC 3339. A table with no such column gets the present.
func appendEventTime(dst, createdAt []byte) ([]byte, error) {
	if createdAt == nil {
		return time.Now().UTC().AppendFormat(dst, time.RFC3339Nano), nil
	}
	const date = len("2006-01-02")
	text, utc := bytes.CutSuffix(createdAt, []byte("+00"))
	if !utc || len(text) <= date || text[date] != ' ' {
		return dst, Badf(CodeRow, "created_at is %s; it must lie in the years 1 to 9999", createdAt)
	}
	return append(append(append(append(dst, text[:date]...), 'T'), text[date+1:]...), 'Z'), nil
}

// addRowHeaders takes a string as it is, null as a header with no value, and anything else as its JSON.
func (m *rowMapper) addRowHeaders(object []byte, d *Draft) error {
	if object == nil || string(object) == "null" {
		return nil
	}
	m.json.ResetBytes(object)
	err := m.json.Obj(func(value *jx.Decoder, name string) (err error) {
		if envelope.Reserved(name) {
			return Badf(CodeRow, "the row sets header %.100q, which is Postern's; discard it, and publish the event without that header", name)
		}
		var text []byte
		switch start := len(d.Arena); value.Next() {
		case jx.String:
			d.Arena, err = value.StrAppend(d.Arena)
			text = d.Since(start)
		case jx.Null:
			err = value.Null()
		default:
			text, err = value.Raw()
		}
		d.Header(name, text)
		return err
	})
	if _, bad := errors.AsType[*BadRow](err); err != nil && !bad {
		return Badf(CodeRow, "headers must be a JSON object")
	}
	return err
}
