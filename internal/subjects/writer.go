package subjects

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/avro"
)

// maxReferences bounds the requests that one schema can cause.
const maxReferences = 1000

// writer is what an id stands for, which never changes.
type writer struct {
	schema  *avro.Schema
	refusal error
}

// Open returns the schema that a record's value was written with, and the value as plain Avro.
// Its errors are those of [Split] and [Client.Lookup].
func (c *Client) Open(ctx context.Context, value []byte, headers []kgo.RecordHeader) (*avro.Schema, []byte, error) {
	ref, body, err := Split(value, headers)
	if err != nil {
		return nil, nil, err
	}
	schema, err := c.Lookup(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	if schema.Kind == avro.Bytes { // Confluent leaves out the length of a value that is only bytes
		body = append(binary.AppendVarint(nil, int64(len(body))), body...)
	}
	return schema, body, nil
}

// Lookup returns a schema with its references resolved, the same pointer each time. An unknown id is not remembered,
// because a replica may just be late.
func (c *Client) Lookup(ctx context.Context, ref Ref) (*avro.Schema, error) {
	// Java registries answer this with a bare 404. It is not remembered, since any bytes can claim such an id.
	if ref.ID > math.MaxInt32 {
		return nil, &RefusedError{Schema: "schema " + ref.String(), Reason: "no registry gives out such an id, so the record is not what it seems"}
	}
	known, ok := c.writers.Load(ref)
	if !ok {
		schema, err := c.fetch(ctx, ref)
		if err != nil && !isRefusal(err) {
			return nil, err
		}
		known, _ = c.writers.LoadOrStore(ref, &writer{schema, err})
	}
	w, _ := known.(*writer)
	return w.schema, w.refusal
}

func (c *Client) fetch(ctx context.Context, ref Ref) (*avro.Schema, error) {
	name := "schema " + ref.String()
	var stored sr.SubjectSchema
	var err error
	if ref.byGUID() {
		stored, err = c.api.SchemaByGUID(ctx, ref.String())
	} else {
		stored.Schema, err = c.api.SchemaByID(ctx, ref.ID)
	}
	switch {
	case Absent(err):
		return nil, fmt.Errorf("%s: %w; check that this is the registry that the producer uses", name, ErrUnknownSchema)
	case err != nil:
		return nil, outage("read "+name, err)
	}
	return c.parse(ctx, name, stored.Schema)
}

// Parse returns the schema of a subject's version, with its references resolved.
func (c *Client) Parse(ctx context.Context, version Version) (*avro.Schema, error) {
	return c.parse(ctx, fmt.Sprintf("version %d of subject %q", version.Version, version.Subject), version.Schema)
}

func (c *Client) parse(ctx context.Context, name string, stored sr.Schema) (*avro.Schema, error) {
	if stored.Type != sr.TypeAvro {
		return nil, &RefusedError{Schema: name, Reason: fmt.Sprintf("it is %s, not Avro", stored.Type)}
	}
	if stored.Schema == "" {
		return nil, fmt.Errorf("schema registry: read %s: the answer holds no schema; check the registry's URL", name)
	}
	var texts []string
	seen := map[sr.SubjectVersion]bool{}
	var gather func([]sr.SchemaReference) error
	gather = func(references []sr.SchemaReference) error {
		for _, reference := range references {
			key := sr.SubjectVersion{Subject: reference.Subject, Version: reference.Version}
			if seen[key] {
				continue
			}
			if seen[key] = true; len(seen) > maxReferences {
				return &RefusedError{Schema: name, Reason: fmt.Sprintf("it has more than %d references", maxReferences)}
			}
			// A soft delete leaves the records that need the version.
			needed, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), key.Subject, key.Version)
			if Absent(err) {
				return fmt.Errorf("%s refers to version %d of subject %q: %w", name, key.Version, key.Subject, ErrUnknownSchema)
			} else if err != nil {
				return outage("read a reference of "+name, err)
			}
			if err := gather(needed.References); err != nil {
				return err
			}
			texts = append(texts, needed.Schema.Schema)
		}
		return nil
	}
	if err := gather(stored.References); err != nil {
		return nil, err
	}
	schema, err := avro.Parse(stored.Schema, texts...)
	if err != nil {
		return nil, &RefusedError{Schema: name, Reason: err.Error()}
	}
	return schema, nil
}
