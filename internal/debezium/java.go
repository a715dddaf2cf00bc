package debezium

import (
	"bytes"
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// appendJavaFloat writes a number as Double.toString and Float.toString do since Java 19.
func appendJavaFloat(dst []byte, number float64, bits int) []byte {
	switch size := math.Abs(number); {
	case math.IsNaN(number):
		return append(dst, "NaN"...)
	case math.IsInf(number, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(number, -1):
		return append(dst, "-Infinity"...)
	case size == 0 || 1e-3 <= size && size < 1e7:
		if number == math.Trunc(number) {
			return strconv.AppendFloat(dst, number, 'f', 1, bits)
		}
		return strconv.AppendFloat(dst, number, 'f', -1, bits)
	}
	var buffer [32]byte
	text := strconv.AppendFloat(buffer[:0], number, 'E', -1, bits)
	if bytes.IndexByte(text, '.') < 0 { // Java gives at least two digits, and the nearest two
		text = strconv.AppendFloat(buffer[:0], number, 'E', 1, bits)
	}
	mark := bytes.IndexByte(text, 'E') + 1
	if dst = append(dst, text[:mark]...); text[mark] == '-' {
		dst = append(dst, '-')
	}
	return append(dst, bytes.TrimLeft(text[mark+1:], "0")...)
}

// surrogateLead is the first byte of half a surrogate pair, and of the characters just below them.
const surrogateLead = 0xED

// halfPair returns the surrogate that text starts with, or 0.
func halfPair(text []byte) rune {
	if len(text) < 3 || text[0] != surrogateLead || text[1] < 0xA0 {
		return 0
	}
	return 0xD000 | rune(text[1]&0x3F)<<6 | rune(text[2]&0x3F)
}

// appendEncodable writes text as Java's UTF-8 encoder does, with a question mark for half a surrogate pair.
func appendEncodable(dst, text []byte) []byte {
	for {
		i := bytes.IndexByte(text, surrogateLead)
		switch {
		case i < 0:
			return append(dst, text...)
		case halfPair(text[i:]) != 0:
			dst, text = append(append(dst, text[:i]...), '?'), text[i+3:]
		default:
			dst, text = append(dst, text[:i+1]...), text[i+1:]
		}
	}
}

// escapes has the letter that follows the backslash, for each byte that may start an escape.
var escapes = func() (table [256]byte) {
	for c := range table {
		if c < ' ' || c == surrogateLead || c >= 0xF0 {
			table[c] = 'u'
		}
	}
	for i, c := range []byte("\"\\\b\f\n\r\t") {
		table[c] = `"\bfnrt`[i]
	}
	return table
}()

// appendQuoted writes a JSON string as Jackson does, which escapes the characters past U+FFFF as well.
func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	done := 0
	for i, c := range text {
		letter := escapes[c]
		if letter == 0 || i < done {
			continue
		}
		dst, done = append(dst, text[done:i]...), i+1
		switch r, size := utf8.DecodeRune(text[i:]); {
		case letter != 'u':
			dst = append(dst, '\\', letter)
		case c < ' ':
			dst = appendEscape(dst, r)
		case size == utf8.UTFMax:
			high, low := utf16.EncodeRune(r)
			dst, done = appendEscape(appendEscape(dst, high), low), i+size
		case halfPair(text[i:]) != 0:
			dst, done = appendEscape(dst, halfPair(text[i:])), i+3
		default:
			done = i
		}
	}
	return append(append(dst, text[done:]...), '"')
}

func appendEscape(dst []byte, r rune) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '\\', 'u', digits[r>>12&15], digits[r>>8&15], digits[r>>4&15], digits[r&15])
}
