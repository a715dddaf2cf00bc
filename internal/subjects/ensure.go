package subjects

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
)

const newSubjectLevel = "FULL_TRANSITIVE"

// Registration is where a contract stands in the registry.
type Registration struct {
	Subject string `json:"subject"`
	ID      int    `json:"id"`
	// New says that this call added the schema to the subject.
	New bool `json:"new"`
}

// Ensure returns the id that a contract's records on a topic carry, as [Client.Register] finds or makes it.
func (c *Client) Ensure(ctx context.Context, of *contract.Contract, topic string, register bool) (int, error) {
	registration, err := c.Register(ctx, of, topic, register)
	return registration.ID, err
}

// Register finds a contract under its subject, or else adds it if write allows. It writes nothing for a contract that
// is there already, even an older one, and refuses one that would break a reader of a live version (Contracted).
func (c *Client) Register(ctx context.Context, of *contract.Contract, topic string, write bool) (Registration, error) {
	h, v, err := judge(ctx, c, of, topic)
	switch {
	case err != nil:
		return Registration{}, err
	case len(v.breaks) > 0:
		return Registration{}, h.refusal(v.breaks)
	case v.fresh && write:
		return c.add(ctx, h, topic)
	case v.twin != nil:
		return Registration{Subject: h.subject, ID: v.twin.ID}, nil
	default:
		return Registration{}, &RefusedError{Schema: of.File, Reason: fmt.Sprintf(
			"subject %q does not hold it, and registering is switched off; have it registered first, with `postern schemas register`", h.subject)}
	}
}

func (h history) refusal(breaks []evolve.Finding) error {
	return &RefusedError{
		Schema:   h.contract.File,
		Reason:   fmt.Sprintf("incompatible change to %s: it would break its readers", h.contract.Type),
		Findings: evolve.InFile(h.contract.File, breaks),
	}
}

func (c *Client) add(ctx context.Context, h history, topic string) (Registration, error) {
	// The level goes first, so that the subject never exists without it. Some registries need the subject first.
	var early error
	if len(h.versions) == 0 {
		if early = c.setFirstLevel(ctx, h.subject); early != nil && !Absent(early) {
			return Registration{}, h.levelError(early)
		}
	}
	id, err := c.api.RegisterSchema(ctx, h.subject, sr.Schema{Schema: h.contract.Text}, -1, -1)
	if err != nil {
		return Registration{}, h.registerError(err)
	}
	if early != nil {
		if err := c.setFirstLevel(ctx, h.subject); err != nil {
			return Registration{}, h.levelError(err)
		}
	}

	// Readers decode with what the id stands for, and a registry may answer with a schema that it deems the same.
	stored, err := c.fetch(ctx, Ref{ID: id})
	if err != nil {
		return Registration{}, fmt.Errorf("read back %s: %w", h.contract.File, err)
	}
	if !evolve.SameEncoding(stored, h.contract.Schema) {
		return Registration{}, &RefusedError{Schema: h.contract.File, Reason: fmt.Sprintf(
			"the registry takes it for schema %d, whose bytes differ; keep the order of fields, symbols and branches that subject %q has", id, h.subject)}
	}
	// Another producer may have registered meanwhile, and the registry enforces only Avro's rules.
	_, v, err := judge(ctx, c, h.contract, topic)
	if err == nil && len(v.breaks) > 0 {
		err = h.refusal(v.breaks)
	}
	if err != nil {
		return Registration{}, err
	}
	known := slices.ContainsFunc(h.versions, func(v parsedVersion) bool { return v.ID == id })
	return Registration{Subject: h.subject, ID: id, New: !known}, nil
}

// registerError goes by the status, since the codes in the body differ between registries and their releases.
func (h history) registerError(err error) error {
	switch response := answer(err); response.StatusCode {
	case http.StatusConflict, http.StatusUnprocessableEntity, http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		if response.ErrorCode != sr.ErrOperationNotPermitted.Code { // a read-only mode passes
			return &RefusedError{Schema: h.contract.File, Reason: fmt.Sprintf(
				"the registry refused it for subject %q: %d %.*q", h.subject, response.StatusCode, maxQuoted, response.Error())}
		}
	}
	return outage(fmt.Sprintf("register %s under subject %q", h.contract.File, h.subject), err)
}

// setFirstLevel sets the level of a new subject, unless someone has chosen one for it.
func (c *Client) setFirstLevel(ctx context.Context, subject string) error {
	level, err := c.ownLevel(ctx, subject)
	if level != "" {
		// Apicurio answers with its default for a subject with no level, so ask what a subject that cannot exist gets.
		if fallback, _ := c.ownLevel(ctx, subject+"-"+rand.Text()); fallback != level {
			return nil
		}
	}
	if err == nil {
		err = c.api.Do(ctx, http.MethodPut, "/config/"+url.PathEscape(subject), map[string]string{"compatibility": newSubjectLevel}, nil)
	}
	if answer(err).StatusCode == http.StatusForbidden {
		slog.WarnContext(ctx, "the registry's credentials may not set a level, so the new subject has the registry's default",
			"subject", subject, "wanted", newSubjectLevel)
		return nil
	}
	return err
}

func (h history) levelError(err error) error {
	return outage(fmt.Sprintf("set the level of subject %q", h.subject), err)
}
