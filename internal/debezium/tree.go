package debezium

import (
	"bytes"
	"hash/maphash"
)

// kind is a Connect type.
type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt16
	kindInt32
	kindInt64
	kindFloat
	kindDouble
	kindString
	kindBytes
	kindArray
	kindStruct
	kindHuge // a whole number past 64 bits, which fits no type
)

var kindNames = [...]string{
	kindBoolean: "boolean", kindInt16: "int16", kindInt32: "int32", kindInt64: "int64", kindFloat: "float", kindDouble: "double",
	kindString: "string", kindBytes: "bytes", kindArray: "array", kindStruct: "struct",
}

// node is a value, or the shape of values: Connect's schema.
type node struct {
	// text is a scalar as Java prints it, or its raw bytes. In a shape it is the finished schema, where
	// that is known: JSON that lacks its closing brace.
	text              []byte
	name              []byte // within a struct
	first, last, next *node  // the members, or the one shape of an array's items
	size              int32
	kind              kind
	required          bool // of a shape
}

// datum is a value with its shape. A nil shape is a field that is missing.
type datum struct{ shape, value *node }

func (d datum) null() bool { return d.value == nil || d.value.kind == kindNull }

// forest holds the nodes of one row, and keeps their memory for the next.
type forest struct {
	nodes []node
	made  int
	// wide finds the members of large structs, which a search would make quadratic.
	wide map[member]*node
}

type member struct {
	of   *node // the struct's first member, which its aliases share
	hash [2]uint64
}

const (
	wideStruct = 24
	keptNodes  = 1 << 14
)

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func memberOf(parent *node, name []byte) member {
	return member{parent.first, [2]uint64{maphash.Bytes(seeds[0], name), maphash.Bytes(seeds[1], name)}}
}

func (f *forest) reset() {
	f.nodes, f.made = f.nodes[:0], 0
	if len(f.wide) > keptNodes {
		f.wide = nil
	}
	clear(f.wide)
}

func (f *forest) new(of kind, text []byte) *node {
	if len(f.nodes) == cap(f.nodes) { // earlier nodes stay where they are
		f.nodes = make([]node, 0, min(2*cap(f.nodes)+64, keptNodes))
	}
	f.made++
	f.nodes = append(f.nodes, node{kind: of, text: text})
	return &f.nodes[len(f.nodes)-1]
}

// add makes child the last member of parent.
func (f *forest) add(parent *node, name []byte, child *node) {
	if child.name = name; parent.last == nil {
		parent.first = child
	} else {
		parent.last.next = child
	}
	parent.last, child.next = child, nil
	if parent.size++; parent.kind != kindStruct || parent.size < wideStruct {
		return
	}
	if f.wide == nil {
		f.wide = map[member]*node{}
	}
	if parent.size == wideStruct {
		child = parent.first
	}
	for ; child != nil; child = child.next {
		f.wide[memberOf(parent, child.name)] = child
	}
}

// find returns a struct's member, or nil.
func (f *forest) find(parent *node, name []byte) *node {
	if parent.size >= wideStruct {
		return f.wide[memberOf(parent, name)]
	}
	for child := parent.first; child != nil; child = child.next {
		if bytes.Equal(child.name, name) {
			return child
		}
	}
	return nil
}

// become gives n the content of other, and keeps its place in its parent.
func (n *node) become(other *node) {
	name, next := n.name, n.next
	*n = *other
	n.name, n.next = name, next
}

// alias returns a node that shares the members of n, and can have another parent.
func (f *forest) alias(n *node) *node {
	twin := f.new(n.kind, n.text)
	twin.first, twin.last, twin.size = n.first, n.last, n.size
	return twin
}
