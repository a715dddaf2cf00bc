// Package monitor serves the metrics and health of a long-running command.
package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/serve"
)

// mount adds /metrics, /healthz and /readyz. An outage fails only the last, since a restart would not mend it.
func mount(mux *http.ServeMux, ready func() error, own ...prometheus.Collector) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(own...)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		ok(w, r)
	})
}

// Beside calls run, and serves metrics and health on address until it returns. With no address it only calls run.
func Beside(ctx context.Context, address string, log *slog.Logger, run func(context.Context) error,
	ready func() error, own ...prometheus.Collector,
) error {
	if address == "" {
		return run(ctx)
	}
	listener, err := serve.Listen(ctx, address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mount(mux, ready, own...)
	log.Info("serving metrics and health", "address", listener.Addr())
	group, ctx := errgroup.WithContext(ctx)
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return serve.Run(serving, listener, mux, log) })
	group.Go(func() error {
		defer stop()
		return run(ctx)
	})
	return group.Wait()
}
