// Package envelope defines the headers of a Postern record and the limits that writers and the relay share.
package envelope

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The headers that the relay writes, in order. The row's own stand before Signature, which covers all before it.
const (
	ID          = "id"
	SpecVersion = "ce_specversion"
	EventID     = "ce_id"
	Source      = "ce_source"
	Type        = "ce_type"
	Time        = "ce_time"
	ContentType = "content-type"
	Version     = "postern-version"
	Fingerprint = "postern-fingerprint"
	Signature   = "postern-signature"
)

// Fixed header values.
const (
	CloudEventsVersion = "1.0"
	AvroContentType    = "application/avro"
	// TombstoneType is the type of the record with no value that `postern erase` sends.
	TombstoneType = "postern.tombstone"
)

const (
	// MaxRecordBytes bounds a published event's id, key, encoded value and own headers together. It leaves
	// room for Postern's headers under the 1 MiB that a Kafka topic takes by default.
	MaxRecordBytes = 1_000_000
	// MaxIDBytes bounds an event id, which every inbox indexes.
	MaxIDBytes = 512
)

var reserved = [...]string{ID, SpecVersion, EventID, Source, Type, Time, ContentType, "__value_schema_id", "__key_schema_id"}

// Reserved reports whether a row may not set this header: it is Postern's, or it would make a
// Confluent deserializer choose another schema.
func Reserved(name string) bool {
	const prefix = "postern-"
	if len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
		return true
	}
	for _, r := range reserved {
		if strings.EqualFold(name, r) {
			return true
		}
	}
	return false
}

// Meta is what a record's headers say of its event. A missing header leaves its field zero.
type Meta struct {
	ID          string
	Source      string
	Type        string
	Version     int
	Time        time.Time
	Fingerprint string
}

// Set takes in one header, and ignores those that are not the envelope's. Give it only the headers
// that the signature covers.
func (m *Meta) Set(name string, value []byte) (err error) {
	switch name {
	case EventID:
		m.ID = string(value)
	case Source:
		m.Source = string(value)
	case Type:
		m.Type = string(value)
	case Fingerprint:
		m.Fingerprint = string(value)
	case Version:
		if m.Version, err = strconv.Atoi(string(value)); err != nil {
			return fmt.Errorf("header %s is not a whole number", name)
		}
	case Time:
		if m.Time.UnmarshalText(value) != nil {
			return fmt.Errorf("header %s is not an RFC 3339 time", name)
		}
	}
	return nil
}
