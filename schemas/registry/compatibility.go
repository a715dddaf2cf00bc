package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/evolve"
)

// maxReasons keeps a refusal readable.
const maxReasons = 20

// conflicts returns why the subject's level forbids a schema after these versions, which come oldest first.
func (c *call) conflicts(offered candidate, versions []entry) ([]string, error) {
	inForce, err := level.inForce(c)
	if err != nil || inForce == "NONE" {
		return nil, err
	}
	direction, transitive := strings.CutSuffix(inForce, "_TRANSITIVE")
	if !transitive {
		versions = versions[max(len(versions)-1, 0):]
	}
	var reasons []string
	for _, version := range slices.Backward(versions) {
		old, err := c.parse(c.Context(), version)
		if err != nil {
			return nil, err
		}
		note := func(who string, mismatches []evolve.Mismatch) {
			for _, m := range mismatches {
				reasons = append(reasons, fmt.Sprintf("%s at %s: %s (%s; %s)", m.Type, cmp.Or(m.Field, "the top level"), m.Detail, who, inForce))
			}
		}
		if direction != "FORWARD" {
			note(fmt.Sprintf("the new schema reading version %d", version.Version), evolve.Mismatches(offered.schema, old))
		}
		if direction != "BACKWARD" {
			note(fmt.Sprintf("version %d reading the new schema", version.Version), evolve.Mismatches(old, offered.schema))
		}
		if len(reasons) >= maxReasons {
			return reasons[:maxReasons], nil
		}
	}
	return reasons, nil
}

type verdict struct {
	Compatible bool     `json:"is_compatible"`
	Messages   []string `json:"messages,omitzero"`
}

// checkCompatibility compares with the version in the path alone, or without one as a registration would.
func checkCompatibility(c *call) (verdict, error) {
	versions, err := c.comparedVersions()
	if err != nil {
		return verdict{}, err
	}
	offered, err := c.candidate()
	if err != nil {
		return verdict{}, err
	}
	reasons, err := c.conflicts(offered, versions)
	answer := verdict{Compatible: len(reasons) == 0}
	if c.flag("verbose") {
		answer.Messages = append([]string{}, reasons...)
	}
	return answer, err
}

func (c *call) comparedVersions() ([]entry, error) {
	if c.PathValue("version") == "" {
		history, err := c.history(c.Context(), c.subject)
		return live(history), err
	}
	number, err := c.versionNumber()
	if err != nil {
		return nil, err
	}
	version, err := c.version(c.Context(), c.subject, number, false)
	if number == latest && errors.As(err, new(*apiError)) {
		return nil, nil // anything can be a subject's first version
	}
	return []entry{version}, err
}
