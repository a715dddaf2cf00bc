package registry

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

const (
	maxBodyBytes    = 2 << 20
	maxSubjectBytes = 1000
	requestTimeout  = 20 * time.Second
	mediaType       = "application/vnd.schemaregistry.v1+json"
)

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.Handler{
		"GET /{$}":           reads(s, constant(struct{}{})),
		"GET /contexts":      reads(s, constant([]string{"."})),
		"GET /schemas/types": reads(s, constant([]string{avroType})),

		"GET /schemas":                   reads(s, listSchemas),
		"GET /schemas/ids/{id}":          reads(s, getSchema),
		"GET /schemas/ids/{id}/schema":   reads(s, textOf(getSchema)),
		"GET /schemas/ids/{id}/versions": reads(s, listUses),
		"GET /schemas/ids/{id}/subjects": reads(s, listUsers),
		"GET /schemas/guids/{guid}":      reads(s, getSchema),
		"GET /schemas/guids/{guid}/ids":  reads(s, listIDs),

		"GET /subjects":                                           reads(s, listSubjects),
		"POST /subjects/{subject}":                                reads(s, lookUp),
		"DELETE /subjects/{subject}":                              writes(s, deleteSubject),
		"GET /subjects/{subject}/versions":                        reads(s, listVersions),
		"POST /subjects/{subject}/versions":                       writes(s, register),
		"GET /subjects/{subject}/versions/{version}":              reads(s, getVersion),
		"DELETE /subjects/{subject}/versions/{version}":           writes(s, deleteVersion),
		"GET /subjects/{subject}/versions/{version}/schema":       reads(s, textOf(getVersion)),
		"GET /subjects/{subject}/versions/{version}/referencedby": reads(s, listReferrers),

		"POST /compatibility/subjects/{subject}/versions":           reads(s, checkCompatibility),
		"POST /compatibility/subjects/{subject}/versions/{version}": reads(s, checkCompatibility),

		// Always 404, never 405: newer serializers ask for /associations and fall back on nothing else.
		"/": reads(s, func(c *call) (struct{}, error) {
			return struct{}{}, refuse(codeNoRoute, "No such route: %s %s", c.Method, c.URL.Path)
		}),
	} {
		mux.Handle(pattern, handler)
	}
	for _, setting := range []setting{level, mode} {
		for _, path := range []string{setting.path, setting.path + "/{subject}"} {
			mux.Handle("GET "+path, reads(s, setting.get))
			mux.Handle("PUT "+path, writes(s, setting.put))
			mux.Handle("DELETE "+path, writes(s, setting.reset))
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.EscapedPath(); path != "/" && strings.HasSuffix(path, "/") { // Confluent ignores it, and scripts rely on that
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
		}
		mux.ServeHTTP(w, r)
	})
}

// call is one request, and the store as it sees it.
type call struct {
	*http.Request
	store

	subject string
	body    []byte
}

func constant[T any](answer T) func(*call) (T, error) {
	return func(*call) (T, error) { return answer, nil }
}

func reads[T any](s *server, handle func(*call) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		var answer T
		c, err := s.accept(w, r.WithContext(ctx))
		if err == nil {
			answer, err = handle(c)
		}
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		if err == nil {
			_ = encoder.Encode(answer) // fails only when the caller has gone
			return
		}
		refusal := s.explain(r, err)
		w.WriteHeader(refusal.status())
		_ = encoder.Encode(refusal)
	})
}

// writes answers only after the commit.
func writes[T any](s *server, handle func(*call) (T, error)) http.Handler {
	return reads(s, func(c *call) (answer T, err error) {
		err = s.inTurn(c.Context(), func(tx pgx.Tx) error {
			c.db = tx
			answer, err = handle(c)
			return err
		})
		return answer, err
	})
}

// accept reads the whole body, so that a slow caller never holds the writers' turn.
func (s *server) accept(w http.ResponseWriter, r *http.Request) (*call, error) {
	c := &call{Request: r, store: store{s.pool}, subject: unqualified(r.PathValue("subject"))}
	if r.PathValue("subject") != "" && !isName(c.subject) {
		return nil, refuse(codeBadSubject, "A subject is 1 to %d bytes of UTF-8 without control characters", maxSubjectBytes)
	}
	var err error
	c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, refuse(codeTooLarge, "The request is larger than %d bytes", maxBodyBytes)
	} else if err != nil {
		return nil, refuse(codeBadRequest, "The request's body was cut short")
	}
	return c, nil
}

func (s *server) explain(r *http.Request, err error) *apiError {
	if refusal, ok := errors.AsType[*apiError](err); ok {
		return refusal
	}
	if r.Context().Err() == nil {
		s.log.ErrorContext(r.Context(), "registry request failed", "route", r.Pattern, "error", err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return refuse(codeTimeout, "The registry's database did not answer in time; try again")
	}
	return refuse(codeStore, "The registry's database failed; try again, and see the registry's log")
}

// unqualified drops the marks of the default context and of every context, which are the same here.
func unqualified(subject string) string {
	return strings.TrimPrefix(strings.TrimPrefix(subject, ":.:"), ":*:")
}

func isName(name string) bool {
	return name != "" && len(name) <= maxSubjectBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// flag takes any letter case, since Python sends True.
func (c *call) flag(name string) bool { return strings.EqualFold(c.URL.Query().Get(name), "true") }

// shows applies the flags that ask for soft-deleted entries.
func (c *call) shows() func(deleted bool) bool {
	only, also := c.flag("deletedOnly"), c.flag("deleted")
	return func(deleted bool) bool { return deleted == only || also && !only }
}

// window returns the offset and the limit of a list. A limit below 1 means all.
func (c *call) window() (offset, limit int) {
	offset, _ = strconv.Atoi(c.URL.Query().Get("offset"))
	if limit, _ = strconv.Atoi(c.URL.Query().Get("limit")); limit < 1 {
		limit = math.MaxInt
	}
	return max(offset, 0), limit
}

func page[T any](c *call, all []T) []T {
	offset, limit := c.window()
	all = all[min(offset, len(all)):]
	return append([]T{}, all[:min(limit, len(all))]...) // never null
}

func decode[T any](c *call) (request T, err error) {
	if err := json.Unmarshal(c.body, &request); err != nil {
		return request, refuse(codeBadRequest, "The request's body is not the JSON that this route takes: %v", err)
	}
	return request, nil
}
