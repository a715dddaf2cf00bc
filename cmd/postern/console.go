package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/console"
	"github.com/postern/postern/internal/monitor"
	"github.com/postern/postern/internal/serve"
)

type consoleCmd struct {
	sourceFlags
	Listen        string        `default:"127.0.0.1:8080" placeholder:"HOST:PORT" help:"Address to serve on (default ${default}). Any but loopback needs credentials."`
	MonitorListen string        `placeholder:"HOST:PORT" help:"Serve /metrics, /healthz and /readyz here, with no credentials."`
	Interval      time.Duration `default:"5s" help:"Time between two readings of the pipeline."`
	Access        serve.Access  `embed:""`
}

func (c *consoleCmd) Run(ctx context.Context, log *slog.Logger) error {
	if c.Interval < time.Second {
		return cli.Usagef("--interval must be at least 1s")
	}
	sources, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer sources.Close()
	server, err := c.Access.Listen(ctx, c.Listen)
	if err != nil {
		return err
	}
	defer server.Close()
	pages := console.New(console.Config{Sources: sources, Interval: c.Interval, Log: log})
	go pages.Run(ctx)
	log.InfoContext(ctx, "console is serving", "url", server.URL)
	run := func(ctx context.Context) error { return server.Run(ctx, pages, log) }
	return monitor.Beside(ctx, c.MonitorListen, log, run, pages.Ready, pages)
}
