package schemas

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// Decimal is an exact decimal number that keeps its scale. The zero value is 0. Compare with Cmp,
// since == tells 1.5 from 1.50.
type Decimal struct{ text string }

var errDecimal = errors.New("not a decimal: write digits with an optional sign and point, such as -12.50")

// ParseDecimal reads plain notation, such as "-12.50".
func ParseDecimal(text string) (Decimal, error) {
	unsigned, negative := strings.CutPrefix(text, "-")
	whole, fraction, pointed := strings.Cut(unsigned, ".")
	if !allDigits(whole) || pointed && !allDigits(fraction) {
		return Decimal{}, errDecimal
	}
	zeros := len(whole) - max(1, len(strings.TrimLeft(whole, "0")))
	switch unsigned = unsigned[zeros:]; {
	case unsigned == "0":
		return Decimal{}, nil
	case !negative || strings.Trim(unsigned, "0.") == "":
		return Decimal{unsigned}, nil
	case zeros > 0:
		return Decimal{"-" + unsigned}, nil
	}
	return Decimal{text}, nil
}

func allDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// MustDecimal is ParseDecimal for constants. It panics on bad text.
func MustDecimal(text string) Decimal {
	d, err := ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return d
}

// NewDecimal returns unscaled with scale digits after the point: NewDecimal(1250, 2) is 12.50.
func NewDecimal(unscaled int64, scale uint8) Decimal {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return MustDecimal(new(big.Rat).SetFrac(big.NewInt(unscaled), unit).FloatString(int(scale)))
}

// String returns plain notation.
func (d Decimal) String() string { return cmp.Or(d.text, "0") }

// Rat returns the number for arithmetic.
func (d Decimal) Rat() *big.Rat {
	r, _ := new(big.Rat).SetString(d.String())
	return r
}

// Cmp returns -1, 0 or 1 as d is less than, equal to or greater than other.
func (d Decimal) Cmp(other Decimal) int { return d.Rat().Cmp(other.Rat()) }

// MarshalText makes the number a string in JSON, which no reader rounds.
func (d Decimal) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is ParseDecimal.
func (d *Decimal) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDecimal(string(text))
	return err
}

// UnmarshalJSON takes a number or a string.
func (d *Decimal) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	return d.UnmarshalText(bytes.Trim(text, `"`))
}

// Value lets a Decimal be the argument for a numeric column.
func (d Decimal) Value() (driver.Value, error) { return d.String(), nil }

// Scan reads a numeric, integer or text column.
func (d *Decimal) Scan(column any) error {
	switch v := column.(type) {
	case string:
		return d.UnmarshalText([]byte(v))
	case []byte:
		return d.UnmarshalText(v)
	case int64:
		return d.UnmarshalText(strconv.AppendInt(nil, v, 10))
	}
	return fmt.Errorf("a Decimal cannot hold a %T exactly", column)
}
