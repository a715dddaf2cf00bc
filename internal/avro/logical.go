package avro

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
)

// form is what a value means: its kind, refined by its logical type.
type form uint8

const (
	formNull form = iota // the first forms are numbered as the kinds are
	formBoolean
	formInt
	formLong
	formFloat
	formDouble
	formBytes
	formString
	formRecord
	formEnum
	formFixed
	formArray
	formMap
	formUnion
	formDecimal
	formUUID
	formDate
	formTime
	formTimestamp
	formLocalTimestamp
	formDuration
	formUint32 // a part of a duration
)

// The logical types.
const (
	Decimal              = "decimal"
	BigDecimal           = "big-decimal"
	UUID                 = "uuid"
	Date                 = "date"
	TimeMillis           = "time-millis"
	TimeMicros           = "time-micros"
	TimestampMillis      = "timestamp-millis"
	TimestampMicros      = "timestamp-micros"
	TimestampNanos       = "timestamp-nanos"
	LocalTimestampMillis = "local-timestamp-millis"
	LocalTimestampMicros = "local-timestamp-micros"
	LocalTimestampNanos  = "local-timestamp-nanos"
	Duration             = "duration"
)

var logicalTypes = map[string]struct {
	form   form
	kind   Kind
	fixed  int // the size of a fixed that may carry it too
	digits int
}{
	Decimal:              {form: formDecimal, kind: Bytes},
	BigDecimal:           {form: formDecimal, kind: Bytes},
	UUID:                 {form: formUUID, kind: String, fixed: 16},
	Duration:             {form: formDuration, kind: Fixed, fixed: 12},
	Date:                 {form: formDate, kind: Int},
	TimeMillis:           {form: formTime, kind: Int, digits: 3},
	TimeMicros:           {form: formTime, kind: Long, digits: 6},
	TimestampMillis:      {form: formTimestamp, kind: Long, digits: 3},
	TimestampMicros:      {form: formTimestamp, kind: Long, digits: 6},
	TimestampNanos:       {form: formTimestamp, kind: Long, digits: 9},
	LocalTimestampMillis: {form: formLocalTimestamp, kind: Long, digits: 3},
	LocalTimestampMicros: {form: formLocalTimestamp, kind: Long, digits: 6},
	LocalTimestampNanos:  {form: formLocalTimestamp, kind: Long, digits: 9},
}

// durationParts lets a duration be handled as the record that it resembles.
var durationParts = func() *Schema {
	s := &Schema{Kind: Record, Name: Duration, form: formRecord}
	for _, name := range []string{"months", "days", "milliseconds"} {
		s.Fields = append(s.Fields, &Field{Name: name, Type: &Schema{Kind: Fixed, Size: 4, form: formUint32}})
	}
	s.compile()
	return s
}()

// adoptLogical moves a valid logical type out of Props. Avro has readers ignore any other.
func (s *Schema) adoptLogical() {
	s.form = form(s.Kind)
	name := s.declaredLogical()
	logical, known := logicalTypes[name]
	if !known || s.checkLogical(name) != nil {
		return
	}
	s.Logical, s.form, s.digits = name, logical.form, logical.digits
	if name == Decimal {
		s.Precision, s.Scale = s.intProp("precision"), s.intProp("scale")
		delete(s.Props, "precision")
		delete(s.Props, "scale")
	}
	delete(s.Props, "logicalType")
}

// IgnoredLogical says why a known logical type that s declares has no effect, or returns nil.
func (s *Schema) IgnoredLogical() error {
	name := s.declaredLogical()
	if _, known := logicalTypes[name]; !known {
		return nil
	}
	return s.checkLogical(name)
}

func (s *Schema) declaredLogical() string {
	return strings.Trim(string(s.Props["logicalType"]), `"`)
}

func (s *Schema) checkLogical(name string) error {
	logical := logicalTypes[name]
	precision, scale := s.intProp("precision"), s.intProp("scale")
	switch {
	case s.Kind == Fixed && logical.fixed > 0:
		if s.Size != logical.fixed {
			return fmt.Errorf("logical type %s needs a fixed of size %d", name, logical.fixed)
		}
	case s.Kind != logical.kind && (name != Decimal || s.Kind != Fixed):
		return fmt.Errorf("logical type %s needs the type %s, not %s", name, logical.kind, s.Kind)
	case name != Decimal:
	case precision < 1 || scale < 0 || scale > precision:
		return reason(`a decimal needs a "precision" of at least 1, and a "scale" from 0 to that precision, as whole numbers without quotes`)
	case s.Kind == Fixed && float64(precision) > float64(8*s.Size-1)*math.Log10(2):
		return fmt.Errorf("a fixed of size %d cannot hold a decimal of precision %d", s.Size, precision)
	}
	return nil
}

// intProp returns 0 for an absent property and -1 for one that is no integer.
func (s *Schema) intProp(name string) int {
	var n int32
	if raw, ok := s.Props[name]; ok && json.Unmarshal(raw, &n) != nil {
		return -1
	}
	return int(n)
}

// expects describes the JSON that stands for a value of s.
func (s *Schema) expects() string {
	switch s.form {
	case formEnum:
		return "one of " + clip(strings.Join(s.Symbols, ", "), 200)
	case formFixed:
		return fmt.Sprintf("%d bytes as a base64 string", s.Size)
	case formUnion:
		labels := make([]string, len(s.Branches))
		for i, b := range s.Branches {
			labels[i] = b.Label()
		}
		return "one of the types " + clip(strings.Join(labels, ", "), 200)
	}
	return expectations[s.form]
}

var expectations = [...]string{
	formNull:           "null",
	formBoolean:        "true or false",
	formInt:            "a whole number from -2147483648 to 2147483647",
	formLong:           "a whole number that fits 64 bits",
	formFloat:          "a number",
	formDouble:         "a number",
	formBytes:          "bytes as a base64 string",
	formString:         "a string",
	formRecord:         "an object",
	formArray:          "an array",
	formMap:            "an object",
	formDecimal:        `a decimal, such as 12.50 or "12.50"`,
	formUUID:           "a UUID: 32 hex digits grouped 8-4-4-4-12",
	formDate:           `a date such as "2026-09-24"`,
	formTime:           `a time of day such as "08:00:00"`,
	formTimestamp:      `an RFC 3339 time with its zone, such as "2026-09-24T08:00:00Z"`,
	formLocalTimestamp: `a time with no zone, such as "2026-09-24T08:00:00"`,
	formDuration:       "an object of months, days and milliseconds",
	formUint32:         "a whole number from 0 to 4294967295",
}
