package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/campus/api"
	"github.com/postern/postern/internal/campus/deliveries"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/monitor"
	"github.com/postern/postern/internal/serve"
)

const minTokenBytes = 16

type serviceFlags struct {
	Database      connect.Database `embed:""`
	Listen        string           `required:"" placeholder:"HOST:PORT" help:"Serve the API here."`
	MonitorListen string           `placeholder:"HOST:PORT" help:"Serve /metrics, /healthz and /readyz here."`
	TokenFile     string           `required:"" placeholder:"FILE" help:"File that holds the API's bearer token."`
	Trust         string           `required:"" placeholder:"FILE" help:"Trust file: whose events to accept."`
}

type eventFlags struct {
	Kafka    connect.Kafka    `embed:""`
	Registry connect.Registry `embed:""`
}

type callbackFlags struct {
	URL      string           `required:"" placeholder:"URL" help:"Address of /callbacks, as its sender writes it."`
	Database connect.Database `embed:""`
}

// service is what the three commands share: an API, and consumers that work beside it.
type service struct {
	serviceFlags
	name  string
	log   *slog.Logger
	token string
	trust *consumer.Trust
	pool  *pgxpool.Pool
	mux   *http.ServeMux

	pools     []*pgxpool.Pool
	consumers []monitor.Consumer
	tasks     []func(context.Context) error
}

func (f serviceFlags) open(ctx context.Context, name string, log *slog.Logger) (s *service, err error) {
	s = &service{serviceFlags: f, name: name, log: log, mux: http.NewServeMux()}
	if s.token, err = setup.ReadSecret(f.TokenFile); err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	if len(s.token) < minTokenBytes {
		return nil, fmt.Errorf("--token-file: a token needs at least %d characters; `campus setup` makes one", minTokenBytes)
	}
	if s.trust, err = consumer.LoadTrust(f.Trust); err != nil {
		return nil, err
	}
	s.pool, err = s.connect(ctx, f.Database)
	return s, err
}

func (s *service) connect(ctx context.Context, database connect.Database) (*pgxpool.Pool, error) {
	config, err := database.Config()
	if err != nil {
		return nil, err
	}
	pool, err := api.Pool(ctx, config)
	if err == nil {
		s.pools = append(s.pools, pool)
	}
	return pool, err
}

func (s *service) close() {
	for _, pool := range s.pools {
		pool.Close()
	}
}

func (s *service) newConsumer(name string, pool *pgxpool.Pool, subscribe func(*consumer.Consumer)) (*consumer.Consumer, error) {
	c, err := consumer.New(pool, consumer.Config{Name: name, Trust: s.trust, Logger: s.log})
	if err != nil {
		return nil, err
	}
	subscribe(c)
	s.consumers = append(s.consumers, monitor.Consumer{Name: name, Stats: c.Stats, DB: pool})
	return c, nil
}

// consume feeds the handlers from Kafka. They get their own pool, so that a backlog starves no request.
func (s *service) consume(ctx context.Context, f eventFlags, subscribe func(*consumer.Consumer)) (err error) {
	var kafka consumer.KafkaConfig
	if kafka.Options, err = f.Kafka.Options(ctx); err != nil {
		return err
	}
	if kafka.RegistryOptions, err = f.Registry.Options(); err != nil {
		return err
	}
	pool, err := s.connect(ctx, s.Database)
	if err != nil {
		return err
	}
	c, err := s.newConsumer(s.name, pool, subscribe)
	s.tasks = append(s.tasks, func(ctx context.Context) error { return c.Run(ctx, kafka) })
	return err
}

// takeCallbacks records delivered notices, under a role that can do nothing else.
func (s *service) takeCallbacks(ctx context.Context, f callbackFlags) error {
	if _, err := connect.HTTPURL("--callbacks-url", f.URL); err != nil {
		return err
	}
	if f.Database.URL == "" {
		return cli.Usagef("--callbacks-database is required: the service's database, as the role %s", setup.Callbacks(s.name))
	}
	pool, err := s.connect(ctx, f.Database)
	if err == nil {
		err = deliveries.CheckRole(ctx, pool)
	}
	if err != nil {
		return fmt.Errorf("--callbacks-database: %w", err)
	}
	c, err := s.newConsumer(setup.Callbacks(s.name), pool, deliveries.Subscribe)
	if err != nil {
		return err
	}
	s.mux.Handle("/callbacks", c.Callbacks(consumer.CallbackConfig{PublicURL: f.URL, MaxBodyBytes: api.MaxBodyBytes}))
	s.tasks = append(s.tasks, c.Maintain)
	return nil
}

// run serves and consumes until ctx ends or a part fails.
func (s *service) run(ctx context.Context, routes api.API) error {
	s.mux.Handle("/", routes.Handler(s.token, s.log))
	listener, err := serve.Listen(ctx, s.Listen)
	if err != nil {
		return err
	}
	s.log.Info("serving the API", "service", s.name, "address", listener.Addr())
	var metrics []prometheus.Collector
	for _, c := range s.consumers {
		metrics = append(metrics, c)
	}
	return monitor.Beside(ctx, s.MonitorListen, s.log, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return serve.Run(ctx, listener, s.mux, s.log) })
		for _, task := range s.tasks {
			group.Go(func() error { return task(ctx) })
		}
		return group.Wait()
	}, s.ready, metrics...)
}

func (s *service) ready() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	err := s.pool.Ping(ctx)
	for _, c := range s.consumers {
		err = errors.Join(err, c.Ready())
	}
	return err
}
