package subjects_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/subjects"
)

func idHeaders(values ...[]byte) (headers []kgo.RecordHeader) {
	for _, value := range values {
		headers = append(headers, kgo.RecordHeader{Key: "__value_schema_id", Value: value})
	}
	return headers
}

func TestWireFormats(t *testing.T) {
	f := newFixture(t, plain)
	stored, err := f.admin.CreateSchema(t.Context(), "s", sr.Schema{Schema: `"string"`})
	rig.Check(t, err)
	guid := uuid.MustParse(stored.GUID)
	byID, byGUID, body := subjects.AppendPrefix(nil, stored.ID), append([]byte{1}, guid[:]...), []byte{0, 0, 0, 0, 9, 9}
	for name, record := range map[string]kgo.Record{
		"id prefix":   {Value: slices.Concat(byID, body)},
		"GUID prefix": {Value: slices.Concat(byGUID, body)},
		"id header":   {Value: body, Headers: idHeaders(byID)},
		"last header": {Value: body, Headers: idHeaders([]byte("junk"), byGUID)},
	} {
		schema, got, err := f.Open(t.Context(), record.Value, record.Headers)
		if err != nil || schema.Text() != `"string"` || !bytes.Equal(got, body) {
			t.Errorf("%s: % x, %v", name, got, err)
		}
	}
	if requests := f.become(plain); len(requests) != 2 {
		t.Errorf("want one request for the id and one for the GUID, got %v", requests)
	}
	for _, record := range []kgo.Record{{}, {Value: []byte(`{"json":1}`)}, {Value: byID[:4]}, {Value: byGUID[:16]}, {Value: byID, Headers: idHeaders(nil)}} {
		if _, _, err := f.Open(t.Context(), record.Value, record.Headers); !errors.Is(err, subjects.ErrFraming) {
			t.Errorf("% x: %v", record.Value, err)
		}
	}
	_, got, err := f.Open(t.Context(), append(subjects.AppendPrefix(nil, f.put("raw", `"bytes"`)), "abc"...), nil)
	if err != nil || string(got) != "\x06abc" {
		t.Errorf("bare bytes need their length: %q, %v", got, err)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0, 7, 1})
	f.Add(bytes.Repeat([]byte{1}, 20))
	f.Fuzz(func(t *testing.T, value []byte) {
		ref, body, err := subjects.Split(value, nil)
		if err == nil && !bytes.Equal(value, slices.Concat(subjects.AppendPrefix(nil, ref.ID), body)) &&
			!bytes.Equal(value, slices.Concat([]byte{1}, ref.GUID[:], body)) {
			t.Errorf("% x became %v and % x", value, ref, body)
		}
	})
}

func TestReferencesAndDeletes(t *testing.T) {
	f := newFixture(t, plain)
	var ids []int
	for _, size := range []int{4, 8} { // two worlds with the same names
		money, line := fmt.Sprint("money", size), fmt.Sprint("line", size)
		f.put(money, fmt.Sprintf(`{"type":"fixed","name":"Money","size":%d}`, size))
		toMoney := sr.SchemaReference{Name: "Money", Subject: money, Version: 1}
		f.put(line, `{"type":"record","name":"Line","fields":[{"name":"m","type":"Money"}]}`, toMoney)
		ids = append(ids, f.put(fmt.Sprint("order", size), `["Line","Money"]`, sr.SchemaReference{Name: "Line", Subject: line, Version: 1}, toMoney))
	}
	for _, subject := range []string{"order4", "line4", "money4"} {
		_, err := f.admin.DeleteSubject(t.Context(), subject, sr.SoftDelete)
		rig.Check(t, err)
	}
	for i, size := range []int{4, 8} {
		schema, err := f.byID(ids[i])
		rig.Check(t, err)
		if got := schema.Branches[0].Fields[0].Type.Size; got != size {
			t.Errorf("size %d, want %d", got, size)
		}
	}
}

func TestUnknownAndForeignSchemas(t *testing.T) {
	f := newFixture(t, plain)
	if _, err := f.byID(1); !errors.Is(err, subjects.ErrUnknownSchema) {
		t.Errorf("got %v", err)
	}
	if _, err := f.byID(f.put("late", `"int"`)); err != nil {
		t.Errorf("an id that has arrived since: %v", err)
	}
	for i, body := range []string{`{"schemaType":"PROTOBUF","schema":"syntax"}`, `{"schema":"{"}`} {
		f.become(func(*http.Request, func(*http.Request) reply) reply { return reply{200, body} })
		if _, err := f.byID(2 + i); !errors.As(err, new(*subjects.RefusedError)) {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestImpossibleIDsAreRefusedAndNotKept(t *testing.T) {
	f := newFixture(t, plain)
	_, first := f.byID(1 << 31)
	_, second := f.byID(1 << 31)
	if !errors.As(first, new(*subjects.RefusedError)) || errors.Is(second, first) || len(f.become(plain)) > 0 {
		t.Errorf("want two refusals of their own and no request, got %v and %v", first, second)
	}
}

func fill(f *fixture, count int) {
	for i := range count {
		f.put(fmt.Sprint("s", i), fmt.Sprintf(`{"type":"fixed","name":"F","size":%d}`, i))
	}
}

func TestCatalogueReadsEveryPage(t *testing.T) {
	const count = 25
	f := newFixture(t, func(r *http.Request, next func(*http.Request) reply) reply {
		query := r.URL.Query()
		query.Set("limit", "10")
		r.URL.RawQuery = query.Encode()
		return next(r)
	})
	fill(f, count)
	catalogue, err := f.Catalogue(t.Context())
	rig.Check(t, err)
	if requests := f.become(plain); len(catalogue) != count || len(requests) > 8 {
		t.Errorf("%d subjects in %d requests", len(catalogue), len(requests))
	}
}

func BenchmarkCatalogue(b *testing.B) {
	f := newFixture(b, plain)
	fill(f, 2000)
	for _, name := range []string{"embedded", "Redpanda"} { // with and without a list of schemas
		f.become(standIns[name])
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := f.Catalogue(b.Context())
				rig.Check(b, err)
			}
		})
	}
}
