package debezium

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/relay"
)

func (m *Mapping) openRegistries() error {
	if m.key.format == formatAvro {
		options, err := m.key.registry.Options()
		if err != nil {
			return err
		}
		m.keySubjects = &keySubjects{register: !m.key.noRegister}
		if m.keySubjects.api, err = sr.NewClient(options...); err != nil {
			return err
		}
	}
	if !m.value.binary || m.value.registry.URL == "" {
		return nil
	}
	options, err := m.value.registry.Options()
	if err != nil {
		return err
	}
	m.checker, err = subjects.New(options...)
	return err
}

// framing is what Confluent's converter puts before a string: the schema's id, and its branch in a union.
type framing struct{ prefix []byte }

func (f *framing) append(dst, text []byte) []byte {
	return append(binary.AppendVarint(append(dst, f.prefix...), int64(len(text))), text...)
}

// keySubjects finds the schemas of Avro keys.
type keySubjects struct {
	api      *sr.Client
	register bool
}

// framing finds the id that Debezium's keys have, since the id is hashed with the key and so chooses its partition.
func (k *keySubjects) framing(ctx context.Context, topic string, key *column) (*framing, error) {
	subject, own := topic+"-key", sr.Schema{Schema: keySchema(key)}
	found, err := k.api.LookupSchema(ctx, subject, own)
	if subjects.Absent(err) { // another release of the converter may have spelled it otherwise
		found, err = k.api.SchemaByVersion(ctx, subject, -1)
	}
	if subjects.Absent(err) {
		if !k.register {
			return nil, relay.Stop(fmt.Errorf("the registry has no subject %s, and registering is off; register %s", subject, own.Schema))
		}
		found.Schema = own
		found.ID, err = k.api.RegisterSchema(ctx, subject, own, -1, -1)
	}
	if err != nil {
		return nil, fmt.Errorf("schema registry: subject %s: %w", subject, err)
	}
	f := &framing{prefix: subjects.AppendPrefix(nil, found.ID)}
	if schema, err := avro.Parse(found.Schema.Schema); err == nil {
		if branch := slices.IndexFunc(schema.Branches, func(s *avro.Schema) bool { return s.Kind == avro.String }); branch >= 0 {
			f.prefix = binary.AppendVarint(f.prefix, int64(branch))
			return f, nil
		} else if schema.Kind == avro.String {
			return f, nil
		}
	}
	return nil, relay.Stop(fmt.Errorf("subject %s does not hold an Avro string, so Postern's keys would not be Debezium's", subject))
}

// keySchema is the schema that Confluent's converter derives from a string column. A member of a logical message has none.
func keySchema(key *column) string {
	if key == nil {
		return `["null","string"]`
	}
	var properties []byte
	if key.logical != "" {
		properties = append(properties, `,"connect.version":1`...)
	}
	if key.fallback != nil {
		properties = appendQuoted(append(properties, `,"connect.default":`...), key.fallback)
	}
	if key.logical != "" {
		properties = fmt.Appendf(properties, `,"connect.name":%q`, key.logical)
	}
	schema := `"string"`
	if properties != nil {
		schema = `{"type":"string"` + string(properties) + "}"
	}
	switch {
	case key.shape.required:
		return schema
	case key.fallback != nil:
		return "[" + schema + `,"null"]`
	}
	return `["null",` + schema + "]"
}

// avroCheck checks ready-made Avro against the schema that it names.
type avroCheck struct {
	schemas map[subjects.Ref]*avro.Schema
	scratch []byte
}

func (c *avroCheck) check(ctx context.Context, registry *subjects.Client, record *kgo.Record) error {
	ref, body, err := subjects.Split(record.Value, record.Headers)
	if err != nil {
		return relay.Badf(relay.CodePayload, "the payload is %v", err)
	}
	schema := c.schemas[ref]
	if schema == nil {
		schema, err = registry.Lookup(ctx, ref)
		if errors.Is(err, subjects.ErrUnknownSchema) || errors.As(err, new(*subjects.RefusedError)) {
			return &relay.BadRow{Code: relay.CodePayload, Reason: err.Error()}
		} else if err != nil {
			return err
		}
		if c.schemas == nil {
			c.schemas = map[subjects.Ref]*avro.Schema{}
		}
		c.schemas[ref] = schema
	}
	if schema.Kind == avro.Bytes { // Confluent writes them bare, so any will do
		return nil
	}
	if c.scratch, err = schema.AppendJSON(c.scratch[:0], body); err != nil {
		return relay.Badf(relay.CodePayload, "the payload is not Avro of schema %s: %v", ref, err)
	}
	return nil
}
