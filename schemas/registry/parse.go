package registry

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/postern/postern/internal/avro"
)

// maxReferences bounds the queries that one schema can cause.
const maxReferences = 1000

// candidate is the schema in a request's body.
type candidate struct {
	entry

	schema *avro.Schema
}

func (c *call) candidate() (candidate, error) {
	request, err := decode[struct {
		entry

		GUID    string                       `json:"guid"` // ours to work out
		RuleSet map[string][]json.RawMessage `json:"ruleSet"`
	}](c)
	if err != nil {
		return candidate{}, err
	}
	e := request.entry
	if e.Type != "" && e.Type != avroType {
		return candidate{}, refuse(codeBadSchema, "This registry holds only Avro schemas, not %q", e.Type)
	}
	for _, rules := range request.RuleSet {
		if len(rules) > 0 { // dropping one could switch off a field's encryption
			return candidate{}, refuse(codeBadRuleSet, "This registry does not support rule sets")
		}
	}
	if e.References, err = c.pin(c.Context(), e.References); err != nil {
		return candidate{}, err
	}
	if m := e.Metadata; m != nil && len(m.Tags)+len(m.Properties)+len(m.Sensitive) == 0 {
		e.Metadata = nil
	}
	schema, err := c.parse(c.Context(), e)
	if err != nil {
		return candidate{}, err
	}
	var text bytes.Buffer
	if err := json.Compact(&text, []byte(e.Text)); err != nil {
		return candidate{}, refuse(codeBadSchema, "Invalid schema: %v", err)
	}
	// Spelling does not count, but docs, defaults and logical types do: Avro's canonical form would lose them.
	content, err := json.Marshal(entry{Text: schema.Text(), References: e.References, Metadata: e.Metadata})
	digest := sha256.Sum256(content)
	e.Subject, e.Deleted, e.Type, e.Text, e.GUID = c.subject, false, avroType, text.String(), uuid.UUID(digest[:len(e.GUID)])
	return candidate{e, schema}, err
}

// among returns the newest entry with the same content.
func (c candidate) among(entries []entry) (entry, bool) {
	for _, e := range slices.Backward(entries) {
		if e.GUID == c.GUID {
			return e, true
		}
	}
	return entry{}, false
}

// pin checks that new references lead to live versions, and turns "latest" into a number.
func (s store) pin(ctx context.Context, references []reference) ([]reference, error) {
	if len(references) > maxReferences {
		return nil, tooManyReferences()
	}
	pinned := make([]reference, len(references))
	for i, r := range references {
		if r.Subject = unqualified(r.Subject); !isName(r.Name) || !isName(r.Subject) {
			return nil, refuse(codeBadSchema, "Invalid schema: a reference needs a name, a subject and a version")
		}
		target, err := s.referenced(ctx, r, false)
		if err != nil {
			return nil, err
		}
		pinned[i] = reference{r.Name, r.Subject, target.Version}
	}
	return pinned, nil
}

func (s store) referenced(ctx context.Context, r reference, withDeleted bool) (entry, error) {
	target, err := s.version(ctx, r.Subject, r.Version, withDeleted)
	if errors.As(err, new(*apiError)) {
		return target, refuse(codeBadSchema, "Invalid schema: reference %q: %v", r.Name, err)
	}
	return target, err
}

func tooManyReferences() error {
	return refuse(codeBadSchema, "Invalid schema: it has more than %d references", maxReferences)
}

func (s store) parse(ctx context.Context, e entry) (*avro.Schema, error) {
	var texts []string
	seen := map[subjectVersion]bool{}
	for queue := slices.Clone(e.References); len(queue) > 0; queue = queue[1:] {
		key := subjectVersion{queue[0].Subject, queue[0].Version}
		if seen[key] {
			continue
		}
		if seen[key] = true; len(seen) > maxReferences {
			return nil, tooManyReferences()
		}
		target, err := s.referenced(ctx, queue[0], true)
		if err != nil {
			return nil, err
		}
		texts, queue = append(texts, target.Text), append(queue, target.References...)
	}
	schema, err := avro.Parse(e.Text, texts...)
	if err != nil {
		return nil, refuse(codeBadSchema, "Invalid schema: %v", err)
	}
	return schema, nil
}
