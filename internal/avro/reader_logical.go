package avro

import (
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// instant reads a date or a timestamp, in UTC.
func (r *reader) instant(s *Schema) time.Time {
	count := r.integer(s)
	if s.form == formDate {
		return time.Unix(count*secondsPerDay, 0).UTC()
	}
	unit := int64(powersOfTen[s.digits])
	return time.Unix(count/unit, count%unit*(1e9/unit)).UTC()
}

func (r *reader) timeOfDay(s *Schema) time.Duration {
	count, unit := r.integer(s), int64(powersOfTen[s.digits])
	if count < 0 || count >= secondsPerDay*unit {
		r.fail(errMalformed)
	}
	return time.Duration(count * (1e9 / unit))
}

// appendDecimal reads a decimal and appends it in plain notation, with all the digits of its scale.
func (r *reader) appendDecimal(dst []byte, s *Schema) []byte {
	content, scale := r.content(s), int64(s.Scale)
	if s.Logical == BigDecimal {
		inner := newReader(content)
		content = inner.take(inner.long())
		if scale = inner.long(); inner.finish() != nil {
			r.fail(errMalformed)
		}
	}
	for len(content) > 8 && content[0] == byte(int8(content[1])>>7) {
		content = content[1:] // a fixed's padding
	}
	if r.err != nil || len(content) == 0 || len(content) > maxDigits/2 || max(scale, -scale) > maxDigits || scale == math.MinInt64 {
		r.fail(errMalformed)
		return dst
	}

	var scratch [24]byte
	var digits []byte
	if len(content) <= 8 {
		v := int64(int8(content[0]))
		for _, b := range content[1:] {
			v = v<<8 | int64(b)
		}
		digits = strconv.AppendInt(scratch[:0], v, 10)
	} else {
		v := new(big.Int).SetBytes(content)
		if content[0] >= 0x80 {
			v.Sub(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(content))))
		}
		digits = v.Append(nil, 10)
	}
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	if s.Logical == Decimal && len(digits) > s.Precision {
		r.fail(unfitDecimal{s})
	}
	switch whole := len(digits) - int(scale); {
	case scale <= 0 && digits[0] == '0':
		return append(dst, '0')
	case scale <= 0:
		return appendZeros(append(dst, digits...), int(-scale))
	case whole <= 0:
		return append(appendZeros(append(dst, "0."...), -whole), digits...)
	default:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}

// uuid reads a UUID's text.
func (r *reader) uuid(s *Schema) string {
	if s.Kind == String {
		return r.text()
	}
	id := r.content(s)
	if r.err != nil {
		return ""
	}
	return uuid.UUID(id).String()
}
