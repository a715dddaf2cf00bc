package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/postern/postern/internal/pgoutput"
)

var errFarTime = errors.New("it is infinite or outside the years 1 to 9999, where Postern does not reproduce Debezium's value")

func (m typeModes) temporalColumn(of pgoutput.Column) (*column, error) {
	const epoch, day = "1970-01-01 00:00:00", 24 * 60 * 60
	digits := int(of.Modifier)
	if digits < 0 {
		digits = 6
	}
	switch {
	case of.Type == pgtype.TimestamptzOID:
		return typed(kindString, "io.debezium.time.ZonedTimestamp", epoch+"+00", zonedReader(digits)), nil
	case m.time != "adaptive" && m.time != "adaptive_time_microseconds":
		return nil, fmt.Errorf("is a date or timestamp, which Postern reproduces only under time.precision.mode=adaptive, not %q", m.time)
	case of.Type == pgtype.DateOID:
		return typed(kindInt32, "io.debezium.time.Date", epoch, countReader(func(t time.Time) int64 { return t.Unix() / day })), nil
	case digits <= 3:
		return typed(kindInt64, logicalMillis, epoch, countReader(time.Time.UnixMilli)), nil
	}
	return typed(kindInt64, logicalMicros, epoch, countReader(time.Time.UnixMicro)), nil
}

// parseTime reads a date or a timestamp as Postgres prints it in UTC.
func parseTime(text []byte) (time.Time, error) {
	text, layout := bytes.TrimSuffix(text, []byte("+00")), time.DateTime
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	t, err := time.Parse(layout, string(text))
	if err != nil {
		return t, errFarTime
	}
	return t, nil
}

func countReader(count func(time.Time) int64) reader {
	return func(dst, text []byte) ([]byte, error) {
		t, err := parseTime(text)
		return strconv.AppendInt(dst, count(t), 10), err
	}
}

// zonedReader pads the fraction to the column's precision.
func zonedReader(digits int) reader {
	layout := strings.TrimSuffix("2006-01-02T15:04:05."+strings.Repeat("0", digits), ".") + "Z"
	return func(dst, text []byte) ([]byte, error) {
		if bytes.HasSuffix(text, []byte("infinity")) {
			return append(dst, text...), nil
		}
		t, err := parseTime(text)
		return t.AppendFormat(dst, layout), err
	}
}
