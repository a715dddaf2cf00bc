package registry

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/google/uuid"
)

// prefix returns the bounds of the subjects that start with subjectPrefix, as a range that the index can serve.
func (c *call) prefix() (from, to string, err error) {
	from = unqualified(c.URL.Query().Get("subjectPrefix"))
	if from != "" && !isName(from) {
		return "", "", refuse(codeBadSubject, "subjectPrefix is not the start of a valid subject")
	}
	return from, from + "\U0010FFFF", nil
}

func (c *call) versionNumber() (int32, error) {
	text := c.PathValue("version")
	if text == "latest" {
		return latest, nil
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 && number != latest {
		return 0, refuse(codeBadVersion, `Version %q is neither a number from 1 to 2147483647 nor "latest"`, text)
	}
	return int32(number), nil
}

func (c *call) pathVersion(withDeleted bool) (entry, error) {
	number, err := c.versionNumber()
	if err != nil {
		return entry{}, err
	}
	return c.version(c.Context(), c.subject, number, withDeleted)
}

// uses returns the versions, soft-deleted ones included, of the schema that the path names by id or GUID.
func (c *call) uses() (uses []entry, err error) {
	if id, bad := strconv.ParseInt(c.PathValue("id"), 10, 32); bad == nil {
		uses, err = c.entries(c.Context(), "id = $1", id)
	} else if guid, bad := uuid.Parse(c.PathValue("guid")); bad == nil {
		uses, err = c.entries(c.Context(), "guid = $1", guid)
	}
	if err == nil && len(uses) == 0 {
		return nil, refuse(codeNoSchema, "Schema %q not found", c.PathValue("id")+c.PathValue("guid"))
	}
	return uses, err
}

// formatted inlines the references on request.
func (c *call) formatted(e entry) (entry, error) {
	if c.URL.Query().Get("format") != "resolved" || len(e.References) == 0 {
		return e, nil
	}
	schema, err := c.parse(c.Context(), e)
	if err != nil {
		return e, err
	}
	e.Text, e.References = schema.Text(), nil
	return e, nil
}

func getSchema(c *call) (entry, error) {
	uses, err := c.uses()
	if err != nil {
		return entry{}, err
	}
	e := uses[0]
	e.Subject, e.Version, e.Deleted = "", 0, false
	return c.formatted(e)
}

func getVersion(c *call) (entry, error) {
	e, err := c.pathVersion(c.flag("deleted"))
	if err != nil {
		return e, err
	}
	return c.formatted(e)
}

func textOf(get func(*call) (entry, error)) func(*call) (json.RawMessage, error) {
	return func(c *call) (json.RawMessage, error) {
		e, err := get(c)
		return json.RawMessage(e.Text), err
	}
}

type subjectVersion struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

func listUses(c *call) ([]subjectVersion, error) {
	uses, err := c.uses()
	return page(c, pluck(keep(uses, c.shows()), func(e entry) subjectVersion { return subjectVersion{e.Subject, e.Version} })), err
}

func listUsers(c *call) ([]string, error) {
	uses, err := c.uses()
	return page(c, slices.Compact(pluck(keep(uses, c.shows()), func(e entry) string { return e.Subject }))), err
}

type contextID struct {
	Context string `json:"context"`
	ID      int32  `json:"id"`
}

func listIDs(c *call) ([]contextID, error) {
	uses, err := c.uses()
	return []contextID{{".", first(uses).ID}}, err
}

func listSubjects(c *call) ([]string, error) {
	from, to, err := c.prefix()
	if err != nil {
		return nil, err
	}
	shows := c.shows()
	subjects, err := column[string](c.Context(), c.store, `SELECT subject FROM postern_registry.versions
		WHERE subject BETWEEN $1 AND $2 GROUP BY subject
		HAVING CASE WHEN bool_and(deleted) THEN $3::bool ELSE $4::bool END ORDER BY subject`, from, to, shows(true), shows(false))
	return page(c, subjects), err
}

func listVersions(c *call) ([]int32, error) {
	history, err := c.history(c.Context(), c.subject)
	if history = keep(history, c.shows()); err == nil && len(history) == 0 {
		return nil, noSubject(c.subject)
	}
	return page(c, numbers(history)), err
}

// listSchemas pages in Postgres, so that reading a large registry page by page costs no more than reading it once.
func listSchemas(c *call) ([]entry, error) {
	from, to, err := c.prefix()
	if err != nil {
		return nil, err
	}
	offset, limit := c.window()
	return c.entries(c.Context(), `(subject, version) IN (SELECT subject, version FROM (
			SELECT subject, version, lead(version) OVER (PARTITION BY subject ORDER BY version) AS next
			FROM postern_registry.versions WHERE subject BETWEEN $1 AND $2 AND (NOT deleted OR $3)) listed
		WHERE next IS NULL OR NOT $4 ORDER BY subject, version OFFSET $5 LIMIT $6)`,
		from, to, c.flag("deleted"), c.flag("latestOnly"), offset, limit)
}

func listReferrers(c *call) ([]int32, error) {
	e, err := c.pathVersion(true)
	if err != nil {
		return nil, err
	}
	referrers, err := c.referrers(c.Context(), e)
	ids := pluck(keep(referrers, c.shows()), func(e entry) int32 { return e.ID })
	slices.Sort(ids)
	return page(c, slices.Compact(ids)), err
}

func lookUp(c *call) (entry, error) {
	history, err := c.history(c.Context(), c.subject)
	if err != nil {
		return entry{}, err
	}
	if history = keep(history, c.shows()); len(history) == 0 {
		return entry{}, noSubject(c.subject)
	}
	offered, err := c.candidate()
	if err != nil {
		return entry{}, err
	}
	if found, ok := offered.among(history); ok {
		return found, nil
	}
	return entry{}, refuse(codeNoSchema, "Schema not found under subject %q", c.subject)
}
