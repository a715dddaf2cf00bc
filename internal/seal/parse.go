package seal

import (
	"bytes"
	"errors"
	"math/bits"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
)

// ErrMalformed means that a signature header is not in the format.
var ErrMalformed = errors.New("the " + envelope.Signature + " header is not in the v1 format")

// Split finds the first signature header. It returns the headers before it, which alone it covers, and
// its value. Without one, it returns all the headers and false.
func Split(headers []kgo.RecordHeader) (covered []kgo.RecordHeader, value []byte, signed bool) {
	for i := range headers {
		if headers[i].Key == envelope.Signature {
			return headers[:i:i], headers[i].Value, true
		}
	}
	return headers, nil, false
}

// A Proof is a parsed signature header, whose bytes it shares. It is only a claim until it is verified.
type Proof struct {
	KeyID    []byte
	SignedAt time.Time

	size, index     int
	head            []byte // the first four fields
	signature, path []byte // still in base64
}

// Parse reads a signature header's value. Each proof has exactly one spelling.
func Parse(value []byte) (Proof, error) {
	if len(value) > maxValueBytes {
		return Proof{}, ErrMalformed
	}
	var fields [7][]byte
	rest := value
	for i := range len(fields) - 1 {
		dot := bytes.IndexByte(rest, '.')
		if dot < 0 {
			return Proof{}, ErrMalformed
		}
		fields[i], rest = rest[:dot], rest[dot+1:]
	}
	millis, size, index := number(fields[2]), number(fields[3]), number(rest)
	if string(fields[0]) != version || len(fields[1]) == 0 || len(fields[1]) > keys.MaxIDBytes ||
		millis < 0 || index < 0 || index >= size || size > 1<<maxDepth || len(fields[4]) != signatureChars {
		return Proof{}, ErrMalformed
	}
	p := Proof{
		KeyID: fields[1], SignedAt: time.UnixMilli(millis), size: int(size), index: int(index),
		head:      value[:len(fields[0])+len(fields[1])+len(fields[2])+len(fields[3])+len("...")],
		signature: fields[4], path: fields[5],
	}
	steps := 0
	for level := range p.depth() {
		if hasSibling(p.index, p.size, level) {
			steps++
		}
	}
	if len(p.path) != steps*nodeChars {
		return Proof{}, ErrMalformed
	}
	return p, nil
}

func (p *Proof) depth() int { return bits.Len(uint(p.size - 1)) }

// number reads up to 15 digits with no sign or leading zero, and gives -1 for anything else.
func number(text []byte) int64 {
	if len(text) == 0 || len(text) > 15 || len(text) > 1 && text[0] == '0' {
		return -1
	}
	var n int64
	for _, c := range text {
		if c < '0' || c > '9' {
			return -1
		}
		n = n*10 + int64(c-'0')
	}
	return n
}

// decode fills dst from base64. It checks the length because the decoder skips line breaks.
func decode(dst, text []byte) bool {
	n, err := encoding.Decode(dst, text)
	return err == nil && n == len(dst)
}
