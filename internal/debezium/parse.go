package debezium

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/postern/postern/relay"
)

// The limits of Jackson, which is Debezium's parser.
const (
	maxDepth       = 1000
	maxNumberBytes = 1000
	maxNameBytes   = 50_000
)

// maxNodes is far more than fits a Kafka record of the usual megabyte.
const maxNodes = 1 << 20

var (
	errNotExpandable = errors.New("not a JSON object that Debezium can give a schema")
	errTooManyValues = relay.Badf(relay.CodeTooLarge, "the JSON has too many values to expand; correct the payload or discard the row")
)

// parser reads JSON into nodes, as Jackson does: the last of two equal names takes the first one's
// place, half a surrogate pair is kept, and whatever follows the value is ignored.
type parser struct {
	*writer
	validator jx.Decoder
	rest      []byte
	failure   error
}

func (p *parser) parseObject(text []byte) (*node, error) {
	p.validator.ResetBytes(text)
	if len(text) == 0 || text[0] != '{' || p.validator.Skip() != nil {
		return nil, errNotExpandable
	}
	p.rest, p.failure = text, nil
	root := p.parse(1)
	return root, p.failure
}

// peek skips what only separates, which is safe in valid JSON.
func (p *parser) peek() byte {
	for ; ; p.rest = p.rest[1:] {
		if c := p.rest[0]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

func (p *parser) take(n int) []byte {
	taken := p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}

func (p *parser) parse(depth int) *node {
	if p.made > maxNodes {
		p.failure = errTooManyValues
	}
	switch p.peek() {
	case '{':
		return p.members(p.new(kindStruct, nil), depth)
	case '[':
		return p.members(p.new(kindArray, nil), depth)
	case '"':
		return p.new(kindString, p.string())
	case 'n':
		return p.new(kindNull, p.take(len("null")))
	case 't':
		return p.new(kindBoolean, p.take(len("true")))
	case 'f':
		return p.new(kindBoolean, p.take(len("false")))
	}
	return p.number()
}

func (p *parser) members(parent *node, depth int) *node {
	if depth > maxDepth {
		p.failure = errNotExpandable
	}
	for p.take(1); p.failure == nil; {
		if c := p.peek(); c == '}' || c == ']' {
			p.take(1)
			break
		}
		if parent.kind == kindArray {
			p.add(parent, nil, p.parse(depth+1))
			continue
		}
		name := p.string()
		if len(name) > maxNameBytes {
			p.failure = errNotExpandable
		}
		if child, earlier := p.parse(depth+1), p.find(parent, name); earlier != nil {
			earlier.become(child)
		} else {
			p.add(parent, name, child)
		}
	}
	return parent
}

func (p *parser) number() *node {
	n, digits, whole := 0, 0, true
	for ; p.rest[n] > ' ' && p.rest[n] != ',' && p.rest[n] != '}' && p.rest[n] != ']'; n++ {
		if c := p.rest[n]; '0' <= c && c <= '9' {
			digits++
		} else if n > 0 {
			whole = false
		}
	}
	text := p.take(n)
	if digits > maxNumberBytes {
		p.failure = errNotExpandable
	}
	if !whole {
		number, _ := strconv.ParseFloat(string(text), 64) // out of range is an infinity, as in Java
		start := len(p.out)
		p.out = appendJavaFloat(p.out, number, 64)
		return p.new(kindDouble, p.since(start))
	}
	switch number, err := strconv.ParseInt(string(text), 10, 64); {
	case err != nil:
		return p.new(kindHuge, text)
	case number == 0:
		return p.new(kindInt32, text[len(text)-1:]) // -0
	case math.MinInt32 <= number && number <= math.MaxInt32:
		return p.new(kindInt32, text)
	}
	return p.new(kindInt64, text)
}

// string returns the text of a JSON string. Half a surrogate pair takes three bytes, like its neighbours in Unicode.
func (p *parser) string() []byte {
	p.take(1)
	end := bytes.IndexByte(p.rest, '"')
	if bytes.IndexByte(p.rest[:end], '\\') < 0 {
		return p.take(end + 1)[:end]
	}
	start := len(p.out)
	for {
		switch c := p.take(1)[0]; {
		case c == '"':
			return p.since(start)
		case c != '\\':
			p.out = append(p.out, c)
		case p.rest[0] != 'u':
			p.out = append(p.out, "\"\\/\b\f\n\r\t"[bytes.IndexByte([]byte(`"\/bfnrt`), p.take(1)[0])])
		default:
			p.codePoint(hexRune(p.take(5)[1:]))
		}
	}
}

func (p *parser) codePoint(r rune) {
	if utf16.IsSurrogate(r) && bytes.HasPrefix(p.rest, []byte(`\u`)) {
		if pair := utf16.DecodeRune(r, hexRune(p.rest[2:6])); pair != utf8.RuneError {
			r, p.rest = pair, p.rest[6:]
		}
	}
	if utf16.IsSurrogate(r) {
		p.out = append(p.out, 0xED, 0x80|byte(r>>6&0x3F), 0x80|byte(r&0x3F))
	} else {
		p.out = utf8.AppendRune(p.out, r)
	}
}

func hexRune(digits []byte) rune {
	r, _ := strconv.ParseUint(string(digits), 16, 16)
	return rune(r)
}
