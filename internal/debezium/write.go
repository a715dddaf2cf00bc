package debezium

import (
	"bytes"
	"encoding/base64"
	"strconv"

	"github.com/postern/postern/relay"
)

// maxWritten bounds one row's output. Expansion repeats every name of an array's objects in each of
// them, and every struct's path in its schema, so a small payload can ask for a huge record.
const maxWritten = 32 << 20

var errTooLong = relay.Badf(relay.CodeTooLarge, "the expanded JSON is past %d MiB; correct the payload or discard the row", maxWritten>>20)

// writer prints data as Connect's converters do.
type writer struct {
	forest
	out   []byte // the draft's arena
	limit int
	path  []byte // of the struct whose schema is being written
	err   error
}

var empty = []byte{}

// since is never nil, which would make an empty key or value a null one.
func (w *writer) since(start int) []byte {
	if start == len(w.out) {
		return empty
	}
	return w.out[start:len(w.out):len(w.out)]
}

func (w *writer) text(s string) { w.out = append(w.out, s...) }

func (w *writer) full() bool {
	if len(w.out) > w.limit {
		w.err = errTooLong
	}
	return w.err != nil
}

// json writes a value as JsonConverter does.
func (w *writer) json(d datum) { w.nested(d, appendJackson) }

// headerText writes a struct or an array as SimpleHeaderConverter does.
func (w *writer) headerText(d datum) { w.nested(d, appendHeaderScalar) }

func (w *writer) nested(d datum, scalar func(dst []byte, of kind, text []byte) []byte) {
	switch {
	case d.null():
		w.text("null")
	case d.shape.kind == kindArray:
		w.text("[")
		for item := d.value.first; item != nil && !w.full(); item = item.next {
			if w.nested(datum{d.shape.first, item}, scalar); item.next != nil {
				w.text(",")
			}
		}
		w.text("]")
	case d.shape.kind == kindStruct:
		w.text("{")
		for shape := d.shape.first; shape != nil; shape = shape.next {
			w.out = append(scalar(w.out, kindString, shape.name), ':')
			if w.nested(datum{shape, w.find(d.value, shape.name)}, scalar); shape.next != nil {
				w.text(",")
			}
		}
		w.text("}")
	default:
		w.out = scalar(w.out, d.shape.kind, d.value.text)
	}
}

func appendJackson(dst []byte, of kind, text []byte) []byte {
	switch {
	case of == kindBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), text), '"')
	case of == kindString, (of == kindDouble || of == kindFloat) && text[len(text)-1] > '9': // NaN, Infinity
		return appendQuoted(dst, text)
	}
	return append(dst, text...)
}

func appendHeaderScalar(dst []byte, of kind, text []byte) []byte {
	if of != kindString {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	for {
		i := bytes.IndexAny(text, `"\`)
		if i < 0 {
			return append(appendEncodable(dst, text), '"')
		}
		dst, text = append(appendEncodable(dst, text[:i]), '\\', text[i]), text[i+1:]
	}
}

// java writes a value as StringConverter does, which is Java's toString.
func (w *writer) java(d datum) {
	switch {
	case d.null():
		w.text("null")
	case d.shape.kind == kindArray:
		w.text("[")
		for item := d.value.first; item != nil && !w.full(); item = item.next {
			if w.java(datum{d.shape.first, item}); item.next != nil {
				w.text(", ")
			}
		}
		w.text("]")
	case d.shape.kind == kindStruct:
		w.text("Struct{")
		separator := ""
		for shape := d.shape.first; shape != nil; shape = shape.next {
			w.limit-- // passing over a missing member is work too
			if member := (datum{shape, w.find(d.value, shape.name)}); !member.null() {
				w.out = append(appendEncodable(append(w.out, separator...), shape.name), '=')
				w.java(member)
				separator = ","
			}
		}
		w.text("}")
	case d.shape.kind == kindBytes:
		w.err = errUnprintable
	default:
		w.out = appendEncodable(w.out, d.value.text)
	}
}

// schema writes a shape as JsonConverter does, less the closing brace. An inferred struct is named
// by its path, which starts from the shape's own name.
func (w *writer) schema(shape *node) {
	w.path = append(w.path[:0], shape.name...)
	w.schemaAt(shape, 0, true)
}

// schemaAt names the shape w.path[from:], if it is named at all.
func (w *writer) schemaAt(shape *node, from int, named bool) {
	if shape.text != nil {
		w.out = append(w.out, shape.text...)
		return
	}
	w.text(`{"type":"`)
	w.text(kindNames[shape.kind])
	end := len(w.path)
	switch shape.kind {
	case kindArray:
		w.text(`","items":`)
		if shape.first.kind != kindStruct { // the path starts afresh within an array of arrays
			from, named = end, false
		}
		w.schemaAt(shape.first, from, named)
		w.text(`},"optional":true`)
	case kindStruct:
		w.text(`","fields":[`)
		blank := len(bytes.TrimSpace(w.path[from:])) == 0
		for member := shape.first; member != nil && !w.full(); member = member.next {
			start := from
			if w.path = append(append(w.path, '.'), member.name...); blank {
				start = end + 1
			}
			w.schemaAt(member, start, true)
			w.path = w.path[:end]
			w.closeField(member.name, member.next != nil)
		}
		if w.out = strconv.AppendBool(append(w.out, `],"optional":`...), !shape.required); named {
			w.out = appendQuoted(append(w.out, `,"name":`...), w.path[from:])
		}
	default:
		w.text(`","optional":true`)
	}
}

func (w *writer) closeField(name []byte, more bool) {
	if w.out = append(appendQuoted(append(w.out, `,"field":`...), name), '}'); more {
		w.text(",")
	}
}
