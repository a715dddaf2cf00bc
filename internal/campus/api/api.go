// Package api gives the campus services one kind of JSON API: a bearer token, limits, and errors as
// application/problem+json.
package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"
)

const requestTimeout = 10 * time.Second

// Route is one operation.
type Route struct {
	Pattern string // as for http.ServeMux, with a method
	serve   func(http.ResponseWriter, *http.Request) error
}

// Handle makes a route of a function that returns a status and a body. An error that is a *Problem goes
// to the caller; any other goes to the log.
func Handle[T any](pattern string, answer func(*http.Request) (int, T, error)) Route {
	return Route{pattern, func(w http.ResponseWriter, r *http.Request) error {
		status, body, err := answer(r)
		if err == nil {
			write(w, status, "application/json", body)
		}
		return err
	}}
}

// API is a service's routes and their description.
type API struct {
	Routes  []Route
	OpenAPI []byte
}

// Handler serves the routes to callers that have the token, and /openapi.yaml to anyone.
func (a API) Handler(token string, log *slog.Logger) http.Handler {
	mux, allowed := http.NewServeMux(), map[string][]string{}
	handle := func(pattern string, handler http.HandlerFunc) {
		method, path, _ := strings.Cut(pattern, " ")
		allowed[path] = append(allowed[path], method)
		mux.Handle(pattern, handler)
	}
	handle("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(a.OpenAPI) // fails only when the caller has gone
	})
	for _, route := range a.Routes {
		handle(route.Pattern, traced(route.Pattern, route.guarded(token, log)))
	}
	for path, methods := range allowed {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			allow := strings.Join(methods, ", ")
			w.Header().Set("Allow", allow)
			Problemf(http.StatusMethodNotAllowed, "this path takes %s", allow).send(w)
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		Problemf(http.StatusNotFound, "there is no such path; /openapi.yaml lists them").send(w)
	})
	return mux
}

func (route Route) guarded(token string, log *slog.Logger) http.HandlerFunc {
	want := sha256.Sum256([]byte(token))
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(given))
		if !strings.EqualFold(scheme, "Bearer") || given == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			Problemf(http.StatusUnauthorized, "send this service's token as `Authorization: Bearer TOKEN`").send(w)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, MaxBodyBytes)
		err := route.serve(w, r.WithContext(ctx))
		if problem, ok := errors.AsType[*Problem](err); ok {
			problem.send(w)
		} else if err != nil {
			log.Error("request failed", "route", route.Pattern, "error", err)
			w.Header().Set("Retry-After", "1")
			Problemf(http.StatusServiceUnavailable, "the service could not finish the request; send it again").send(w)
		}
	}
}

func write[T any](w http.ResponseWriter, status int, contentType string, body T) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the caller has gone
}
