// Package webhook sends a producer's events from Kafka to URLs, as signed JSON callbacks.
//
// Each endpoint is a consumer of its own, named webhook.SOURCE.NAME, with its own position, inbox,
// parked events and connections. So a dead endpoint delays no other, and the consumer's commands apply.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/monitor"
)

// Config describes a webhook. A field that has a default takes it when zero.
type Config struct {
	Source    string               // the producer whose events are sent; any other's are skipped
	Key       func() *keys.Private // gives the key to sign each callback with
	Trust     *consumer.Trust      // verifies the records
	Topics    []string
	Types     []string // by default, all
	Endpoints []Endpoint
	Kafka     consumer.KafkaConfig

	Concurrency int           // the most open requests to one endpoint; 32 by default
	Timeout     time.Duration // of one request; 10 seconds by default
	Attempts    int           // before an event that is answered 404 or 500 is parked; 20 by default
	TLS         *tls.Config
	Listen      string // where to serve metrics and health, if anywhere
	Log         *slog.Logger
}

// An Endpoint is a receiver. Its progress is stored under its name, so its URL may change.
type Endpoint struct{ Name, URL string }

type webhook struct {
	config    *Config
	client    *http.Client
	endpoints []*endpoint
}

// Run sends until ctx ends. It keeps its state in pool's database, which has a consumer's tables, and
// gives each endpoint a pool with the same settings. An endpoint that cannot go on, as when Kafka has
// dropped the events that it missed, stops alone; Run returns its error once all have ended.
func Run(ctx context.Context, pool *pgxpool.Pool, config Config) error {
	w, err := newWebhook(ctx, pool, config)
	if err != nil {
		return err
	}
	return w.run(ctx)
}

func newWebhook(ctx context.Context, pool *pgxpool.Pool, config Config) (*webhook, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.Concurrency = cmp.Or(config.Concurrency, 32)
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	config.Attempts = cmp.Or(config.Attempts, 20)
	config.Log = cmp.Or(config.Log, slog.Default())
	w := &webhook{config: &config, client: &http.Client{
		Timeout:       config.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, ForceAttemptHTTP2: true,
			IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: config.Concurrency * len(config.Endpoints),
		},
	}}
	for _, target := range config.Endpoints {
		e, err := newEndpoint(ctx, pool.Config(), &config, target, w.client)
		if err != nil {
			w.close()
			return nil, fmt.Errorf("endpoint %q: %w", target.Name, err)
		}
		w.endpoints = append(w.endpoints, e)
	}
	return w, nil
}

func (c *Config) check() error {
	switch {
	case c.Source == "" || c.Key == nil || len(c.Topics) == 0 || len(c.Endpoints) == 0:
		return errors.New("a webhook needs a source, a signing key, a topic and an endpoint")
	case c.Concurrency < 0 || c.Timeout < 0 || c.Attempts < 0:
		return errors.New("a webhook's concurrency, timeout and attempts cannot be negative")
	}
	for _, topic := range c.Topics {
		if err := contract.CheckTopic(topic); err != nil {
			return err
		}
	}
	for i, e := range c.Endpoints {
		if slices.ContainsFunc(c.Endpoints[:i], func(other Endpoint) bool { return other.Name == e.Name }) {
			return fmt.Errorf("two endpoints are named %q, and would each get only a part of the events", e.Name)
		}
	}
	return nil
}

func (w *webhook) run(ctx context.Context) error {
	defer w.close()
	var metrics []prometheus.Collector
	for _, e := range w.endpoints {
		metrics = append(metrics, e.monitor())
	}
	return monitor.Beside(ctx, w.config.Listen, w.config.Log, w.consume, w.ready, metrics...)
}

// ready fails only when no endpoint makes progress: one receiver's outage must not hold up a deploy.
func (w *webhook) ready() error {
	errs := make([]error, len(w.endpoints))
	for i, e := range w.endpoints {
		if errs[i] = e.monitor().Ready(); errs[i] == nil {
			return nil
		}
	}
	return errors.Join(errs...)
}

func (w *webhook) consume(ctx context.Context) error {
	errs := make([]error, len(w.endpoints))
	var running sync.WaitGroup
	for i, e := range w.endpoints {
		running.Go(func() {
			if errs[i] = e.consumer.Run(ctx, w.config.Kafka); errs[i] != nil {
				e.stopped.Store(new(errs[i].Error()))
				e.config.Log.Error("an endpoint has stopped", "endpoint", e.name, "error", errs[i])
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func (w *webhook) close() {
	w.client.CloseIdleConnections()
	for _, e := range w.endpoints {
		e.pool.Close()
	}
}
