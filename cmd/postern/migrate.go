package main

import (
	"context"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/migrate"
)

type migrateCmd struct {
	Database connect.Database `embed:""`
	For      string           `enum:"producer,consumer,both" default:"both" help:"Whose tables to make: producer, consumer or both."`
	Print    bool             `help:"Print the SQL for an owner to run, and connect to nothing."`
}

func (c *migrateCmd) Run(ctx context.Context, out cli.Output) error {
	parts := map[string][]ddl.Part{"producer": ddl.Producer, "consumer": ddl.Consumer, "both": ddl.All}[c.For]
	if c.Print {
		out.Printf("%s", ddl.Script(parts...))
		return nil
	}
	config, err := c.Database.Config()
	if err != nil {
		return err
	}
	if err := migrate.Apply(ctx, config.ConnConfig, parts...); err != nil {
		return err
	}
	out.Printf("Schema postern is up to date.\n")
	return nil
}
