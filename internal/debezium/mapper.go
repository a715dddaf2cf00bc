package debezium

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/relay"
)

// mapper routes the rows of one table layout, or logical messages.
type mapper struct {
	*Mapping
	table   *pgoutput.Relation
	message bool
	sources []source
	defined bool
	refusal *relay.BadRow // of every row

	parser
	row        []datum // by source
	topics     map[string]*topic
	eventTypes map[string]string
	checking   avroCheck
}

// topic is where one routing value leads.
type topic struct {
	name    string
	framing *framing // of Avro keys
}

func newMapper(m *Mapping, table *pgoutput.Relation, message bool) *mapper {
	return &mapper{
		Mapping: m, table: table, message: message, defined: message, parser: parser{writer: &writer{}},
		topics: map[string]*topic{}, eventTypes: map[string]string{},
	}
}

// The columns of relay.MessageTable.
const messagePrefix, messageContent = 0, 1

func (p *mapper) Payload() int {
	if p.message {
		return messageContent
	}
	return p.sources[fieldPayload].index
}

func (p *mapper) Map(ctx context.Context, values [][]byte, d *relay.Draft) error {
	if !p.defined {
		if err := p.define(ctx); err != nil {
			return err
		}
	}
	if p.refusal != nil {
		return p.refusal
	}
	p.reset()
	p.out, p.limit, p.err = d.Arena, len(d.Arena)+maxWritten, nil
	err := p.fill(ctx, values, d)
	d.Arena, p.out = p.out, nil
	return err
}

func (p *mapper) fill(ctx context.Context, values [][]byte, d *relay.Draft) error {
	clear(p.row)
	var bad error
	if p.message {
		bad = p.readMessage(values[messagePrefix], values[messageContent])
	} else {
		bad = p.readRow(values)
	}
	// A bad row is addressed too, so that it holds back its key (Ordered).
	if err := p.address(ctx, d); err != nil && (bad == nil || !isBad(err)) {
		return err
	}
	if bad != nil {
		return bad
	}
	if err := p.addHeaders(d); err != nil {
		return err
	}
	if err := p.stamp(d); err != nil {
		return err
	}
	return p.addValue(ctx, d)
}

func isBad(err error) bool {
	_, bad := errors.AsType[*relay.BadRow](err)
	return bad
}

// badField words the failure of one field.
func (p *mapper) badField(index int, err error) error {
	if err == nil || isBad(err) {
		return err
	}
	code := relay.CodeRow
	if index == fieldPayload {
		code = relay.CodePayload
	}
	return relay.Badf(code, "%q: %v", p.sources[index].name, err)
}

func (p *mapper) readRow(values [][]byte) (bad error) {
	for i := range p.sources {
		s := &p.sources[i]
		if s.column == nil {
			continue
		}
		text := values[s.index]
		if text == nil {
			text = s.column.fallback
		} else if s.column.read != nil {
			start := len(p.out)
			var err error
			if p.out, err = s.column.read(p.out, text); err != nil {
				bad = p.badField(i, err)
				continue
			}
			text = p.since(start)
		}
		if p.row[i].shape = &s.column.shape; text != nil {
			p.row[i].value = p.new(s.column.shape.kind, text)
		}
	}
	return bad
}

var errMissing = errors.New("the message lacks it, or it is null")

func (p *mapper) readMessage(prefix, content []byte) (bad error) {
	if !p.prefixes.takes(prefix) {
		return relay.ErrNotAnEvent
	}
	root, err := p.document(content, p.contents)
	if errors.Is(err, errNotExpandable) || !utf8.Valid(content) {
		return relay.Badf(relay.CodePayload, "the message is %v; if it is no event, leave its prefix out with message.prefix.exclude.list", errNotExpandable)
	} else if err != nil {
		return err
	}
	for i := range p.sources {
		s := &p.sources[i]
		if s.name == "" {
			continue
		}
		d := datum{p.find(root.shape, s.nameBytes), p.find(root.value, s.nameBytes)}
		if d.shape == nil {
			err = unless(s.optional, errMissing)
		} else if err = nil; !d.null() {
			err = p.suits(i, d.shape.kind, "")
		}
		if err == nil {
			p.row[i] = d
		} else if i != fieldTrace && i != fieldType {
			bad = p.badField(i, err)
		}
	}
	return bad
}

