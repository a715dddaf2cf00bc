package debezium

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/relay"
)

// source is where a mapper finds one of the router's fields.
type source struct {
	*field
	nameBytes, aliasBytes []byte
	index                 int     // among the table's columns, or -1
	column                *column // nil until the catalog has been read, and for a missing one
}

func (m *Mapping) bind(table *pgoutput.Relation) (*mapper, error) {
	message := table.String() == relay.MessageTable.String()
	if !message && !m.routes(table.String()) {
		return nil, fmt.Errorf("the router's predicate leaves out table %s, and Postern cannot send its plain change events; "+
			"take it out of table.include.list", table)
	}
	p := newMapper(m, table, message)
	for i := range m.fields {
		f := &m.fields[i]
		s := source{field: f, nameBytes: []byte(f.name), aliasBytes: []byte(f.alias), index: -1}
		if !message && f.name != "" {
			if m.columns.takes([]byte(table.String() + "." + f.name)) {
				s.index = table.Index(f.name)
			}
			if s.index < 0 && !f.optional {
				return nil, fmt.Errorf("table %s has no column %q, which %s asks for; if it is not an outbox, "+
					"take it out with table.include.list", table, f.name, f.setting)
			}
		}
		p.sources = append(p.sources, s)
	}
	p.row = make([]datum, len(p.sources))
	return p, nil
}

// define reads the columns' types, defaults and nullability, which all shape Debezium's bytes.
// It returns a *relay.BadRow if the table's rows cannot be reproduced.
func (p *mapper) define(ctx context.Context) error {
	definitions, err := p.definitions(ctx, p.table)
	if err != nil {
		return err
	}
	p.defined = true
	for i := range p.sources {
		s := &p.sources[i]
		if s.index < 0 {
			continue
		}
		s.column, err = p.types.column(definitions[s.index])
		if err == nil {
			err = p.suits(i, s.column.shape.kind, s.column.logical)
		}
		switch {
		case err == nil:
		case i == fieldTrace || i == fieldType: // Debezium does without them
			s.column = nil
		default:
			p.refusal = relay.Badf(relay.CodeRow, "column %q of %s, which %s asks for, %v", s.name, p.table, s.setting, err)
			return p.refusal
		}
	}
	return nil
}

var (
	errWantString    = errors.New("must be text")
	errWantInt32     = errors.New("must be a 32-bit integer")
	errWantTimestamp = errors.New("must be a timestamp without time zone, or Debezium stops at it; remove the setting")
)

// suits says why values of a kind cannot serve as a field, or is nil.
func (p *mapper) suits(index int, of kind, logical string) error {
	through := &p.value
	switch place := p.fields[index].place; {
	case index == fieldRoute || index == fieldTrace || index == fieldType:
		return unless(of == kindString, errWantString)
	case index == fieldVersion || place == inPartition:
		return unless(of == kindInt32, errWantInt32)
	case index == fieldTimestamp:
		return unless(logical == logicalMillis || logical == logicalMicros, errWantTimestamp)
	case index == fieldKey:
		through = &p.key
	case index == fieldID || place == inHeader:
		through = &p.header
	case p.enveloped && (of != kindBytes || p.value.format != formatString):
		of = kindStruct
	case p.enveloped:
		return fmt.Errorf("cannot go into the envelope: %w", errUnprintable)
	}
	if err := through.refusal(of); err != nil {
		return fmt.Errorf("does not suit %s: %w", through.setting, err)
	}
	return nil
}

func unless(holds bool, err error) error {
	if holds {
		return nil
	}
	return err
}
