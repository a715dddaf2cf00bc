package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// maxSchemaDepth bounds the nesting of a schema's JSON. A record inside a record takes three levels.
const maxSchemaDepth = 400

// Document is a schema's JSON, whose names are not resolved yet.
type Document struct {
	name string
	text []byte
	root *node
}

// node is a JSON value of a document.
type node struct {
	doc        *Document
	kind       token
	start, end int
	text       string   // of a string
	keys       []string // of an object
	items      []*node  // of an array, or the values of an object
}

// NewDocument reads JSON. Errors about the document start with name, if it has one, and the line.
func NewDocument(name string, text []byte) (*Document, error) {
	d := &Document{name: name, text: text}
	s := &scanner{data: text}
	var err error
	if d.root, err = d.read(s, 0); err == nil {
		err = s.end()
	}
	if err == nil {
		return d, nil
	}
	switch rest := text[s.pos:]; {
	case len(rest) == 0:
		err = fmt.Errorf("%w: the text ends too soon", err)
	case rest[0] == '/' || rest[0] == '#':
		err = fmt.Errorf(`%w: JSON has no comments, use "doc"`, err)
	case rest[0] == '}' || rest[0] == ']':
		err = fmt.Errorf("%w: look for a comma or a bracket too many", err)
	case (rest[0] == '{' || rest[0] == '"') && errors.Is(err, errSyntax):
		err = fmt.Errorf("%w: look for a missing comma or colon", err)
	default:
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		err = fmt.Errorf("%w, before %s", err, quote(string(line)))
	}
	return nil, (&node{doc: d, start: s.pos}).errorf("%w", err)
}

func (d *Document) read(s *scanner, depth int) (n *node, err error) {
	c := s.peek()
	n = &node{doc: d, kind: tokens[c], start: s.pos}
	switch {
	case depth > maxSchemaDepth:
		err = fmt.Errorf("the schema is nested more than %d levels deep", maxSchemaDepth)
	case n.kind == tokenString:
		var text []byte
		text, err = s.text()
		n.text = string(text)
	case n.kind >= tokenArray:
		err = d.readItems(s, n, depth)
	default:
		err = s.skip(0)
	}
	n.end = s.pos
	return n, err
}

func (d *Document) readItems(s *scanner, n *node, depth int) error {
	closer := s.data[s.pos] + 2
	if s.pos++; n.kind == tokenObject {
		n.keys, n.items = make([]string, 0, 4), make([]*node, 0, 4) // what most fields have
	}
	for {
		if more, err := s.next(len(n.items), closer); err != nil {
			return err
		} else if !more {
			break
		}
		if n.kind == tokenObject {
			key, err := s.key()
			if err != nil {
				return err
			}
			n.keys = append(n.keys, string(key))
		}
		item, err := d.read(s, depth+1)
		if err != nil {
			return err
		}
		n.items = append(n.items, item)
	}
	keys := append(make([]string, 0, 8), n.keys...) // on the stack, for all but the widest objects
	slices.Sort(keys)
	for i := 1; i < len(keys); i++ {
		if keys[i] == keys[i-1] {
			s.pos = n.start
			return fmt.Errorf("the key %s appears twice in one object", quote(keys[i]))
		}
	}
	return nil
}

// get returns an object's value for key, or nil.
func (n *node) get(key string) *node {
	if i := slices.Index(n.keys, key); i >= 0 {
		return n.items[i]
	}
	return nil
}

func (n *node) is(kind token) bool { return n != nil && n.kind == kind }

// str returns the string under key, or "".
func (n *node) str(key string) string {
	if v := n.get(key); v != nil {
		return v.text
	}
	return ""
}

func (n *node) source() []byte { return n.doc.text[n.start:n.end] }

func (n *node) compact() json.RawMessage {
	if n.kind < tokenArray {
		return slices.Clone(n.source())
	}
	var out bytes.Buffer
	_ = json.Compact(&out, n.source()) // the scanner has accepted this text
	return out.Bytes()
}

// where returns the document's name and the node's line.
func (n *node) where() string {
	line := 1 + bytes.Count(n.doc.text[:n.start], []byte("\n"))
	if n.doc.name == "" {
		return fmt.Sprintf("line %d", line)
	}
	return fmt.Sprintf("%s:%d", n.doc.name, line)
}

func (n *node) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", n.where(), fmt.Errorf(format, args...))
}
