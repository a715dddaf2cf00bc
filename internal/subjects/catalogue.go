package subjects

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"
)

// pageSize is the most that Confluent and Apicurio list at once, as they are set up by default.
const pageSize = 1000

// Version is one live version of a subject: its number, its id and its text. [Client.Parse] gives its schema.
type Version = sr.SubjectSchema

// Names returns the live subjects in order. It takes a few requests on any registry.
func (c *Client) Names(ctx context.Context) ([]string, error) { return c.names(ctx, "") }

func (c *Client) names(ctx context.Context, prefix string) ([]string, error) {
	names, err := pages(sr.WithParams(ctx, sr.SubjectPrefix(prefix)), c.api.Subjects, func(name string) string { return name })
	if err != nil {
		return nil, outage("list subjects", err)
	}
	slices.Sort(names)
	// Not every registry honours the prefix.
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), nil
}

// Versions returns a subject's live versions, oldest first, and none if there is no such subject.
func (c *Client) Versions(ctx context.Context, subject string) ([]Version, error) {
	numbers, err := c.api.SubjectVersions(ctx, subject)
	if err != nil && !Absent(err) {
		return nil, outage(fmt.Sprintf("list the versions of subject %q", subject), err)
	}
	slices.Sort(numbers)
	versions, err := each(ctx, numbers, func(ctx context.Context, number int) (Version, error) {
		version, err := c.api.SchemaByVersion(ctx, subject, number)
		if err != nil && !Absent(err) {
			return version, outage(fmt.Sprintf("read version %d of subject %q", number, subject), err)
		}
		return version, nil
	})
	return slices.DeleteFunc(versions, func(v Version) bool { return v.Version == 0 }), err // deleted meanwhile
}

// Catalogue is the live versions of every subject, oldest first.
type Catalogue map[string][]Version

// Catalogue reads the whole registry: in a few requests where it can list its schemas, and else subject by subject.
func (c *Client) Catalogue(ctx context.Context) (Catalogue, error) {
	names, err := c.Names(ctx)
	if err != nil {
		return nil, err
	}
	listed, err := pages(ctx, c.api.AllSchemas, func(v Version) sr.SubjectVersion {
		return sr.SubjectVersion{Subject: v.Subject, Version: v.Version}
	})
	if err != nil && answer(err).StatusCode == 0 { // any answer but a list means that the route is not on offer
		return nil, outage("list schemas", err)
	}
	slices.SortFunc(listed, func(a, b Version) int { return cmp.Compare(a.Version, b.Version) })
	catalogue := make(Catalogue, len(names))
	for _, version := range listed {
		if _, live := slices.BinarySearch(names, version.Subject); live {
			catalogue[version.Subject] = append(catalogue[version.Subject], version)
		}
	}
	rest := slices.DeleteFunc(names, func(name string) bool { return catalogue[name] != nil })
	versions, err := each(ctx, rest, c.Versions)
	if err != nil {
		return nil, err
	}
	for i, name := range rest {
		if len(versions[i]) > 0 {
			catalogue[name] = versions[i]
		}
	}
	return catalogue, nil
}

// Level returns the compatibility level in force for a subject, or the registry's default for "".
func (c *Client) Level(ctx context.Context, subject string) (string, error) {
	level, err := c.ownLevel(ctx, subject)
	if err == nil && level == "" && subject != "" {
		return c.Level(ctx, "")
	}
	if err != nil {
		return "", outage(fmt.Sprintf("read the level of subject %q", subject), err)
	}
	return level, nil
}

// ownLevel returns "" for a subject that has no level.
func (c *Client) ownLevel(ctx context.Context, subject string) (string, error) {
	var config struct {
		Level string `json:"compatibilityLevel"`
	}
	path := "/config"
	if subject != "" {
		path += "/" + url.PathEscape(subject)
	}
	if err := c.api.Do(ctx, http.MethodGet, path, nil, &config); err != nil && !Absent(err) {
		return "", err
	}
	return config.Level, nil
}

// pages reads a list until a page brings nothing new, which also ends on a registry that ignores offsets.
func pages[T any, K comparable](ctx context.Context, list func(context.Context) ([]T, error), key func(T) K) ([]T, error) {
	all := map[K]T{}
	for {
		before := len(all)
		page, err := list(sr.WithParams(ctx, sr.Offset(before), sr.Limit(pageSize)))
		if err != nil {
			return nil, err
		}
		for _, item := range page {
			all[key(item)] = item
		}
		if len(all) == before || len(page) > pageSize {
			return slices.Collect(maps.Values(all)), nil
		}
	}
}

// each calls get for all inputs, several at a time.
func each[In, Out any](ctx context.Context, inputs []In, get func(context.Context, In) (Out, error)) ([]Out, error) {
	outputs := make([]Out, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, input := range inputs {
		group.Go(func() (err error) {
			outputs[i], err = get(ctx, input)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return outputs, nil
}
