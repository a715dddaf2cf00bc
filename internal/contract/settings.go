package contract

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/postern/postern/internal/avro"
)

// settings is a file's "postern" object.
type settings struct {
	Topic, Type, Key, ID string
	Version              *int
	Subject              string
	Deprecated, Sunset   string
	Shared               bool
}

// readSettings is strict about keys, since a misspelt one would send events to another topic.
func readSettings(raw json.RawMessage) (s settings, err error) {
	var given map[string]json.RawMessage
	if json.Unmarshal(raw, &given) != nil || given == nil {
		return s, errors.New(`"postern" must be an object`)
	}
	targets := map[string]any{
		"topic": &s.Topic, "type": &s.Type, "version": &s.Version, "key": &s.Key, "id": &s.ID,
		"subject": &s.Subject, "deprecated": &s.Deprecated, "sunset": &s.Sunset, "shared": &s.Shared,
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		target, known := targets[key]
		if !known {
			return s, fmt.Errorf(`"postern" has the unknown key %q: it takes %s`, key, strings.Join(slices.Sorted(maps.Keys(targets)), ", "))
		}
		if value := string(given[key]); value == `""` || value == "null" || json.Unmarshal(given[key], target) != nil {
			want := map[string]string{"version": "a whole number", "shared": "true or false"}[key]
			return s, fmt.Errorf(`"postern": %q must be %s`, key, cmp.Or(want, "a string that is not empty"))
		}
	}
	if s.Shared && len(given) > 1 {
		return s, errors.New(`"postern": a shared type is no contract, so it takes no other setting`)
	}
	return s, nil
}

var (
	// Lengths are checked apart: a counted repeat of Unicode classes compiles to megabytes.
	topicName  = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)
	publicType = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:/-]*$`)
	strategies = map[string]Strategy{
		"":             DefaultStrategy,
		"topic-record": TopicRecordStrategy, "TopicRecordNameStrategy": TopicRecordStrategy,
		"topic": TopicStrategy, "TopicNameStrategy": TopicStrategy,
		"record": RecordStrategy, "RecordNameStrategy": RecordStrategy,
	}
)

// CheckTopic refuses a name that Kafka would refuse, or that is kept for Kafka's own topics.
func CheckTopic(name string) error {
	if !topicName.MatchString(name) || len(name) > 249 || name == "." || name == ".." || strings.HasPrefix(name, "__") {
		return fmt.Errorf("%.80q is not a topic name: use up to 249 ASCII letters, digits, '.', '_' and '-', not starting with \"__\"", name)
	}
	return nil
}

func newContract(schema *avro.Schema, s settings) (c *Contract, err error) {
	if schema.Kind != avro.Record {
		return nil, fmt.Errorf("a contract must be a record, and this is of type %s", schema.Kind)
	}
	c = &Contract{
		Type: cmp.Or(s.Type, schema.Name), Version: 1, Topic: s.Topic, KeyField: s.Key, IDField: s.ID,
		Schema: schema, Text: schema.PublicText(),
	}
	if s.Version != nil {
		c.Version = *s.Version
	}
	var known bool
	switch c.Strategy, known = strategies[s.Subject]; {
	case !known:
		return nil, fmt.Errorf(`"subject" is %q: use "topic-record", "topic" or "record"`, s.Subject)
	case c.Version < 1 || c.Version > math.MaxInt32:
		return nil, errors.New(`"version" must be a whole number from 1 up`)
	case !publicType.MatchString(c.Type) || utf8.RuneCountInString(c.Type) > 255 || strings.HasPrefix(c.Type, "postern."):
		return nil, fmt.Errorf(`"type" is %q: use up to 255 letters, digits and _ . : / -, not starting with "postern."`, c.Type)
	case c.Topic != "" && CheckTopic(c.Topic) != nil:
		return nil, CheckTopic(c.Topic)
	}
	if c.keyIndex, err = pinnedField(schema, "key", s.Key); err != nil {
		return nil, err
	}
	if c.idIndex, err = pinnedField(schema, "id", s.ID); err != nil {
		return nil, err
	}
	if c.Deprecated, err = day("deprecated", s.Deprecated); err != nil {
		return nil, err
	}
	if c.Sunset, err = day("sunset", s.Sunset); err != nil {
		return nil, err
	}
	if !c.Sunset.IsZero() && c.Sunset.Before(c.Deprecated) {
		return nil, errors.New(`"sunset" is before "deprecated"`)
	}
	return c, checkTypes(schema)
}

func pinnedField(schema *avro.Schema, setting, name string) (int, error) {
	switch i := schema.FieldIndex(name); {
	case name == "":
		return -1, nil
	case i < 0:
		return 0, fmt.Errorf("%q names the field %q, which %s does not have at its top level; letter case counts", setting, name, schema.Name)
	case !schema.Fields[i].Type.CanPin():
		return 0, fmt.Errorf("%q names the field %q, which must be a string, uuid, enum, int or long, and not nullable", setting, name)
	default:
		return i, nil
	}
}

func day(setting, text string) (time.Time, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil && text != "" {
		return t, fmt.Errorf(`%q is %q: write a date such as "2026-09-24"`, setting, text)
	}
	return t, nil
}
