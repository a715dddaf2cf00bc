// Package registrytest gives a test its own embedded schema registry.
package registrytest

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas/registry"
)

// Start serves an empty registry on a new database until the test ends, and returns its URL.
func Start(t testing.TB) string {
	t.Helper()
	return Serve(t, Handler(t, rig.Database(t)))
}

// Handler returns a registry on the given database, for a test that wraps it to inject faults.
func Handler(t testing.TB, database string) http.Handler {
	t.Helper()
	handler, err := registry.New(t.Context(), rig.Pool(t, database), slog.New(slog.DiscardHandler))
	rig.Check(t, err)
	return handler
}

// Serve serves a handler on loopback until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
