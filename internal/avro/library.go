package avro

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// Parse parses and validates a schema. It may use the named types that deps define, in any order.
func Parse(text string, deps ...string) (*Schema, error) {
	var library Library
	for i, dep := range deps {
		d, err := NewDocument(fmt.Sprintf("reference %d", i+1), []byte(dep))
		if err != nil {
			return nil, err
		}
		library.Add(d)
	}
	d, err := NewDocument("", []byte(text))
	if err != nil {
		return nil, err
	}
	s, _, err := library.Parse(d)
	return s, err
}

// Library holds the named types of documents that may use each other's. The zero value is empty.
type Library struct {
	// A type that has a document to itself is preferred to the copies inside other types.
	topLevel, nested map[string][]definition
	fullNames        map[string]string // one for each short name, to suggest it
}

type definition struct {
	node      *node
	namespace string // that encloses it
}

// Add makes a document's named types available to others.
func (l *Library) Add(d *Document) {
	if l.topLevel == nil {
		l.topLevel, l.nested, l.fullNames = map[string][]definition{}, map[string][]definition{}, map[string]string{}
	}
	l.collect(d.root, "", l.topLevel)
}

func (l *Library) collect(n *node, namespace string, into map[string][]definition) {
	if n.is(tokenArray) {
		for _, item := range n.items {
			l.collect(item, namespace, into)
		}
	}
	if !n.is(tokenObject) {
		return
	}
	if _, named := namedKinds[n.str("type")]; named {
		name := definedName(n, namespace)
		if len(name) > maxNameBytes {
			return
		}
		same := func(d definition) bool { return bytes.Equal(d.node.source(), n.source()) }
		if !slices.ContainsFunc(into[name], same) {
			into[name] = append(into[name], definition{n, namespace})
		}
		var short string
		namespace, short = splitName(name)
		l.fullNames[short] = name
	}
	if fields := n.get("fields"); fields != nil {
		for _, f := range fields.items {
			l.collect(f.get("type"), namespace, l.nested)
		}
	}
	l.collect(n.get("items"), namespace, l.nested)
	l.collect(n.get("values"), namespace, l.nested)
}

func (l *Library) find(name string) []definition {
	if found := l.topLevel[name]; found != nil {
		return found
	}
	return l.nested[name]
}

// Parse resolves and validates a document, and lists the full names that it took from other
// documents. It is safe for concurrent use once every Add has returned.
func (l *Library) Parse(d *Document) (s *Schema, borrowed []string, err error) {
	p := parser{library: l, root: d, named: map[string]*Schema{}, origins: map[*Schema]*node{}, defaults: map[*Field]*node{}}
	if s, err = p.parse(d.root, ""); err != nil {
		return nil, nil, err
	}
	if err = p.compareCopies(); err != nil {
		return nil, nil, err
	}
	s.Walk(func(t *Schema) {
		if t.compile(); err == nil {
			err = p.validate(t)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	s.Walk(func(t *Schema) {
		for _, f := range t.Fields {
			if err == nil {
				err = p.compileDefault(f)
			}
		}
	})
	if err != nil {
		return nil, nil, err
	}
	return s, p.borrowed, nil
}

// compile builds the tables that the encoder reads.
func (s *Schema) compile() {
	switch s.Kind {
	case Union:
		s.union = planUnion(s)
	case Enum:
		s.index = make(map[string]int, len(s.Symbols))
		for i, symbol := range s.Symbols {
			s.index[symbol] = i
		}
	case Record:
		s.index, s.sorted = make(map[string]int, len(s.Fields)), make([]int, len(s.Fields))
		for i, f := range s.Fields {
			s.index[f.Name], s.sorted[i] = i, i
		}
		slices.SortFunc(s.sorted, func(i, j int) int {
			a, b := s.Fields[i].Name, s.Fields[j].Name
			return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
		})
		for rank, i := range s.sorted {
			s.Fields[i].rank = rank
		}
	default:
	}
}
