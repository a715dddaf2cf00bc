package contract

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/postern/postern/internal/avro"
)

// checkTypes refuses valid Avro that would not mean what its author thinks.
func checkTypes(schema *avro.Schema) (err error) {
	c := typeChecker{uses: map[*avro.Schema]int{schema: 1}}
	schema.Walk(func(record *avro.Schema) {
		for _, f := range record.Fields {
			if found := errors.Join(c.check(f.Type, record.Namespace), checkDefault(f)); found != nil && err == nil {
				err = fmt.Errorf("field %s.%s: %w", record.Name, f.Name, found)
			}
		}
	})
	for _, s := range c.outsiders {
		if err == nil && c.uses[s] > 1 {
			err = fmt.Errorf("%s has no namespace, so many readers cannot refer to it twice from inside one: give it a namespace", s.Name)
		}
	}
	return err
}

type typeChecker struct {
	uses      map[*avro.Schema]int
	outsiders []*avro.Schema // types of no namespace that are used inside one
}

func (c *typeChecker) check(s *avro.Schema, namespace string) error {
	if s == nil {
		return nil
	}
	if s.Named() && s.Namespace == "" {
		if c.uses[s]++; namespace != "" {
			c.outsiders = append(c.outsiders, s)
		}
	}
	// A decimal with a bad precision would be plain bytes, and "1234" is valid base64.
	err := s.IgnoredLogical()
	for _, inner := range append([]*avro.Schema{s.Items, s.Values}, s.Branches...) {
		if err == nil {
			err = c.check(inner, namespace)
		}
	}
	return err
}

var numberInQuotes = regexp.MustCompile(`^"-?\d+(\.\d+)?"$`)

func checkDefault(f *avro.Field) error {
	types := append([]*avro.Schema{f.Type}, f.Type.Branches...)
	takesText := func(s *avro.Schema) bool { return s.Kind == avro.String || s.Logical == avro.Decimal }
	if i := slices.IndexFunc(types, takesText); i >= 0 && types[i].Logical == avro.Decimal && numberInQuotes.Match(f.Default) {
		return errors.New(`Avro reads a decimal's default as bytes, so "0" would be 48: write zero as "\u0000"`) //nolint:staticcheck // Avro is a name
	}
	return nil
}
