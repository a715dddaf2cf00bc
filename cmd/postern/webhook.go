package main

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/webhook"
)

type webhookCmd struct {
	Database connect.Database `embed:""`
	Kafka    connect.Kafka    `embed:""`
	Registry connect.Registry `embed:""`

	Source      string        `required:"" placeholder:"NAME" help:"Producer whose events to send. Any other's are skipped."`
	SigningKey  string        `required:"" placeholder:"FILE" help:"The webhook's own private key, made for --source. A replaced file applies without a restart."`
	Trust       string        `required:"" placeholder:"FILE" help:"Trust file that lists the relay's key."`
	Topics      []string      `name:"topic" required:"" placeholder:"TOPIC" help:"Topics to read."`
	Endpoints   []string      `name:"endpoint" required:"" placeholder:"NAME=URL" help:"Receivers. Progress is kept under NAME, and a new name starts at the earliest event."`
	OnlyTypes   []string      `placeholder:"TYPE" help:"Send only these event types."`
	Concurrency int           `default:"32" help:"Most open requests to one endpoint."`
	Timeout     time.Duration `default:"10s" help:"Time limit of one request."`
	Attempts    int           `default:"20" help:"Tries before an event that is answered 404 or 500 is parked."`
	Listen      string        `placeholder:"HOST:PORT" help:"Serve /metrics, /healthz and /readyz here."`
	TLS         connect.TLS   `embed:"" prefix:"endpoint-" group:"Endpoint security"`
}

func (c *webhookCmd) Run(ctx context.Context, log *slog.Logger) error {
	config, err := c.config(ctx, log)
	if err != nil {
		return err
	}
	pool, err := c.Database.Pool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	return webhook.Run(ctx, pool, config)
}

func (c *webhookCmd) config(ctx context.Context, log *slog.Logger) (config webhook.Config, err error) {
	config = webhook.Config{
		Source: c.Source, Topics: c.Topics, Types: c.OnlyTypes,
		Concurrency: c.Concurrency, Timeout: c.Timeout, Attempts: c.Attempts, Listen: c.Listen, Log: log,
	}
	for _, text := range c.Endpoints {
		name, address, named := strings.Cut(text, "=")
		if !named || name == "" || strings.ContainsAny(name, "/@?") { // an unnamed URL, which errors must not repeat
			return config, cli.Usagef("--endpoint takes NAME=URL, such as billing=https://billing.example/events; write a comma in a URL as %%2C")
		}
		url, err := connect.HTTPURL("--endpoint "+name, address)
		if err != nil {
			return config, err
		}
		config.Endpoints = append(config.Endpoints, webhook.Endpoint{Name: name, URL: url.String()})
	}
	if config.Kafka.Options, err = c.Kafka.Options(ctx); err != nil {
		return config, err
	}
	if config.Kafka.RegistryOptions, err = c.Registry.Options(); err != nil {
		return config, err
	}
	if config.TLS, err = c.TLS.Config("--endpoint-"); err != nil {
		return config, err
	}
	key, err := keys.LoadFile(c.SigningKey, c.Source)
	if err != nil {
		return config, err
	}
	config.Key = key.Key
	go key.Follow(ctx, log)
	config.Trust, err = consumer.LoadTrust(c.Trust)
	return config, err
}
