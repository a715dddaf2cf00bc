// Command campus runs an example application of Postern: three services that book rooms, open doors and
// post notices.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/local"
	"github.com/postern/postern/internal/monitor"
)

type commands struct {
	cli.Logging `embed:""`

	Up           upCmd           `cmd:"" help:"Start the whole campus on this machine, with its own Postgres, broker and registry."`
	Setup        setupCmd        `cmd:"" help:"Make the databases, roles, tables, keys and tokens. Safe to repeat."`
	Reservations reservationsCmd `cmd:"" help:"Serve the API that books, confirms and cancels rooms."`
	Access       accessCmd       `cmd:"" help:"Keep door grants, and answer whether a door may open."`
	Notices      noticesCmd      `cmd:"" help:"Put bookings on a board, and publish that they are there."`
}

func main() {
	var c commands
	ctx := context.Background()
	flush := monitor.Tracing(ctx, "campus")
	code := cli.Main(ctx, cli.Program{
		Name:     "campus",
		About:    "The campus is an example application of Postern: it books rooms, opens doors and posts notices.",
		Commands: &c,
		Logging:  &c.Logging,
	}, os.Args[1:], os.Stdout, os.Stderr)
	flush()
	os.Exit(code)
}

type upCmd struct {
	local.Config `embed:""`
}

func (c *upCmd) Run(ctx context.Context, out cli.Output) error { return local.Up(ctx, c.Config, out) }

type setupCmd struct {
	Database connect.Database `embed:""`
	Dir      string           `required:"" placeholder:"DIR" help:"Folder for the secrets, with a folder for each program in it."`
}

func (*setupCmd) Help() string { return "--database must be a superuser's." }

func (c *setupCmd) Run(ctx context.Context, log *slog.Logger) error {
	admin, err := c.Database.Config()
	if err != nil {
		return err
	}
	if err := setup.Run(ctx, admin.ConnConfig, setup.Dir(c.Dir)); err != nil {
		return err
	}
	log.Info("the campus is set up", "dir", c.Dir)
	return nil
}
