package subjects

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// idHeader is where newer Confluent serializers can put the schema's id instead of before the value.
	idHeader = "__value_schema_id"

	magicID   = 0
	magicGUID = 1
	idBytes   = 4
	guidBytes = 16
)

// ErrFraming means that a record is not in Confluent's wire format.
var ErrFraming = errors.New("not in Confluent's wire format")

// Ref names a record's schema, by id or else by GUID.
type Ref struct {
	ID   int
	GUID uuid.UUID
}

func (r Ref) byGUID() bool { return r.GUID != uuid.Nil }

// String gives the id in digits, or the GUID in its usual form.
func (r Ref) String() string {
	if r.byGUID() {
		return r.GUID.String()
	}
	return fmt.Sprint(r.ID)
}

// AppendPrefix appends the five bytes that go before an Avro value, in the form that every client reads.
func AppendPrefix(dst []byte, id int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, magicID), uint32(id))
}

// Split finds a record's schema and its Avro bytes as Confluent's deserializer does: the last id header counts first,
// and without one the value's prefix. Its errors wrap [ErrFraming].
func Split(value []byte, headers []kgo.RecordHeader) (Ref, []byte, error) {
	for _, header := range slices.Backward(headers) {
		if header.Key == idHeader {
			ref, _, err := cutRef(header.Value, "the "+idHeader+" header")
			return ref, value, err
		}
	}
	return cutRef(value, "the value")
}

func cutRef(data []byte, what string) (Ref, []byte, error) {
	switch {
	case len(data) > idBytes && data[0] == magicID:
		return Ref{ID: int(binary.BigEndian.Uint32(data[1:]))}, data[1+idBytes:], nil
	case len(data) > guidBytes && data[0] == magicGUID:
		return Ref{GUID: uuid.UUID(data[1:])}, data[1+guidBytes:], nil
	default:
		return Ref{}, nil, fmt.Errorf("%w: %s must begin with byte 0 and a schema id, or byte 1 and a GUID", ErrFraming, what)
	}
}
