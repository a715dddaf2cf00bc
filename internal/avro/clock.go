package avro

import (
	"fmt"
	"math"
)

const secondsPerDay = 24 * 60 * 60

const (
	errNoZone    reason = `the time has no zone: end it with "Z" or an offset such as "+02:00"`
	errTimeRange reason = "the time is out of range: years run from 0000 to 9999, and for nanoseconds from 1678 to 2261"
)

// tooFine is the error of a time that its type would have to round.
type tooFine struct{ s *Schema }

func (t tooFine) Error() string {
	return fmt.Sprintf("%s keeps %d digits of a second and the time has more: truncate it first", t.s.Logical, t.s.digits)
}

// The first and last second of the years that RFC 3339 can write.
const minSecond, maxSecond = -62167219200, 253402300799

// parseTime converts the text of a date, a time of day or a timestamp to the count that s stores.
func parseTime(s *Schema, text []byte) (int64, error) {
	var seconds int64
	if s.form != formTime {
		days, ok := parseDate(text)
		switch {
		case ok && s.form == formDate && len(text) == 10:
			return days, nil
		case !ok || s.form == formDate || len(text) == 10 || text[10]|0x20 != 't' && text[10] != ' ':
			return 0, unexpected{s}
		}
		seconds, text = days*secondsPerDay, text[11:]
	}
	if len(text) < 8 || text[2] != ':' || text[5] != ':' {
		return 0, unexpected{s}
	}
	hour, minute, second := twoDigits(text), twoDigits(text[3:]), twoDigits(text[6:])
	if hour > 23 || minute > 59 || second > 59 {
		return 0, unexpected{s}
	}
	seconds += int64(hour*3600 + minute*60 + second)

	var fraction int64
	if text = text[8:]; len(text) > 1 && text[0] == '.' && text[1]-'0' <= 9 {
		digits := digitRun(text[1:])
		kept := min(len(digits), s.digits)
		for _, d := range digits[kept:] {
			if d != '0' {
				return 0, tooFine{s}
			}
		}
		fraction, text = int64(digitsValue(digits[:kept])*powersOfTen[s.digits-kept]), text[1+len(digits):]
	}

	switch offset, zoned := parseZone(text); {
	case s.form == formTimestamp && zoned:
		seconds -= offset
	case len(text) > 0:
		return 0, unexpected{s}
	case s.form == formTimestamp:
		return 0, errNoZone
	}
	return toUnits(s, seconds, fraction)
}

func toUnits(s *Schema, seconds, fraction int64) (int64, error) {
	const nanoSeconds = math.MaxInt64/1_000_000_000 + 1
	count := seconds*int64(powersOfTen[s.digits]) + fraction
	// Within a second of its limits an overflow shows as a change of sign.
	overflows := s.digits == 9 && (seconds > nanoSeconds || seconds < -nanoSeconds || count < 0 != (seconds < 0))
	if overflows || seconds < minSecond || seconds > maxSecond {
		return 0, errTimeRange
	}
	return count, nil
}

// twoDigits returns a number too large for any part of a time if text does not start with two digits.
func twoDigits(text []byte) uint {
	tens, ones := text[0]-'0', text[1]-'0'
	if tens > 9 || ones > 9 {
		return 10000
	}
	return uint(tens*10 + ones)
}

// parseDate returns the days from 1970 to the date that starts text.
func parseDate(text []byte) (int64, bool) {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	year, month, day := twoDigits(text)*100+twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	if year > 9999 || month-1 > 11 || day == 0 {
		return 0, false
	}
	// time.Date would take a tenth of the time of a whole event.
	start, end := daysBefore[month-1], daysBefore[month]
	if year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		if month >= 2 {
			end++
		}
		if month > 2 {
			start++
		}
	}
	leapDays := (year+3)/4 - (year+99)/100 + (year+399)/400
	return int64(year*365+leapDays+start+day-1) + minSecond/secondsPerDay, start+day <= end
}

var daysBefore = [...]uint{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// parseZone reads Z or +02:00, and the +02 and +0200 that Postgres and strftime write.
func parseZone(text []byte) (seconds int64, ok bool) {
	var minutes uint
	switch {
	case len(text) == 1:
		return 0, text[0]|0x20 == 'z'
	case len(text) == 5, len(text) == 6 && text[3] == ':':
		minutes = twoDigits(text[len(text)-2:])
	case len(text) != 3:
		return 0, false
	}
	hours := twoDigits(text[1:])
	if seconds = int64(hours*3600 + minutes*60); text[0] == '-' {
		seconds = -seconds
	}
	return seconds, (text[0] == '+' || text[0] == '-') && hours <= 23 && minutes <= 59
}
