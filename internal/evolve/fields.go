package evolve

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/postern/postern/internal/avro"
)

func (d *differ) fields(before, after *avro.Schema, path string) {
	renamed := map[*avro.Field]bool{}
	var order []string
	for _, field := range after.Fields {
		at, sources := child(path, field.Name), sourcesOf(field, before)
		old := fieldNamed(before, field.Name)
		switch {
		case old != nil:
			order = append(order, field.Name)
			d.field(old, field, at)
		case len(sources) > 0 && fieldNamed(after, sources[0].Name) == nil:
			renamed[sources[0]] = true
			d.breaks("field-renamed", child(path, sources[0].Name), "field renamed to "+field.Name,
				"An alias works one way only. "+lossOf(sources[0]), "keep the old field beside the new one"+orNewVersion)
		case len(sources) > 0:
			d.breaks("alias-taken", at, "field added with the name of field "+sources[0].Name+" as its alias",
				"Readers on the new contract move that field's old values into this one", "remove the alias")
		case field.Default == nil:
			d.breaks("field-added", at, "field added without a default", "Readers on the new contract fail on old events",
				"give it a default"+orNewVersion)
		default:
			d.safe("field-added", at, fmt.Sprintf("field added: %s, default %s", TypeName(field.Type), field.Default),
				"Old readers ignore it, and old events give the default")
		}
	}
	var oldOrder []string
	for _, old := range before.Fields {
		switch {
		case fieldNamed(after, old.Name) != nil:
			oldOrder = append(oldOrder, old.Name)
		case !renamed[old]:
			d.breaks("field-removed", child(path, old.Name), "field removed or renamed", lossOf(old), "keep the field"+orNewVersion)
		}
	}
	if !slices.Equal(order, oldOrder) {
		d.safe("reordered", path, "fields reordered", "Readers match fields by name")
	}
}

func lossOf(field *avro.Field) string {
	if field.Default == nil {
		return "Readers on the old contract fail on new events"
	}
	return fmt.Sprintf("Readers on the old contract silently get %s from every new event", field.Default)
}

func (d *differ) field(before, after *avro.Field, path string) {
	d.types(before.Type, after.Type, path)
	d.defaults(path, "default", string(before.Default), string(after.Default), sameValue(before.Default, after.Default))
	d.notes(path, notes{before.Doc, before.Aliases, before.Props}, notes{after.Doc, after.Aliases, after.Props})
}

// notes are the parts of a type or a field that no event's value depends on.
type notes struct {
	doc     string
	aliases []string
	props   map[string]json.RawMessage
}

func (d *differ) notes(path string, before, after notes) {
	if before.doc != after.doc {
		d.safe("doc-changed", path, "doc changed", "")
	}
	if len(missing(before.aliases, after.aliases))+len(missing(after.aliases, before.aliases)) > 0 {
		d.safe("aliases-changed", path, fmt.Sprintf("aliases changed from %q to %q", before.aliases, after.aliases), "")
	}
	if !maps.EqualFunc(published(before.props), published(after.props), sameValue) {
		d.safe("properties-changed", path, "properties changed", "")
	}
}

// published leaves out Postern's own settings, which no registry sees.
func published(props map[string]json.RawMessage) map[string]json.RawMessage {
	props = maps.Clone(props)
	delete(props, avro.SettingsProp)
	return props
}
