package registry

import (
	"slices"
	"strings"
)

func register(c *call) (entry, error) {
	offered, err := c.candidate()
	if err != nil {
		return entry{}, err
	}
	history, err := c.history(c.Context(), c.subject)
	if err != nil {
		return entry{}, err
	}
	if found, ok := offered.among(live(history)); ok && (offered.ID <= 0 || offered.ID == found.ID) {
		return found, nil
	}
	importing, err := c.writable()
	if err != nil {
		return entry{}, err
	}
	next := slices.Max(append(numbers(history), 0)) + 1
	switch {
	case importing != (offered.ID > 0):
		return entry{}, refuse(codeNotPermitted, "A schema comes with an id in IMPORT mode, and in no other")
	case importing:
		err = c.adoptID(offered.entry)
	case offered.Version > 0 && offered.Version != next:
		return entry{}, refuse(codeBadSchema, "The next version of subject %q is %d, not %d", c.subject, next, offered.Version)
	default:
		offered.ID, err = c.admit(offered, live(history))
	}
	if err != nil {
		return entry{}, err
	}
	if offered.Version <= 0 {
		offered.Version = next
	}
	if offered.Version <= 0 || slices.Contains(numbers(history), offered.Version) {
		return entry{}, refuse(codeNotPermitted, "Subject %q cannot take a version %d", c.subject, offered.Version)
	}
	return offered.entry, c.exec(c.Context(), "INSERT INTO postern_registry.versions (subject, version, schema_id) VALUES ($1, $2, $3)",
		c.subject, offered.Version, offered.ID)
}

// admit enforces the subject's level, and returns the id of the content, which all subjects share.
func (c *call) admit(offered candidate, versions []entry) (int32, error) {
	reasons, err := c.conflicts(offered, versions)
	if err != nil {
		return 0, err
	}
	if len(reasons) > 0 {
		return 0, refuse(codeIncompatible, "The schema is incompatible with an earlier schema of subject %q: %s", c.subject, strings.Join(reasons, "; "))
	}
	ids, err := column[int32](c.Context(), c.store, "SELECT id FROM postern_registry.schemas WHERE guid = $1 ORDER BY id", offered.GUID)
	if err == nil && len(ids) == 0 {
		ids, err = column[int32](c.Context(), c.store,
			"INSERT INTO postern_registry.schemas (guid, text, refs, metadata) VALUES ($1, $2, $3, $4) RETURNING id",
			offered.GUID, offered.Text, offered.References, offered.Metadata)
	}
	return first(ids), err
}

// adoptID stores an imported schema under the id that its records already carry, and never gives that id out.
func (c *call) adoptID(e entry) error {
	same, err := column[bool](c.Context(), c.store, "SELECT guid = $2 FROM postern_registry.schemas WHERE id = $1", e.ID, e.GUID)
	switch {
	case err != nil || first(same):
		return err
	case len(same) > 0:
		return refuse(codeIDMismatch, "Id %d belongs to another schema", e.ID)
	}
	return c.exec(c.Context(), `WITH added AS (
			INSERT INTO postern_registry.schemas (id, guid, text, refs, metadata) VALUES ($1, $2, $3, $4, $5) RETURNING id)
		SELECT setval('postern_registry.schemas_id_seq', greatest(id, last_value)) FROM added, postern_registry.schemas_id_seq`,
		e.ID, e.GUID, e.Text, e.References, e.Metadata)
}
