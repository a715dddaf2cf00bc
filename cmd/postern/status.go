package main

import (
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/pipeline"
)

type statusCmd struct {
	sourceFlags
	JSON bool `help:"Print JSON."`
}

func (c *statusCmd) Run(ctx context.Context, out cli.Output) error {
	sources, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer sources.Close()
	for i, pool := range sources.Databases {
		sources.Flags = append(sources.Flags, repeatFlags(c.database(i), pool))
	}
	snap := sources.Take(ctx)
	if c.JSON {
		err = guarded(out).JSON(snap)
	} else {
		printStatus(out, snap)
	}
	if slices.ContainsFunc(snap.Problems, func(p pipeline.Problem) bool { return p.Level == pipeline.Down }) {
		return errors.New("not every part could be read")
	}
	return err
}

// repeatFlags reaches a database as this command did: by the same role, with the same TLS, and with no secret shown.
func repeatFlags(given connect.Database, pool *pgxpool.Pool) (flags string) {
	if given.URL != os.Getenv("POSTERN_DATABASE") { // else the next command finds it there, with its password
		address, _ := url.Parse(pipeline.NameDatabase(pool).Address) // it was made as a URL
		query := address.Query()
		if written, err := url.Parse(given.URL); err == nil {
			for name, values := range written.Query() {
				if strings.HasPrefix(name, "ssl") && name != "sslpassword" {
					query[name] = values
				}
			}
		}
		address.User, address.RawQuery = url.User(pool.Config().ConnConfig.User), query.Encode()
		flags = "--database " + display.Word(address.String())
	}
	if given.PasswordFile != "" {
		flags += " --database-password-file " + display.Word(given.PasswordFile)
	}
	return strings.TrimSpace(flags)
}

func printStatus(out cli.Output, snap *pipeline.Snapshot) {
	for _, table := range snap.Tables() {
		if len(table.Rows) > 0 {
			var header []string
			for _, column := range table.Columns {
				header = append(header, strings.ToUpper(column))
			}
			display.Table(out, append([][]string{header}, table.Rows...))
			out.Printf("\n")
		}
	}
	for _, p := range snap.Problems {
		out.Printf("%-8s %s\n", p.Level, display.Text(p.Text))
		if p.Command != "" {
			out.Printf("         %s\n", p.Command)
		}
	}
	if len(snap.Problems) == 0 {
		out.Printf("Nothing needs attention.\n")
	}
}
