package registry

func deleteSubject(c *call) ([]int32, error) {
	history, err := c.history(c.Context(), c.subject)
	permanent, alive := c.flag("permanent"), live(history)
	switch {
	case err != nil:
		return nil, err
	case len(history) == 0:
		return nil, noSubject(c.subject)
	case permanent && len(alive) > 0:
		return nil, refuse(codeSubjectNotDeleted, "Soft-delete subject %q before you delete it permanently", c.subject)
	case permanent:
		return numbers(history), c.remove(history, true)
	case len(alive) == 0:
		return nil, refuse(codeSubjectDeleted, "Subject %q is soft-deleted already; permanent=true removes it", c.subject)
	default:
		return numbers(alive), c.remove(alive, false)
	}
}

func deleteVersion(c *call) (int32, error) {
	number, err := c.versionNumber()
	if err != nil {
		return 0, err
	}
	permanent := c.flag("permanent")
	e, err := c.version(c.Context(), c.subject, number, permanent || number != latest)
	switch {
	case err != nil:
		return 0, err
	case permanent && !e.Deleted:
		return 0, refuse(codeVersionNotDeleted, "Soft-delete version %d of subject %q before you delete it permanently", e.Version, c.subject)
	case !permanent && e.Deleted:
		return 0, refuse(codeVersionDeleted, "Version %d of subject %q is soft-deleted already; permanent=true removes it", e.Version, c.subject)
	default:
		return e.Version, c.remove([]entry{e}, permanent)
	}
}

// remove deletes versions of the call's subject. An id that still resolves keeps all that it refers to.
func (c *call) remove(versions []entry, permanent bool) error {
	if _, err := c.writable(); err != nil {
		return err
	}
	for _, e := range versions {
		referrers, err := c.referrers(c.Context(), e)
		if err != nil {
			return err
		}
		for _, r := range referrers {
			goesToo := r.Subject == c.subject && len(versions) > 1
			if !goesToo && (permanent || !r.Deleted) {
				return refuse(codeReferenced, "Version %d of subject %q refers to version %d of subject %q; delete it first",
					r.Version, r.Subject, e.Version, e.Subject)
			}
		}
	}
	const these = " WHERE subject = $1 AND version = ANY($2)"
	if !permanent {
		return c.exec(c.Context(), "UPDATE postern_registry.versions SET deleted = true"+these, c.subject, numbers(versions))
	}
	if err := c.exec(c.Context(), "DELETE FROM postern_registry.versions"+these, c.subject, numbers(versions)); err != nil {
		return err
	}
	return c.exec(c.Context(), `WITH settings AS (DELETE FROM postern_registry.settings
			WHERE subject = $1 AND NOT EXISTS (SELECT FROM postern_registry.versions WHERE subject = $1))
		DELETE FROM postern_registry.schemas
		WHERE id = ANY($2) AND NOT EXISTS (SELECT FROM postern_registry.versions WHERE schema_id = id)`,
		c.subject, pluck(versions, func(e entry) int32 { return e.ID }))
}
