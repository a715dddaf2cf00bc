package debezium

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/postern/postern/relay"
)

var payloadName = []byte("payload")

func (p *mapper) addValue(ctx context.Context, d *relay.Draft) (err error) {
	value := p.row[fieldPayload]
	text := !value.null() && value.shape.kind == kindString
	if p.tombstones && (value.null() || text && !slices.ContainsFunc(value.value.text, func(c byte) bool { return c > ' ' })) {
		return nil
	}
	if p.expand && text {
		switch expanded, err := p.document(value.value.text, p.payloads); {
		case err == nil:
			value, expanded.shape.name = expanded, p.sources[fieldPayload].nameBytes
		case !errors.Is(err, errNotExpandable): // that one goes as a string
			return err
		}
	}
	if p.enveloped {
		value = p.envelope(value)
	}
	if d.Record.Value, err = p.value.convert(p.writer, value); err != nil {
		return p.badField(fieldPayload, err)
	}
	if p.checker != nil && value.shape.kind == kindBytes && d.Record.Value != nil {
		return p.checking.check(ctx, p.checker, &d.Record)
	}
	return nil
}

// envelope returns a struct of the payload and the fields that are placed beside it.
func (p *mapper) envelope(payload datum) datum {
	envelope := datum{p.new(kindStruct, nil), p.new(kindStruct, nil)}
	start, schemas := len(p.out), p.value.schemas
	var payloadSchema []byte
	if schemas {
		p.text(`{"type":"struct","fields":[`)
		p.schema(payload.shape)
		payloadSchema = p.since(start)
		p.closeField(payloadName, false)
	}
	p.enclose(envelope, payloadName, payload)
	for i := ownFields; i < len(p.sources); i++ {
		if s, field := &p.sources[i], p.row[i]; s.place == inEnvelope && field.shape != nil {
			if p.enclose(envelope, s.aliasBytes, field); schemas {
				p.text(",")
				p.schema(field.shape)
				p.closeField(s.aliasBytes, false)
			}
		}
	}
	if schemas {
		p.text(`],"optional":false,"name":`)
		if version := p.row[fieldVersion]; version.null() {
			p.out = appendQuoted(p.out, p.envelopeName(payloadSchema))
		} else {
			p.out = append(append(appendQuoted(p.out, p.envelopeName(version.value.text)), `,"version":`...), version.value.text...)
		}
		envelope.shape.text = p.since(start)
	}
	return envelope
}

// enclose adds a copy of a field, since its own nodes have a name and a place already.
func (p *mapper) enclose(envelope datum, name []byte, field datum) {
	p.add(envelope.shape, name, p.alias(field.shape))
	if !field.null() {
		p.add(envelope.value, name, p.alias(field.value))
	}
}

// envelopeName names an envelope's schema. Debezium keeps the name from the first row that it saw with
// each version, or else each payload schema, whatever the topic of later rows.
func (p *mapper) envelopeName(key []byte) []byte {
	const longestKey = 4 << 10
	key = key[:min(len(key), longestKey)]
	p.mu.Lock()
	defer p.mu.Unlock()
	name, known := p.envelopeNames[string(key)]
	if !known {
		if name = slices.Clone(p.row[fieldRoute].value.text); !p.message {
			name = fmt.Appendf(nil, "%s.%s.%s.Value", p.topicPrefix, p.table, name)
		}
		remember(p.envelopeNames, string(key), name)
	}
	return name
}
