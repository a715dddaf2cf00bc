package avro

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/schemas"
)

// AppendJSON appends the plain JSON of v, a value of the bound type. It changes nothing to make it
// fit: what the contract cannot hold fails here or in Encode.
func (b *Binding) AppendJSON(dst []byte, v reflect.Value) ([]byte, error) {
	out, err := b.root.marshal(dst, v, 0)
	if err != nil {
		return dst, asFieldError(err)
	}
	return out, nil
}

func (n *bound) marshal(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	switch n.form {
	case formRecord, formArray, formMap:
		if depth >= maxDepth {
			return dst, errTooDeep
		}
		return n.marshalContainer(dst, v, depth+1)
	case formUnion:
		return n.marshalUnion(dst, v, depth)
	case formBoolean:
		return strconv.AppendBool(dst, v.Bool()), nil
	case formInt, formLong:
		return strconv.AppendInt(dst, v.Int(), 10), nil
	case formUint32:
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	case formFloat, formDouble:
		return appendFloat(dst, n.Schema, v.Float())
	case formString, formEnum, formUUID:
		return appendString(dst, v.String()), nil
	case formBytes:
		return appendBase64(dst, v.Bytes()), nil
	case formFixed:
		content := make([]byte, n.Size)
		reflect.Copy(reflect.ValueOf(content), v)
		return appendBase64(dst, content), nil
	case formDecimal:
		d, _ := reflect.TypeAssert[schemas.Decimal](v)
		return appendString(dst, d.String()), nil
	case formDate:
		d, _ := reflect.TypeAssert[schemas.Date](v)
		return appendString(dst, d.String()), nil
	case formTime:
		return appendTimeOfDay(dst, time.Duration(v.Int()))
	case formTimestamp, formLocalTimestamp:
		t, _ := reflect.TypeAssert[time.Time](v)
		return appendInstant(dst, n.Schema, t)
	default:
		return append(dst, "null"...), nil
	}
}

func (n *bound) marshalContainer(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
	switch n.form {
	case formArray:
		dst = append(dst, '[')
		for i := range v.Len() {
			if dst, err = n.element.marshal(separate(dst, i), v.Index(i), depth); err != nil {
				return dst, within(indexStep(i), err)
			}
		}
		return append(dst, ']'), nil
	case formMap:
		dst = append(dst, '{')
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for i, key := range keys {
			if dst, err = n.element.marshal(appendKey(dst, i, key.String()), v.MapIndex(key), depth); err != nil {
				return dst, within(keyStep(key.String()), err)
			}
		}
	default:
		dst = append(dst, '{')
		for i, f := range n.Fields {
			m := &n.members[i]
			if dst, err = m.marshal(appendKey(dst, i, f.Name), m.in(v), depth); err != nil {
				return dst, within(f.Name, err)
			}
		}
	}
	return append(dst, '}'), nil
}

func (n *bound) marshalUnion(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	set, null := -1, -1
	for i := range n.members {
		switch m := &n.members[i]; {
		case m.Kind == Null:
			null = i
		case len(n.members) > 1 && m.in(v).IsNil():
		case set >= 0:
			return dst, reason("more than one of the union's fields is set")
		default:
			set = i
		}
	}
	switch {
	case set < 0 && null < 0:
		return dst, reason("none of the union's fields is set")
	case set < 0:
		return append(dst, "null"...), nil
	}
	m := &n.members[set]
	out, err := m.marshal(dst, reflect.Indirect(m.in(v)), depth)
	if err != nil {
		return dst, err
	}
	return nameBranch(out, len(dst), n.Schema, set), nil
}
