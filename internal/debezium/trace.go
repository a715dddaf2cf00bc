package debezium

import (
	"bytes"

	"github.com/postern/postern/relay"
)

const traceParent = "traceparent"

var (
	traceHeaders = [...]string{traceParent, "tracestate", "baggage"}
	traceShape   = &node{kind: kindString, text: []byte(`{"type":"string","optional":false`)}
)

// addTrace passes on the W3C context that the writer stored as Java properties, before the other
// headers as Debezium does when it traces. Nothing in it is a reason to hold an event back.
func (p *mapper) addTrace(d *relay.Draft) {
	if p.row[fieldTrace].null() {
		return
	}
	for _, name := range traceHeaders {
		text := p.property(p.row[fieldTrace].value.text, name)
		if len(text) == 0 {
			if name == traceParent {
				return
			}
			continue
		}
		if value, err := p.header.convert(p.writer, datum{traceShape, p.new(kindString, text)}); err == nil {
			d.Header(name, value)
		}
	}
}

// property reads one-line ASCII values, which is all that a W3C context has, without the allocations of a full parser.
func (w *writer) property(properties []byte, name string) []byte {
	for line := range bytes.Lines(properties) {
		rest, found := bytes.CutPrefix(bytes.TrimSpace(line), []byte(name))
		text := bytes.TrimLeft(rest, " \t=:")
		if !found || len(text) == len(rest) {
			continue
		}
		start := len(w.out)
		for i := 0; i < len(text); i++ {
			if text[i] == '\\' && i+1 < len(text) {
				i++
			}
			w.out = append(w.out, text[i])
		}
		return w.since(start)
	}
	return nil
}
