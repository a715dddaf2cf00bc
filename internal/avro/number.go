package avro

import (
	"bytes"
	"math"
	"strconv"
)

// maxDigits bounds a decimal, whose conversion is quadratic in its length.
const maxDigits = 1000

// number is a JSON number, taken apart but not converted.
type number struct {
	text            []byte
	whole, fraction []byte
	exponent        int
	negative        bool
}

// scanNumber reads the number at the start of data.
func scanNumber(data []byte) (n number, ok bool) {
	i := 0
	if n.negative = len(data) > 0 && data[0] == '-'; n.negative {
		i++
	}
	n.whole = digitRun(data[i:])
	if len(n.whole) == 0 || len(n.whole) > 1 && n.whole[0] == '0' {
		return n, false
	}
	if i += len(n.whole); i < len(data) && data[i] == '.' {
		if n.fraction = digitRun(data[i+1:]); len(n.fraction) == 0 {
			return n, false
		}
		i += 1 + len(n.fraction)
	}
	if i+1 < len(data) && data[i]|0x20 == 'e' {
		sign := data[i+1]
		if i++; sign == '-' || sign == '+' {
			i++
		}
		digits := digitRun(data[i:])
		if len(digits) == 0 {
			return n, false
		}
		for _, d := range digits {
			n.exponent = min(n.exponent, 1e8)*10 + int(d-'0') // saturates, far past every type's range
		}
		if i += len(digits); sign == '-' {
			n.exponent = -n.exponent
		}
	}
	n.text = data[:i]
	return n, true
}

func digitRun(data []byte) []byte {
	for i, c := range data {
		if c-'0' > 9 {
			return data[:i]
		}
	}
	return data
}

// significant returns digits and a power such that the magnitude is digits × 10^power, with no zero
// at either end of digits. Zero has no digits.
func (n *number) significant(scratch []byte) (digits []byte, power int) {
	all := append(append(scratch[:0], n.whole...), n.fraction...)
	digits = bytes.TrimRight(all, "0")
	if len(digits) == 0 {
		return nil, 0
	}
	return bytes.TrimLeft(digits, "0"), n.exponent - len(n.fraction) + len(all) - len(digits)
}

// integer returns the number if it is whole and fits 64 bits. 5.0 and 5e2 are whole.
func (n *number) integer() (int64, bool) {
	digits, power := n.whole, 0
	if len(n.fraction) > 0 || n.exponent != 0 {
		var scratch [48]byte
		digits, power = n.significant(scratch[:])
	}
	if power < 0 || len(digits)+power > 19 {
		return 0, false
	}
	magnitude := digitsValue(digits) * powersOfTen[power]
	if n.negative {
		return -int64(magnitude), magnitude <= 1<<63
	}
	return int64(magnitude), magnitude < 1<<63
}

func digitsValue(digits []byte) (v uint64) {
	for _, d := range digits {
		v = v*10 + uint64(d-'0')
	}
	return v
}

var powersOfTen = func() (p [20]uint64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = p[i-1] * 10
	}
	return p
}()

// float returns the nearest float of that many bits, if it still prints as the digits that were
// written. So 0.1 passes, and 9007199254740993 does not.
func (n *number) float(bits int) (float64, bool) {
	// Up to 15 digits and their power of ten are exact doubles, so one division rounds rightly.
	if bits == 64 && n.exponent == 0 && len(n.whole)+len(n.fraction) <= 15 {
		unit := powersOfTen[len(n.fraction)]
		f := float64(digitsValue(n.whole)*unit+digitsValue(n.fraction)) / float64(unit)
		if n.negative {
			f = -f
		}
		return f, true
	}
	f, err := strconv.ParseFloat(string(n.text), bits)
	if err != nil {
		return 0, false
	}
	var written, printed, text [48]byte
	digits, power := n.significant(written[:])
	alwaysKept := 15
	if bits == 32 {
		alwaysKept = 6
	}
	if len(digits) == 0 || len(digits) <= alwaysKept && math.Abs(f) > 1e-37 {
		return f, true
	}
	for _, precision := range [...]int{-1, min(len(digits), maxDigits) - 1} {
		back, _ := scanNumber(strconv.AppendFloat(text[:0], f, 'e', precision, bits))
		if d, p := back.significant(printed[:]); p == power && bytes.Equal(d, digits) {
			return f, true
		}
	}
	return 0, false
}
