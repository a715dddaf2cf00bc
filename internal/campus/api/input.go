package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The limits.
const (
	MaxBodyBytes = 16 << 10
	PageSize     = 100 // items of a list
	maxIDBytes   = 128
)

// Body reads a request's JSON object. An unknown field is refused, since it is probably a typing mistake.
func Body[T any](r *http.Request) (body T, err error) {
	text, err := io.ReadAll(r.Body)
	if errors.As(err, new(*http.MaxBytesError)) {
		return body, Problemf(http.StatusRequestEntityTooLarge, "the body may have at most %d bytes", MaxBodyBytes)
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if err != nil || !utf8.Valid(text) || !json.Valid(text) {
		return body, Invalidf("the body must be one JSON object, in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return body, Invalidf("%s cannot be a JSON %s; see /openapi.yaml", cmp.Or(wrong.Field, "the body"), wrong.Value)
	}
	if err != nil {
		return body, Invalidf("%s; see /openapi.yaml", strings.TrimPrefix(err.Error(), "json: "))
	}
	return body, nil
}

// CheckID refuses what cannot name a room, a user or a reservation.
func CheckID(field, value string) error {
	if strings.Trim(value, ".") == "" || len(value) > maxIDBytes || value != strings.TrimSpace(value) ||
		!utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return Invalidf("%s must be 1 to %d bytes of printable UTF-8, not only dots, with no space around it", field, maxIDBytes)
	}
	return nil
}

// PathID returns an id from the request's path.
func PathID(r *http.Request, name string) (string, error) {
	return r.PathValue(name), CheckID(name, r.PathValue(name))
}

// Time parses an RFC 3339 time into UTC. The zone is required: a guess would open a door at the wrong hour.
func Time(field, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if t = t.UTC(); err != nil || t.Year() < 1970 || t.Year() > 9999 {
		return t, Invalidf("%s must be a time from 1970 on with its zone, such as 2026-09-24T08:00:00Z or 2026-09-24T10:00:00+02:00", field)
	}
	return t, nil
}

// QueryTime returns a time from the request's query, or the present if there is none.
func QueryTime(r *http.Request, name string) (time.Time, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return time.Time{}, Invalidf("the query is malformed: %s", err)
	}
	if !query.Has(name) {
		return time.Now().UTC().Truncate(time.Millisecond), nil
	}
	// The plus sign of a zone arrives as a space unless it was escaped.
	return Time(name, strings.ReplaceAll(query.Get(name), " ", "+"))
}
