package registry

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// setting is the compatibility level or the mode, of a subject or of the whole registry.
type setting struct {
	path           string
	name, shownAs  string   // the key in a PUT, and in a GET
	values         []string // the first is the default
	unset, invalid int      // error codes
}

const (
	readOnly         = "READONLY"
	readOnlyOverride = "READONLY_OVERRIDE"
	importMode       = "IMPORT"
)

var (
	level = setting{"/config", "compatibility", "compatibilityLevel", []string{
		"BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE", "NONE",
	}, codeNoLevel, codeBadLevel}
	mode = setting{"/mode", "mode", "mode", []string{"READWRITE", readOnly, readOnlyOverride, importMode}, codeNoMode, codeBadMode}
)

// own returns "" for a subject that has no value of its own.
func (s setting) own(c *call, subject string) (string, error) {
	values, err := column[string](c.Context(), c.store, "SELECT value FROM postern_registry.settings WHERE subject = $1 AND name = $2", subject, s.name)
	if subject == "" {
		values = append(values, s.values[0])
	}
	return first(values), err
}

func (s setting) inForce(c *call) (string, error) {
	values, err := column[string](c.Context(), c.store, `SELECT value FROM postern_registry.settings
		WHERE subject IN ($1, '') AND name = $2 ORDER BY value = $3 DESC, subject DESC`, c.subject, s.name, readOnlyOverride)
	return cmp.Or(first(values), s.values[0]), err
}

func (s setting) get(c *call) (map[string]string, error) {
	value, err := s.own(c, c.subject)
	if err == nil && value == "" {
		if !c.flag("defaultToGlobal") {
			return nil, refuse(s.unset, "Subject %q has no %s setting of its own", c.subject, s.name)
		}
		value, err = s.inForce(c)
	}
	return map[string]string{s.shownAs: value}, err
}

func (s setting) put(c *call) (map[string]string, error) {
	request, err := decode[map[string]json.RawMessage](c)
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"alias", "compatibilityGroup", "defaultMetadata", "overrideMetadata", "defaultRuleSet", "overrideRuleSet"} {
		if !slices.Contains([]string{"", "null", `""`}, string(request[key])) {
			return nil, refuse(codeNotPermitted, "This registry does not support %s", key)
		}
	}
	value := strings.ToUpper(strings.Trim(string(request[s.name]), `"`))
	if !slices.Contains(s.values, value) {
		return nil, refuse(s.invalid, "%q must be one of %s", s.name, strings.Join(s.values, ", "))
	}
	if err := s.permit(c, value); err != nil {
		return nil, err
	}
	return map[string]string{s.name: value}, c.exec(c.Context(), `INSERT INTO postern_registry.settings VALUES ($1, $2, $3)
		ON CONFLICT (subject, name) DO UPDATE SET value = excluded.value`, c.subject, s.name, value)
}

// reset answers with the value that it removed.
func (s setting) reset(c *call) (map[string]string, error) {
	value, err := s.own(c, c.subject)
	if err != nil {
		return nil, err
	}
	if value == "" {
		return nil, noSubject(c.subject)
	}
	if err := s.permit(c, ""); err != nil {
		return nil, err
	}
	return map[string]string{s.shownAs: value},
		c.exec(c.Context(), "DELETE FROM postern_registry.settings WHERE subject = $1 AND name = $2", c.subject, s.name)
}

func (s setting) permit(c *call, value string) error {
	if s.name == level.name {
		_, err := c.writable()
		return err
	}
	if value != importMode || c.flag("force") {
		return nil
	}
	held, err := column[string](c.Context(), c.store, "SELECT subject FROM postern_registry.versions WHERE $1 IN (subject, '') AND NOT deleted LIMIT 1", c.subject)
	if len(held) > 0 {
		return refuse(codeNotPermitted, "Subject %q has schemas already, and an import skips every check; force=true imports anyway", held[0])
	}
	return err
}

// writable refuses a change to a read-only subject.
func (c *call) writable() (importing bool, err error) {
	inForce, err := mode.inForce(c)
	if inForce == readOnly || inForce == readOnlyOverride {
		return false, refuse(codeNotPermitted, "Nothing can be changed here in %s mode", inForce)
	}
	return inForce == importMode, err
}
