package main

import (
	"context"
	"log/slog"

	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/serve"
	"github.com/postern/postern/schemas/registry"
)

type registryCmd struct {
	Database connect.Database `embed:""`
	Listen   string           `default:"127.0.0.1:8081" placeholder:"HOST:PORT" help:"Address to serve on (default ${default}). Any but loopback needs credentials."`
	Access   serve.Access     `embed:""`
}

func (c *registryCmd) Run(ctx context.Context, log *slog.Logger) error {
	server, err := c.Access.Listen(ctx, c.Listen)
	if err != nil {
		return err
	}
	defer server.Close()
	pool, err := c.Database.Pool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	handler, err := registry.New(ctx, pool, log)
	if err != nil {
		return err
	}
	log.InfoContext(ctx, "registry is serving", "url", server.URL)
	return server.Run(ctx, handler, log)
}
