package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/postern/postern/internal/pgoutput"
)

// typeModes are the connector's settings for the types that it can carry in several ways.
type typeModes struct{ binary, decimal, time string }

func readTypeModes(s *settings) typeModes {
	return typeModes{
		binary:  s.choice("binary.handling.mode", "bytes", "base64", "base64-url-safe", "hex"),
		decimal: s.choice("decimal.handling.mode", "precise", "string", "double"),
		time:    strings.ToLower(s.text("time.precision.mode", "adaptive")),
	}
}

// definition is what the catalog knows of a column, beyond what the WAL says.
type definition struct {
	pgoutput.Column
	TypeName string
	Labels   []string // of an enum
	NotNull  bool
	Default  string // an SQL expression
}

// reader appends the Java form of a column's text.
type reader func(dst, text []byte) ([]byte, error)

// column turns one column's text into what Debezium would have made of it.
type column struct {
	shape    node
	logical  string // the schema's name
	read     reader // nil if the text stays as it is
	fallback []byte // Debezium puts the column's default in place of NULL
	// generated is what Debezium takes for a default that is computed. It is nil if the type gets no default.
	generated []byte
}

const (
	logicalMillis = "io.debezium.time.Timestamp"
	logicalMicros = "io.debezium.time.MicroTimestamp"
)

func typed(of kind, logical, generated string, read reader) *column {
	return &column{shape: node{kind: of}, logical: logical, read: read, generated: []byte(generated)}
}

func (m typeModes) column(def definition) (*column, error) {
	c, err := m.columnOfType(def)
	if err != nil {
		return nil, err
	}
	c.shape.required, c.fallback = def.NotNull, c.defaultOf(def.Default)
	schema := fmt.Appendf(nil, `{"type":%q,"optional":%t`, kindNames[c.shape.kind], !def.NotNull)
	if c.logical != "" {
		schema = fmt.Appendf(schema, `,"name":%q,"version":1`, c.logical)
	}
	if def.Labels != nil {
		schema = append(appendQuoted(append(schema, `,"parameters":{"allowed":`...), []byte(strings.Join(def.Labels, ","))), '}')
	}
	if c.fallback != nil {
		schema = appendJackson(append(schema, `,"default":`...), c.shape.kind, c.fallback)
	}
	c.shape.text = schema
	return c, nil
}

func (m typeModes) columnOfType(def definition) (*column, error) {
	switch def.Type {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return typed(kindString, "", "", nil), nil
	case pgtype.UUIDOID:
		return typed(kindString, "io.debezium.data.Uuid", "00000000-0000-0000-0000-000000000000", nil), nil
	case pgtype.JSONOID, pgtype.JSONBOID:
		return typed(kindString, "io.debezium.data.Json", "{}", nil), nil
	case pgtype.XMLOID:
		return typed(kindString, "io.debezium.data.Xml", "", nil), nil
	case pgtype.BoolOID:
		return typed(kindBoolean, "", "false", readBoolean), nil
	case pgtype.Int2OID:
		return typed(kindInt16, "", "0", nil), nil
	case pgtype.Int4OID:
		return typed(kindInt32, "", "0", nil), nil
	case pgtype.Int8OID:
		return typed(kindInt64, "", "0", nil), nil
	case pgtype.Float4OID:
		return typed(kindFloat, "", "0", floatReader(32)), nil
	case pgtype.Float8OID:
		return typed(kindDouble, "", "0", floatReader(64)), nil
	case pgtype.ByteaOID:
		return m.binaryColumn(), nil
	case pgtype.NumericOID:
		if m.decimal == "double" {
			return typed(kindDouble, "", "0", floatReader(64)), nil
		}
		return nil, fmt.Errorf("is numeric, which Postern reproduces only under decimal.handling.mode=double, not %s", m.decimal)
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return m.temporalColumn(def.Column)
	}
	if def.Labels != nil {
		return &column{shape: node{kind: kindString}, logical: "io.debezium.data.Enum"}, nil
	}
	return nil, fmt.Errorf("has type %s, for which Postern does not reproduce Debezium's bytes", def.TypeName)
}

func (m typeModes) binaryColumn() *column {
	encode := map[string]func(dst, src []byte) []byte{
		"base64": base64.StdEncoding.AppendEncode, "base64-url-safe": base64.URLEncoding.AppendEncode, "hex": hex.AppendEncode,
	}[m.binary]
	if encode == nil {
		return &column{shape: node{kind: kindBytes}, read: readBytea}
	}
	return &column{shape: node{kind: kindString}, read: func(dst, text []byte) ([]byte, error) {
		start := len(dst)
		dst, err := readBytea(dst, text)
		end := len(dst)
		dst = encode(dst, dst[start:])
		return append(dst[:start], dst[end:]...), err
	}}
}

var errNotHex = errors.New(`bytea must be \x and hexadecimal digits`)

func readBytea(dst, text []byte) ([]byte, error) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	if decoded, err := hex.AppendDecode(dst, digits); isHex && err == nil {
		return decoded, nil
	}
	return dst, errNotHex
}

func readBoolean(dst, text []byte) ([]byte, error) {
	return strconv.AppendBool(dst, bytes.HasPrefix(text, []byte("t"))), nil
}

func floatReader(bits int) reader {
	return func(dst, text []byte) ([]byte, error) {
		number, err := strconv.ParseFloat(string(text), bits)
		return appendJavaFloat(dst, number, bits), err
	}
}

var (
	computed = regexp.MustCompile(`^\(?[\w.]+\(.*\)|^(?i:current_(?:timestamp|time|date)|localtime(?:stamp)?)$`)
	literal  = regexp.MustCompile(`'((?:[^']|'')*)'`)
)

// defaultOf reads a default as Debezium does, which knows literals and guesses at the rest. It is nil if there is none.
func (c *column) defaultOf(expression string) []byte {
	text := []byte(expression)
	switch quoted := literal.FindSubmatch(text); {
	case expression == "" || strings.HasPrefix(expression, "NULL::"):
		return nil
	case computed.MatchString(expression):
		text = c.generated
	case quoted != nil && (c.generated != nil || c.logical != ""):
		text = append([]byte{}, bytes.ReplaceAll(quoted[1], []byte("''"), []byte("'"))...) // an empty default is not nil
	case c.generated == nil:
		return nil
	}
	var err error
	if slices.Contains([]kind{kindInt16, kindInt32, kindInt64}, c.shape.kind) && c.read == nil {
		_, err = strconv.ParseInt(string(text), 10, 64)
	} else if c.read != nil && text != nil {
		text, err = c.read(nil, text)
	}
	if err != nil {
		return nil
	}
	return text
}
