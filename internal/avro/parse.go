package avro

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

const (
	maxTypeDepth = maxSchemaDepth/3 - 10 // so that a schema's own Text always parses
	maxFixedSize = 1 << 20
	maxNameBytes = 1000
)

var namedKinds = map[string]Kind{"record": Record, "error": Record, "enum": Enum, "fixed": Fixed}

// parser builds the tree of one schema.
type parser struct {
	library  *Library
	root     *Document
	named    map[string]*Schema
	origins  map[*Schema]*node // of named types and unions
	copies   []*Schema         // further definitions of names in named, from other documents
	borrowed []string
	depth    int

	defaults     map[*Field]*node
	defaultSteps int
}

func (p *parser) parse(n *node, namespace string) (*Schema, error) {
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > maxTypeDepth:
		return nil, n.errorf("types are nested more than %d levels deep", maxTypeDepth)
	case n.kind == tokenString:
		return p.reference(n, namespace)
	case n.kind == tokenArray:
		s := &Schema{Kind: Union, form: formUnion}
		p.origins[s] = n
		for _, item := range n.items {
			branch, err := p.parse(item, namespace)
			if err != nil {
				return nil, err
			}
			s.Branches = append(s.Branches, branch)
		}
		return s, nil
	case n.kind == tokenNull:
		return nil, n.errorf(`write the null type in quotes: "null"`)
	case !n.get("type").is(tokenString):
		return nil, n.errorf(`a type is a name, a list of types, or an object whose "type" is a name such as "record"`)
	}

	name := n.str("type")
	if kind, named := namedKinds[name]; named {
		return p.define(n, kind, namespace)
	}
	s, used := &Schema{}, []string{"type"}
	var err error
	switch name {
	case "array":
		s.Kind, used = Array, append(used, "items")
		s.Items, err = p.child(n, "items", namespace)
	case "map":
		s.Kind, used = Map, append(used, "values")
		s.Values, err = p.child(n, "values", namespace)
	default:
		if s, err = p.reference(n.get("type"), namespace); err == nil && s.Named() {
			return s, nil
		}
	}
	if err != nil {
		return nil, err
	}
	s.Props = otherAttributes(n, used...)
	s.adoptLogical()
	return s, nil
}

func (p *parser) child(n *node, key, namespace string) (*Schema, error) {
	if n.get(key) == nil {
		return nil, n.errorf("%q is missing", key)
	}
	return p.parse(n.get(key), namespace)
}

// reference resolves a name: in the enclosing namespace, and then, as Java does, in none.
func (p *parser) reference(n *node, namespace string) (*Schema, error) {
	if kind := slices.Index(kindNames[:Record], n.text); kind >= 0 {
		return &Schema{Kind: Kind(kind), form: form(kind)}, nil
	}
	for _, name := range []string{qualify(namespace, n.text), n.text} {
		if s := p.named[name]; s != nil {
			return s, nil
		}
		for _, d := range p.library.find(name) {
			if _, err := p.define(d.node, namedKinds[d.node.str("type")], d.namespace); err != nil {
				return nil, err
			}
			if d.node.doc != p.root {
				p.borrowed = append(p.borrowed, name)
			}
		}
		if s := p.named[name]; s != nil {
			return s, nil
		}
	}
	return nil, p.unknownType(n, namespace)
}

func (p *parser) unknownType(n *node, namespace string) error {
	_, short := splitName(n.text)
	switch logical, known := logicalTypes[n.text]; {
	case slices.Contains(kindNames, n.text):
		return n.errorf(`the type %[1]s needs an object of its own: "type": {"type": %[1]q, ...}`, n.text)
	case p.library.fullNames[short] != "":
		return n.errorf("unknown type %s: a type of another namespace needs its full name, such as %s",
			quoteName(n.text), quoteName(p.library.fullNames[short]))
	case known:
		return n.errorf(`%[1]s is a logical type, which goes on another: "type": {"type": %[2]q, "logicalType": %[1]q, ...}`, n.text, logical.kind)
	}
	return n.errorf(`unknown type %s: nothing defines %s, and Avro's own types are %s; times and decimals are a "logicalType" on one of them`,
		quoteName(n.text), quoteName(qualify(namespace, n.text)), strings.Join(kindNames[:Union], ", "))
}