// address sets what a parked row is known by: id, type, key and topic.
func (p *mapper) address(ctx context.Context, d *relay.Draft) (err error) {
	if id := p.row[fieldID]; !id.null() && id.shape.kind != kindBytes {
		d.ID = id.value.text
	}
	if name := p.row[fieldType]; !name.null() {
		if d.Type = p.eventTypes[string(name.value.text)]; d.Type == "" {
			d.Type = string(name.value.text)
			remember(p.eventTypes, d.Type, d.Type)
		}
	}
	key := p.row[fieldKey]
	if key.shape != nil {
		d.Record.Key, err = p.key.convert(p.writer, key)
	}
	to, unroutable := p.route()
	if unroutable != nil {
		return unroutable
	}
	if d.Record.Topic = to.name; err != nil || p.keySubjects == nil || d.Record.Key == nil {
		return p.badField(fieldKey, err)
	}
	if to.framing == nil {
		if to.framing, err = p.keySubjects.framing(ctx, to.name, p.sources[fieldKey].column); err != nil {
			return err
		}
	}
	start := len(p.out)
	p.out = to.framing.append(p.out, d.Record.Key)
	d.Record.Key = p.since(start)
	return nil
}

func remember[V any](cache map[string]V, key string, value V) {
	if len(cache) >= maxRemembered {
		clear(cache)
	}
	cache[key] = value
}

func (p *mapper) route() (*topic, error) {
	by := p.row[fieldRoute]
	if by.null() {
		return nil, relay.Badf(relay.CodeTopic, "%q is NULL, and it names the topic", p.sources[fieldRoute].name)
	}
	if to := p.topics[string(by.value.text)]; to != nil {
		return to, nil
	}
	if bytes.ContainsAny(by.value.text, "\n\v\r\u0085\u2028\u2029") { // Java's dot, $ and \s treat them otherwise
		return nil, relay.Badf(relay.CodeTopic, "%q has a line break, and it names the topic", p.sources[fieldRoute].name)
	}
	to := &topic{name: p.renamer.rename(string(by.value.text))}
	if err := contract.CheckTopic(to.name); err != nil {
		return nil, &relay.BadRow{Code: relay.CodeTopic, Reason: err.Error()}
	}
	remember(p.topics, string(by.value.text), to)
	return to, nil
}

func (p *mapper) addHeaders(d *relay.Draft) error {
	p.addTrace(d)
	err := p.addHeader(d, "id", fieldID)
	for i := ownFields; i < len(p.sources) && err == nil; i++ {
		switch s, field := &p.sources[i], p.row[i]; {
		case field.shape == nil:
		case s.place == inHeader:
			err = p.addHeader(d, s.alias, i)
		case s.place == inPartition:
			if d.Partitioned = !field.null(); d.Partitioned {
				partition, _ := strconv.ParseInt(string(field.value.text), 10, 32)
				d.Record.Partition = int32(partition)
			}
		}
	}
	return err
}

func (p *mapper) addHeader(d *relay.Draft, name string, index int) error {
	value, err := p.header.convert(p.writer, p.row[index])
	d.Header(name, value)
	return p.badField(index, err)
}

var errBeforeEpoch = errors.New("Kafka takes no timestamp before 1970") //nolint:staticcheck // a name

func (p *mapper) stamp(d *relay.Draft) error {
	field := p.row[fieldTimestamp]
	if field.null() {
		return nil
	}
	millis, _ := strconv.ParseInt(string(field.value.text), 10, 64)
	if p.sources[fieldTimestamp].column.logical == logicalMicros {
		millis /= 1000
	}
	d.Record.Timestamp = time.UnixMilli(millis)
	return p.badField(fieldTimestamp, unless(millis >= 0, errBeforeEpoch))
}
