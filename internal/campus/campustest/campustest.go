// Package campustest calls a campus service's API in tests, and holds each answer to its OpenAPI file.
package campustest

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/consumer/consumertest"
	"github.com/postern/postern/internal/campus/api"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/rig"
)

const token = "test-token"

// Database returns a new database with a service's tables.
func Database(t testing.TB, service string) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(rig.Database(t))
	rig.Check(t, err)
	rig.Check(t, setup.Migrate(t.Context(), config.ConnConfig, service))
	pool, err := api.Pool(context.Background(), config)
	rig.Check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// Inbox returns a way to deliver events to the handlers that subscribe registers.
func Inbox(t testing.TB, pool *pgxpool.Pool, name string, subscribe func(*consumer.Consumer)) *consumertest.Inbox {
	t.Helper()
	c, err := consumer.New(pool, consumer.Config{Name: name, Trust: consumer.TrustUnsigned("test")})
	rig.Check(t, err)
	subscribe(c)
	return consumertest.New(t, c)
}

// Client calls one API.
type Client struct {
	t       testing.TB
	handler http.Handler
	spec    spec
}

// New returns a client of a. It fails the test unless a's routes are those that its OpenAPI file puts
// behind the token, and each refuses a caller without it.
func New(t testing.TB, a api.API) *Client {
	t.Helper()
	c := &Client{t, a.Handler(token, slog.Default()), parseSpec(t, a.OpenAPI)}
	c.spec.checkRoutes(t, a.Routes)
	for _, route := range a.Routes {
		for _, authorization := range []string{"", "Bearer ", "Bearer other", "Basic " + token} {
			if status, _ := c.send(route.Pattern, authorization, ""); status != http.StatusUnauthorized {
				t.Errorf("%s with Authorization %q: status %d", route.Pattern, authorization, status)
			}
		}
	}
	return c
}

// Send makes a request such as "GET /notices", and returns the answer.
func (c *Client) Send(request, body string) (int, string) {
	c.t.Helper()
	return c.send(request, "Bearer "+token, body)
}

// Expect makes a request whose answer must have this status and contain each text.
func (c *Client) Expect(request, body string, status int, texts ...string) string {
	c.t.Helper()
	got, answer := c.Send(request, body)
	if got != status {
		c.t.Errorf("%s %.200s: status %d, want %d: %s", request, body, got, status, answer)
	}
	for _, text := range texts {
		if !strings.Contains(answer, text) {
			c.t.Errorf("%s %.200s: the answer lacks %s: %s", request, body, text, answer)
		}
	}
	return answer
}

// Get decodes the answer of a GET that must succeed.
func Get[T any](c *Client, path string) (answer T) {
	c.t.Helper()
	rig.Check(c.t, json.Unmarshal([]byte(c.Expect("GET "+path, "", http.StatusOK)), &answer))
	return answer
}

func (c *Client) send(request, authorization, body string) (int, string) {
	c.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequestWithContext(c.t.Context(), method, target, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", authorization)
	c.handler.ServeHTTP(w, r)
	c.spec.checkAnswer(c.t, r.Pattern, w)
	return w.Code, w.Body.String()
}
