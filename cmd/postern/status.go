package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/cli"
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

func printStatus(out cli.Output, snap *pipeline.Snapshot) {
	for _, table := range snap.Tables() {
		if len(table.Rows) > 0 {
			header := strings.Split(strings.ToUpper(strings.Join(table.Columns, "\n")), "\n")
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
		fmt.Fprintln(out, "Nothing needs attention.")
	}
}