func definedName(n *node, namespace string) string {
	if own := n.get("namespace"); own.is(tokenString) {
		namespace = own.text
	}
	return qualify(namespace, n.str("name"))
}

func (p *parser) define(n *node, kind Kind, enclosing string) (*Schema, error) {
	name := definedName(n, enclosing)
	s := &Schema{Kind: kind, Doc: n.str("doc")}
	s.Namespace, s.Name = splitName(name)
	if s.Name == "" || name[0] == '.' || slices.Contains(kindNames[:Record], s.Name) {
		return nil, n.errorf(`the %s needs a "name", other than a primitive type's`, kind)
	}
	if len(name) > maxNameBytes {
		return nil, n.errorf("a full name may have up to %d bytes", maxNameBytes)
	}
	switch first := p.named[name]; {
	case first == nil:
		p.named[name] = s
	case p.origins[first] == n:
		return first, nil
	case p.origins[first].doc == n.doc:
		return nil, n.errorf("%s is defined twice: after %s, use just its name", quote(name), p.origins[first].where())
	default:
		p.copies = append(p.copies, s)
	}
	p.origins[s] = n

	aliases, err := stringList(n, "aliases")
	if err != nil {
		return nil, err
	}
	for _, alias := range aliases {
		s.Aliases = append(s.Aliases, qualify(s.Namespace, alias))
	}
	used := []string{"type", "name", "namespace", "doc", "aliases"}
	switch kind {
	case Record:
		used, err = append(used, "fields"), p.fields(n, s)
	case Enum:
		used, s.EnumDefault = append(used, "symbols", "default"), n.str("default")
		s.Symbols, err = stringList(n, "symbols")
		if err == nil && n.get("default") != nil && !slices.Contains(s.Symbols, s.EnumDefault) {
			err = n.errorf("the default of enum %s is not one of its symbols", quote(name))
		}
	default:
		used = append(used, "size")
		if size := n.get("size"); !size.is(tokenNumber) || json.Unmarshal(size.source(), &s.Size) != nil || s.Size < 0 || s.Size > maxFixedSize {
			err = n.errorf(`a fixed needs a "size" from 0 to %d`, maxFixedSize)
		}
	}
	s.Props = otherAttributes(n, used...)
	s.adoptLogical()
	return p.named[name], err
}

func (p *parser) fields(record *node, s *Schema) error {
	if !record.get("fields").is(tokenArray) {
		return record.errorf(`record %s needs a list of "fields"`, quote(s.Name))
	}
	for _, n := range record.get("fields").items {
		f := &Field{Name: n.str("name"), Doc: n.str("doc"), Props: otherAttributes(n, "name", "doc", "aliases", "type", "default")}
		if f.Name == "" {
			return n.errorf(`a field is an object with a "name" and a "type"`)
		}
		var err error
		if f.Aliases, err = stringList(n, "aliases"); err != nil {
			return err
		}
		if f.Type, err = p.child(n, "type", s.Namespace); err != nil {
			return err
		}
		if value := n.get("default"); value != nil {
			f.Default, p.defaults[f] = value.compact(), value
		}
		s.Fields = append(s.Fields, f)
	}
	return nil
}

// compareCopies lets self-contained files repeat a type, as long as they agree on it.
func (p *parser) compareCopies() error {
	for _, other := range p.copies {
		first := p.named[other.FullName()]
		if !bytes.Equal(first.render(ownMeaning), other.render(ownMeaning)) {
			return p.origins[other].errorf("%s differs from its definition at %s: make them equal, or rename one",
				quote(other.FullName()), p.origins[first].where())
		}
	}
	return nil
}

func stringList(n *node, key string) ([]string, error) {
	list := n.get(key)
	if list == nil {
		return nil, nil
	}
	if list.kind != tokenArray || slices.ContainsFunc(list.items, func(n *node) bool { return n.kind != tokenString }) {
		return nil, list.errorf("%q must be a list of strings", key)
	}
	texts := make([]string, len(list.items))
	for i, item := range list.items {
		texts[i] = item.text
	}
	return texts, nil
}

func otherAttributes(n *node, used ...string) map[string]json.RawMessage {
	var props map[string]json.RawMessage
	for i, key := range n.keys {
		if slices.Contains(used, key) {
			continue
		}
		if props == nil {
			props = map[string]json.RawMessage{}
		}
		props[key] = n.items[i].compact()
	}
	return props
}
