package avro

import (
	"errors"
	"strconv"
	"strings"

	"github.com/postern/postern/schemas"
)

// maxDepth bounds how deep a value's records, arrays and maps nest.
const maxDepth = 100

// reason is an error that costs no allocation, so that trying a union's branches costs none.
type reason string

func (r reason) Error() string { return string(r) }

const (
	errTooDeep      reason = "nested more than 100 levels deep"
	errDuplicateKey reason = "the key appears twice"
	errUTF8         reason = "the text is not valid UTF-8"
	errNotFinite    reason = "JSON has no NaN or infinity"
)

// unexpected is the error of a value that is not what its type takes.
type unexpected struct{ s *Schema }

func (u unexpected) Error() string { return "expected " + u.s.expects() }

// within puts a field's name, or a bracketed index or key, before an error's path.
func within(step string, err error) error {
	field := asFieldError(err)
	switch {
	case field.Path == "" || field.Path[0] == '[':
		return &schemas.FieldError{Path: step + field.Path, Reason: field.Reason}
	case len(field.Path) > 400 && !strings.HasPrefix(field.Path, "..."):
		return &schemas.FieldError{Path: "..." + field.Path, Reason: field.Reason}
	case field.Path[0] == '.':
		return field
	}
	return &schemas.FieldError{Path: step + "." + field.Path, Reason: field.Reason}
}

func asFieldError(err error) *schemas.FieldError {
	if field, ok := errors.AsType[*schemas.FieldError](err); ok {
		return field
	}
	return &schemas.FieldError{Reason: err.Error()}
}

func indexStep(i int) string { return "[" + strconv.Itoa(i) + "]" }

func keyStep(key string) string { return "[" + quote(key) + "]" }

// quote makes a writer's key safe for a log: short, and with no control characters.
func quote(key string) string { return strconv.Quote(clip(key, 48)) }

// quoteName leaves room for a full name.
func quoteName(name string) string { return strconv.Quote(clip(name, 200)) }

// nameStep is a key that should have been a field's name, quoted only if it could not be one.
func nameStep(key string) string {
	if quoted := quote(key); key == "" || len(quoted) != len(key)+2 || strings.ContainsAny(key, ". []") {
		return quoted
	}
	return clip(key, 48)
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
