package httpsig

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/envelope"
)

// The headers that describe a callback's event. The first five are CloudEvents' HTTP binding.
const (
	headerSpecVersion = "ce-specversion"
	headerSource      = "ce-source"
	headerID          = "ce-id"
	headerType        = "ce-type"
	headerTime        = "ce-time"
	headerVersion     = envelope.Version
	headerKey         = "postern-key"
	headerFingerprint = envelope.Fingerprint
)

// Event is what a callback's headers say of its event. Key and Fingerprint may be empty.
type Event struct {
	envelope.Meta
	Key string
}

// Write sets the event's headers.
func (e Event) Write(h http.Header) {
	h.Set(headerSpecVersion, envelope.CloudEventsVersion)
	h.Set(headerVersion, strconv.Itoa(e.Version))
	h.Set(headerTime, e.Time.UTC().Format(time.RFC3339Nano))
	for name, text := range e.texts() {
		h.Del(name)
		if *text != "" { // proxies drop empty headers
			h.Set(name, escape(*text))
		}
	}
}

func (e *Event) texts() map[string]*string {
	return map[string]*string{headerSource: &e.Source, headerID: &e.ID, headerType: &e.Type, headerKey: &e.Key, headerFingerprint: &e.Fingerprint}
}

// ReadEvent returns what the headers claim. A missing header leaves its field zero.
func ReadEvent(h http.Header) (Event, error) {
	var e Event
	for _, name := range components {
		if len(h.Values(name)) > 1 {
			return Event{}, fmt.Errorf("header %s is repeated", name)
		}
	}
	var err error
	for name, text := range e.texts() {
		if *text, err = url.PathUnescape(h.Get(name)); err != nil {
			return Event{}, fmt.Errorf("header %s is not percent-encoded", name)
		}
	}
	if text := h.Get(headerVersion); text != "" {
		if err := e.Set(envelope.Version, []byte(text)); err != nil {
			return Event{}, err
		}
	}
	if text := h.Get(headerTime); text != "" && e.Set(envelope.Time, []byte(text)) != nil {
		return Event{}, fmt.Errorf("header %s is not an RFC 3339 time", headerTime)
	}
	return e, nil
}

// escape percent-encodes as CloudEvents does, so that any bytes travel in a header and stay text.
func escape(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
