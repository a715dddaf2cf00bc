package evolve

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
)

// numberBits keeps every long apart, which a float64 does not.
const numberBits = 128

// sameValue compares JSON by value, so that 1.0 is 1, and spacing, escapes and the order of keys do not count.
func sameValue(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) || a == nil || b == nil {
		return bytes.Equal(a, b)
	}
	return sameDecoded(decode(a), decode(b))
}

func decode(text json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // the parser has checked it
	return value
}

func sameDecoded(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameDecoded)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameDecoded)
	case json.Number:
		b, _ := b.(json.Number)
		x, xOK := new(big.Float).SetPrec(numberBits).SetString(a.String())
		y, yOK := new(big.Float).SetPrec(numberBits).SetString(b.String())
		return a == b || xOK && yOK && x.Cmp(y) == 0
	default:
		return a == b
	}
}
