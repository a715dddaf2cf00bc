package registry

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	avroType = "AVRO"
	latest   = -1
)

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

type metadata struct {
	Tags       map[string][]string `json:"tags,omitempty"`
	Properties map[string]string   `json:"properties,omitempty"`
	Sensitive  []string            `json:"sensitive,omitempty"`
}

// entry is a schema under a subject, as the API takes and gives it.
type entry struct {
	Subject    string      `json:"subject,omitempty"`
	Version    int32       `json:"version,omitempty"`
	Deleted    bool        `json:"deleted,omitempty"`
	ID         int32       `json:"id"`
	GUID       uuid.UUID   `json:"guid"`
	Type       string      `json:"schemaType"`
	Text       string      `json:"schema"`
	References []reference `json:"references,omitempty"`
	Metadata   *metadata   `json:"metadata,omitempty"`
}

// store reads and writes through the pool, or through a writer's transaction.
type store struct {
	db interface {
		Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
		Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	}
}

// entries returns the versions that meet a condition, soft-deleted ones included, by subject and version.
func (s store) entries(ctx context.Context, condition string, args ...any) ([]entry, error) {
	rows, _ := s.db.Query(ctx, `SELECT subject, version, deleted, id, guid, '`+avroType+`', text, refs, metadata
		FROM postern_registry.versions JOIN postern_registry.schemas ON id = schema_id
		WHERE `+condition+` ORDER BY subject, version`, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[entry])
}

// history returns a subject's versions, oldest first.
func (s store) history(ctx context.Context, subject string) ([]entry, error) {
	return s.entries(ctx, "subject = $1", subject)
}

// version returns one version or the latest, and says which of subject and version is missing.
func (s store) version(ctx context.Context, subject string, number int32, withDeleted bool) (entry, error) {
	found, err := s.entries(ctx, `subject = $1 AND version = (SELECT max(version) FROM postern_registry.versions
		WHERE subject = $1 AND $2 IN (version, -1) AND (NOT deleted OR $3))`, subject, number, withDeleted)
	if err != nil || len(found) > 0 {
		return first(found), err
	}
	others, err := column[int32](ctx, s, "SELECT version FROM postern_registry.versions WHERE subject = $1 AND (NOT deleted OR $2) LIMIT 1",
		subject, withDeleted)
	switch {
	case err != nil:
		return entry{}, err
	case len(others) == 0:
		return entry{}, noSubject(subject)
	default:
		return entry{}, refuse(codeNoVersion, "Version %d of subject %q not found", number, subject)
	}
}

// referrers returns the versions whose schemas refer to e.
func (s store) referrers(ctx context.Context, e entry) ([]entry, error) {
	return s.entries(ctx, "refs @> jsonb_build_array(jsonb_build_object('subject', $1::text, 'version', $2::int))", e.Subject, e.Version)
}

func (s store) exec(ctx context.Context, sql string, args ...any) error {
	_, err := s.db.Exec(ctx, sql, args...)
	return err
}

func column[T any](ctx context.Context, s store, sql string, args ...any) ([]T, error) {
	rows, _ := s.db.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

// first returns the zero value of an empty list.
func first[T any](list []T) (item T) {
	if len(list) > 0 {
		return list[0]
	}
	return item
}

func keep(entries []entry, shown func(deleted bool) bool) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !shown(e.Deleted) })
}

func live(entries []entry) []entry { return keep(entries, func(deleted bool) bool { return !deleted }) }

func pluck[T any](entries []entry, get func(entry) T) []T {
	values := make([]T, len(entries))
	for i, e := range entries {
		values[i] = get(e)
	}
	return values
}

func numbers(entries []entry) []int32 {
	return pluck(entries, func(e entry) int32 { return e.Version })
}
