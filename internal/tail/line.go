package tail

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/seal"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/trust"
)

// The verdicts that are not refusals.
const (
	verified  = "verified"
	unsigned  = "unsigned"  // the trust file lets this producer send without a signature
	unchecked = "unchecked" // signed, but there is no trust file
)

type line struct {
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Key       *string           `json:"key"`
	ID        string            `json:"id,omitempty"`
	Source    string            `json:"source,omitempty"`
	Type      string            `json:"type,omitempty"`
	Version   int               `json:"version,omitempty"`
	Time      string            `json:"time,omitempty"`
	Verdict   string            `json:"verdict"`
	Reason    string            `json:"reason,omitempty"`
	KeyID     string            `json:"key_id,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	Data      json.RawMessage   `json:"data"`
	Raw       []byte            `json:"data_base64,omitempty"`
	DataError string            `json:"data_error,omitempty"`
}

// A Printer turns records into lines. Either field may be nil.
type Printer struct {
	Trust    *trust.Store
	Registry *subjects.Client
}

// Line describes a record, however malformed. It fails only if the registry does.
func (p Printer) Line(ctx context.Context, r *kgo.Record) ([]byte, error) {
	l := line{Partition: r.Partition, Offset: r.Offset, Headers: map[string]string{}}
	if r.Key != nil {
		l.Key = new(string(r.Key))
	}
	covered, signature, signed := seal.Split(r.Headers)
	var meta envelope.Meta
	for _, h := range covered {
		if meta.Set(h.Key, h.Value) != nil || !envelope.Reserved(h.Key) {
			l.Headers[h.Key] = string(h.Value)
		}
	}
	l.ID, l.Source, l.Type, l.Version = meta.ID, meta.Source, meta.Type, meta.Version
	if !meta.Time.IsZero() {
		l.Time = meta.Time.Format(time.RFC3339Nano) // the JSON encoder refuses some times that parse
	}
	if proof, err := seal.Parse(signature); err == nil {
		l.KeyID = string(proof.KeyID)
	}
	l.Verdict, l.Reason = p.judge(ctx, r, meta.Type, signed)
	if err := p.decode(ctx, &l, r.Value, covered); err != nil {
		return nil, err
	}
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(l)
	return display.JSON(b.Bytes()), err
}

func (p Printer) judge(ctx context.Context, r *kgo.Record, eventType string, signed bool) (verdict, reason string) {
	if p.Trust == nil && signed {
		return unchecked, ""
	}
	if p.Trust == nil {
		return string(trust.NoSignature), ""
	}
	v, refusal := p.Trust.VerifyRecord(ctx, r, "", time.Now())
	if refusal == nil {
		refusal = p.Trust.Permit(v.Producer, eventType)
	}
	switch {
	case refusal != nil:
		return string(refusal.Reason), refusal.Detail
	case v.KeyID == "":
		return unsigned, ""
	}
	return verified, ""
}

func (p Printer) decode(ctx context.Context, l *line, value []byte, headers []kgo.RecordHeader) error {
	ref, body, err := subjects.Split(value, headers)
	switch {
	case value == nil:
		return nil
	case err != nil && json.Valid(value) && utf8.Valid(value):
		l.Data = value
		return nil
	case err == nil && p.Registry == nil:
		err = errors.New("give --registry to decode Avro")
	case err == nil:
		writer, failure := p.Registry.Lookup(ctx, ref)
		if err = failure; err == nil {
			l.Data, err = writer.AppendJSON(nil, body)
		} else if !errors.Is(err, subjects.ErrUnknownSchema) && !errors.As(err, new(*subjects.RefusedError)) {
			return err
		}
	}
	if err != nil {
		l.Raw, l.DataError = value, err.Error()
	}
	return nil
}
