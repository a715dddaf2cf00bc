// Package console is the read-only web console. Its pages are rendered on the server, and work without scripts.
// Whoever serves it guards it; see package serve.
package console

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/pipeline"
)

// policy allows only the console's own files, so that text which slipped its escaping could still do nothing.
const policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed pages static
var files embed.FS

// Config describes a console.
type Config struct {
	Sources  *pipeline.Sources
	Interval time.Duration // between two readings of the pipeline
	Log      *slog.Logger
}

// Console is an http.Handler. It has something to show only while Run runs.
type Console struct {
	Config
	routes    *http.ServeMux
	pages     map[string]*template.Template
	history   *history
	catalogue *catalogue
}

// New returns a console, without connecting.
func New(config Config) *Console {
	c := &Console{
		Config: config, routes: http.NewServeMux(), pages: map[string]*template.Template{},
		history: newHistory(), catalogue: newCatalogue(config.Sources.Registry),
	}
	functions := template.FuncMap{
		"text": display.Text, "number": display.Number[int64], "count": display.Count[int], "age": display.Age, "link": link,
	}
	for _, name := range []string{"pipeline", "catalogue", "contract", "check", "parked", "missing"} {
		c.pages[name] = template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "pages/layout.html", "pages/"+name+".html"))
	}
	c.routes.HandleFunc("GET /{$}", c.servePipeline)
	c.routes.HandleFunc("GET /contracts", c.serveCatalogue)
	c.routes.HandleFunc("GET /contract", c.serveContract)
	c.routes.HandleFunc("GET /check", c.serveCheck)
	c.routes.HandleFunc("POST /check", c.serveCheck)
	c.routes.HandleFunc("GET /parked", c.serveParked)
	c.routes.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "private, max-age=300")
		http.ServeFileFS(w, r, files, "static/"+path.Base(r.PathValue("file")))
	})
	c.routes.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		c.fail(w, http.StatusNotFound, "There is no such page.")
	})
	return c
}

// Run keeps the console's readings current until ctx ends.
func (c *Console) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.catalogue.run(ctx) })
	for ctx.Err() == nil {
		c.history.add(c.Sources.Take(ctx))
		select {
		case <-ctx.Done():
		case <-time.After(c.Interval):
		}
	}
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	c.routes.ServeHTTP(w, r)
}

// frame is what the layout needs of every page.
type frame struct {
	Title   string
	Section string // the entry of the navigation that is current
}

// render writes a page whole or not at all. data embeds a frame.
func (c *Console) render(w http.ResponseWriter, status int, page string, data any) {
	var html bytes.Buffer
	if err := c.pages[page].Execute(&html, data); err != nil {
		c.Log.Error("cannot render a page", "page", page, "cause", err)
		http.Error(w, "This page cannot be shown; the console's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // fails only when the reader has gone
}

func (c *Console) fail(w http.ResponseWriter, status int, message string) {
	c.render(w, status, "missing", struct {
		frame
		Message string
	}{frame{Title: http.StatusText(status)}, message})
}

// link returns a page's address with those of the named values that are not empty.
func link(page string, pairs ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	return (&url.URL{Path: page, RawQuery: query.Encode()}).String()
}
