package avro

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	errSyntax    reason = "invalid JSON"
	errTrailing  reason = "invalid JSON: more text follows the value"
	errControl   reason = "invalid JSON: a string holds a line break or another control character"
	errEscape    reason = "invalid JSON: a string holds an unknown escape"
	errSurrogate reason = `the text holds half of a surrogate pair (\uD800 to \uDFFF)`
)

// scanner reads strict JSON in place. Unlike the libraries, it both refuses text that is not
// Unicode and can return to a position, which unions need.
type scanner struct {
	data      []byte
	pos       int
	unescaped []byte
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) word(w string) bool {
	end := s.pos + len(w)
	if end > len(s.data) || string(s.data[s.pos:end]) != w {
		return false
	}
	s.pos = end
	return true
}

func (s *scanner) end() error {
	if s.peek(); s.pos < len(s.data) {
		return errTrailing
	}
	return nil
}

// next steps to element n of an array or object, and reports false once it has passed closer.
func (s *scanner) next(n int, closer byte) (bool, error) {
	switch c := s.peek(); {
	case c == closer:
		s.pos++
		return false, nil
	case n == 0:
		return true, nil
	case c == ',':
		s.pos++
		return true, nil
	}
	return false, errSyntax
}

// key reads an object's key and its colon.
func (s *scanner) key() ([]byte, error) {
	if s.peek() != '"' {
		return nil, errSyntax
	}
	key, err := s.text()
	if err == nil && !s.take(':') {
		return nil, errSyntax
	}
	return key, err
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// stops has the high bit set in the first byte of w that is a quote, a backslash or a control character.
func stops(w uint64) uint64 {
	// Flipping bit 1 makes the quote 0x20, so one comparison finds it and the control characters.
	return ((w ^ lowBits*2 - lowBits*0x21) | (w ^ lowBits*'\\' - lowBits)) &^ w & highBits
}

// plainRun returns the index of the first quote, backslash or control character at or after i, and
// whether all before it is ASCII. It looks at eight bytes at a time, and in a long run at more.
func plainRun(data []byte, i int) (end int, ascii bool) {
	var seen uint64
	for long := i + 64; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i : i+8])
		if found := stops(w); found != 0 {
			seen |= w & (found ^ (found - 1))
			return i + bits.TrailingZeros64(found)/8, seen&highBits == 0
		}
		seen |= w
		if i == long {
			for rest := data[i+8:]; len(rest) >= 32; rest, i = rest[32:], i+32 {
				a, b := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
				c, d := binary.LittleEndian.Uint64(rest[16:]), binary.LittleEndian.Uint64(rest[24:])
				if stops(a)|stops(b)|stops(c)|stops(d) != 0 {
					break
				}
				seen |= a | b | c | d
			}
		}
	}
	for ; i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\'; i++ {
		seen |= uint64(data[i])
	}
	return i, seen&highBits == 0
}

// text reads the string at pos. The result is valid until the next call.
func (s *scanner) text() ([]byte, error) {
	start := s.pos + 1
	end, ascii := plainRun(s.data, start)
	if end == len(s.data) || s.data[end] != '"' {
		return s.escapedText(start, end)
	}
	s.pos = end + 1
	if !ascii && !utf8.Valid(s.data[start:end]) {
		return nil, errUTF8
	}
	return s.data[start:end], nil
}

// escapedText goes on with a string whose first plain run is known.
func (s *scanner) escapedText(start, end int) ([]byte, error) {
	s.unescaped = append(s.unescaped[:0], s.data[start:end]...)
	for {
		switch s.pos = end; {
		case end == len(s.data):
			return nil, errSyntax
		case s.data[end] < ' ':
			return nil, errControl
		case s.data[end] == '"':
			if s.pos++; !utf8.Valid(s.data[start:end]) {
				return nil, errUTF8
			}
			return s.unescaped, nil
		}
		s.pos++
		if err := s.escape(); err != nil {
			return nil, err
		}
		if end = s.pos; end < len(s.data) && s.data[end] != '\\' { // many writers escape every letter that is not ASCII
			end, _ = plainRun(s.data, s.pos)
			s.unescaped = append(s.unescaped, s.data[s.pos:end]...)
		}
	}
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *scanner) escape() error {
	if s.pos == len(s.data) {
		return errSyntax
	}
	if c := escapes[s.data[s.pos]]; c != 0 {
		s.pos++
		s.unescaped = append(s.unescaped, c)
		return nil
	}
	r := s.codeUnit("u")
	if r < 0 {
		return errEscape
	}
	if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, s.codeUnit(`\u`)); r == utf8.RuneError {
			return errSurrogate
		}
	}
	s.unescaped = utf8.AppendRune(s.unescaped, r)
	return nil
}

// codeUnit reads prefix and four hex digits, or returns -1.
func (s *scanner) codeUnit(prefix string) rune {
	if !s.word(prefix) || s.pos+4 > len(s.data) {
		return -1
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], s.data[s.pos:s.pos+4]); err != nil {
		return -1
	}
	s.pos += 4
	return rune(binary.BigEndian.Uint16(unit[:]))
}

// skip reads past any value, checking its syntax.
func (s *scanner) skip(depth int) error {
	switch c := s.peek(); {
	case c == '"':
		_, err := s.text()
		return err
	case c == '{' || c == '[':
		if depth >= maxDepth {
			return errTooDeep
		}
		s.pos++
		for n := 0; ; n++ {
			more, err := s.next(n, c+2) // '}' and ']' come two after their openers
			if more && c == '{' {
				_, err = s.key()
			}
			if more && err == nil {
				err = s.skip(depth + 1)
			}
			if !more || err != nil {
				return err
			}
		}
	case s.word("null") || s.word("true") || s.word("false"):
		return nil
	}
	n, ok := scanNumber(s.data[s.pos:])
	if !ok {
		return errSyntax
	}
	s.pos += len(n.text)
	return nil
}
