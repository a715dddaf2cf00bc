package avro

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

const errInexactFloat reason = "the number has more digits or range than its floating-point type keeps: round it first, or use a decimal"

func (e *encoder) fromNumber(s *Schema, n *number) error {
	switch s.form {
	case formDecimal:
		return e.decimal(s, n)
	case formFloat:
		f, ok := n.float(32)
		if !ok {
			return errInexactFloat
		}
		e.out = binary.LittleEndian.AppendUint32(e.out, math.Float32bits(float32(f)))
		return nil
	case formDouble:
		f, ok := n.float(64)
		if !ok {
			return errInexactFloat
		}
		e.out = binary.LittleEndian.AppendUint64(e.out, math.Float64bits(f))
		return nil
	}
	switch v, ok := n.integer(); {
	case !ok, s.form == formInt && v != int64(int32(v)), s.form == formUint32 && v != int64(uint32(v)):
		return unexpected{s}
	case s.form == formUint32:
		e.out = binary.LittleEndian.AppendUint32(e.out, uint32(v))
	default:
		e.out = binary.AppendVarint(e.out, v)
	}
	return nil
}

var strictBase64 = base64.StdEncoding.Strict()

func (e *encoder) fromText(s *Schema, text []byte) error {
	switch s.form {
	case formEnum:
		i, ok := s.index[string(text)]
		if !ok && e.lenient {
			i, ok = s.index[s.EnumDefault]
		}
		if !ok {
			return unexpected{s}
		}
		e.out = binary.AppendVarint(e.out, int64(i))
	case formBytes, formFixed:
		var err error
		e.scratch, err = strictBase64.AppendDecode(e.scratch[:0], text)
		if err != nil || s.Kind == Fixed && len(e.scratch) != s.Size {
			return unexpected{s}
		}
		e.sized(s, e.scratch)
	case formUUID:
		id, ok := parseUUID(text)
		switch {
		case !ok:
			return unexpected{s}
		case s.Kind == Fixed:
			e.out = append(e.out, id[:]...)
		default:
			e.out = appendBytes(e.out, text)
		}
	case formDecimal:
		n, ok := scanNumber(text)
		if !ok || len(n.text) != len(text) {
			return unexpected{s}
		}
		return e.decimal(s, &n)
	default:
		count, err := parseTime(s, text)
		e.out = binary.AppendVarint(e.out, count)
		return err
	}
	return nil
}

// sized writes the content of a fixed or of bytes.
func (e *encoder) sized(s *Schema, content []byte) {
	if s.Kind == Fixed {
		e.out = append(e.out, content...)
	} else {
		e.out = appendBytes(e.out, content)
	}
}

func parseUUID(text []byte) (id [16]byte, ok bool) {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return id, false
	}
	to := id[:]
	for _, group := range [...][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
		n, err := hex.Decode(to, group)
		if err != nil {
			return id, false
		}
		to = to[n:]
	}
	return id, true
}

// unfitDecimal is the error of a decimal that its type would have to round.
type unfitDecimal struct{ s *Schema }

func (u unfitDecimal) Error() string {
	if u.s.Logical == BigDecimal || u.s.Precision > maxDigits {
		return fmt.Sprintf("the decimal has more than %d digits, or more after the point than its type keeps", maxDigits)
	}
	return fmt.Sprintf("the decimal does not fit %d digits before the point and %d after it", u.s.Precision-u.s.Scale, u.s.Scale)
}

func (e *encoder) decimal(s *Schema, n *number) error {
	var scratch [48]byte
	digits, power := n.significant(scratch[:])
	precision, scale := min(s.Precision, maxDigits), s.Scale
	if s.Logical == BigDecimal {
		precision, scale = maxDigits, max(0, len(n.fraction)-n.exponent)
	}
	zeros := 0
	if len(digits) > 0 {
		zeros = power + scale
	}
	if zeros < 0 || len(digits)+zeros > precision || scale > maxDigits {
		return unfitDecimal{s}
	}

	if s.Logical == Decimal && s.Kind == Bytes && len(digits)+zeros <= 18 {
		e.out = appendSmallDecimal(e.out, int64(digitsValue(digits)*powersOfTen[zeros]), n.negative)
		return nil
	}
	e.unscaled.SetUint64(0)
	for i := 0; i < len(digits); i += 19 {
		group := digits[i:min(i+19, len(digits))]
		e.shift(len(group), digitsValue(group))
	}
	for ; zeros > 0; zeros -= 19 {
		e.shift(min(zeros, 19), 0)
	}
	// In two's complement, -x is x-1 with every bit flipped.
	negative := n.negative && len(digits) > 0
	if negative {
		e.unscaled.Sub(&e.unscaled, e.part.SetUint64(1))
	}
	size := max(s.Size, e.unscaled.BitLen()/8+1)
	e.scratch = e.unscaled.FillBytes(slices.Grow(e.scratch[:0], size)[:size])
	for i := 0; negative && i < size; i++ {
		e.scratch[i] ^= 0xff
	}
	if s.Logical == BigDecimal { // bytes that hold the unscaled bytes and then the scale
		e.scratch = binary.AppendVarint(appendBytes(e.scratch, e.scratch), int64(scale))
		e.sized(s, e.scratch[size:])
		return nil
	}
	e.sized(s, e.scratch)
	return nil
}

// appendSmallDecimal writes the bytes of an unscaled value that needs no big.Int, as most do.
func appendSmallDecimal(dst []byte, v int64, negative bool) []byte {
	if negative {
		v = -v
	}
	size := bits.Len64(uint64(v^v>>63))/8 + 1
	end := len(dst) + 1 + size
	return binary.BigEndian.AppendUint64(append(dst, byte(2*size)), uint64(v)<<(64-8*size))[:end]
}

// shift appends to unscaled a group of that many decimal digits.
func (e *encoder) shift(digits int, group uint64) {
	e.product.Mul(&e.unscaled, e.part.SetUint64(powersOfTen[digits]))
	e.unscaled.Add(&e.product, e.part.SetUint64(group))
}

// equalsText reports whether an encoded value of a type that passes CanPin reads as text.
func (e *encoder) equalsText(s *Schema, encoded, text []byte) bool {
	if s.Kind == Fixed {
		id, ok := parseUUID(text)
		return ok && bytes.Equal(id[:], encoded)
	}
	v, n := binary.Varint(encoded)
	switch s.Kind {
	case String:
		return bytes.Equal(encoded[n:], text)
	case Enum:
		return s.Symbols[v] == string(text)
	}
	e.scratch = strconv.AppendInt(e.scratch[:0], v, 10)
	return bytes.Equal(e.scratch, text)
}
