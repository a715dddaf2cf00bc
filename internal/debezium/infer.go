package debezium

import "bytes"

// inference gives each JSON document a schema of its own, as Debezium's expansion does.
type inference struct {
	keepNulls bool // as bytes
	keepEmpty bool // as an array of strings
}

// document parses a JSON object. It returns errNotExpandable where Debezium's expansion fails.
func (p *parser) document(text []byte, rules inference) (datum, error) {
	value, err := p.parseObject(text)
	if err != nil {
		return datum{}, err
	}
	d := datum{p.infer(value, rules), value}
	if p.failure != nil || !p.fits(d) {
		return datum{}, errNotExpandable
	}
	return d, nil
}

// infer returns a value's shape, or nil if the value is left out.
func (p *parser) infer(value *node, rules inference) *node {
	switch value.kind {
	case kindNull:
		if rules.keepNulls {
			return p.new(kindBytes, nil)
		}
		return nil
	case kindHuge:
		return p.new(kindDouble, nil)
	case kindArray:
		if value.size == 0 && !rules.keepEmpty {
			return nil
		}
		shape := p.new(kindArray, nil)
		p.add(shape, nil, p.inferItems(value, rules))
		return shape
	}
	shape := p.new(value.kind, nil)
	for child := value.first; child != nil; child = child.next {
		if of := p.infer(child, rules); of != nil {
			if p.add(shape, child.name, of); len(child.name) == 0 {
				p.failure = errNotExpandable
			}
		}
	}
	return shape
}

// inferItems goes by all of an array's objects, or else by its first item that is not null.
func (p *parser) inferItems(array *node, rules inference) *node {
	sample := array.first
	if sample == nil {
		return p.new(kindString, nil)
	}
	for sample.kind == kindNull && sample.next != nil {
		sample = sample.next
	}
	shape := p.infer(sample, rules)
	if shape == nil {
		p.failure = errNotExpandable
		return p.new(kindBytes, nil)
	}
	for item := sample.next; item != nil && shape.kind == kindStruct; item = item.next {
		if item.kind != kindStruct {
			continue
		}
		if other := p.infer(item, rules); shape.required || !sameShape(shape, other) {
			p.merge(shape, other)
			shape.required = true // Debezium's merging forgets that it was optional
		}
	}
	return shape
}

func sameShape(a, b *node) bool {
	if a.kind != b.kind || a.size != b.size || a.required != b.required || !bytes.Equal(a.name, b.name) {
		return false
	}
	for a, b = a.first, b.first; a != nil; a, b = a.next, b.next {
		if !sameShape(a, b) {
			return false
		}
	}
	return true
}

// merge adds to a shape what another has. Debezium merges unlike objects in an order that changes
// with each start, and keeps the nested fields of whichever comes first. This keeps the document's
// order and every field.
func (p *parser) merge(into, from *node) {
	switch {
	case into.kind == kindBytes: // only nulls so far
		into.become(from)
	case into.kind != from.kind: // the values will not fit
	case into.kind == kindArray:
		p.merge(into.first, from.first)
	default:
		for child := from.first; child != nil; {
			next := child.next
			if known := p.find(into, child.name); known != nil {
				p.merge(known, child)
			} else {
				p.add(into, child.name, child)
			}
			child = next
		}
	}
}

// fits reports whether Connect accepts the value for its shape. Members that the shape lacks are left out.
func (f *forest) fits(d datum) bool {
	if d.null() {
		return !d.shape.required
	}
	if d.shape.kind != d.value.kind {
		return false
	}
	for child := d.value.first; child != nil; child = child.next {
		shape := d.shape.first
		if d.shape.kind == kindStruct {
			shape = f.find(d.shape, child.name)
		}
		if shape != nil && !f.fits(datum{shape, child}) {
			return false
		}
	}
	return true
}
