// Command bench measures Postern beside Debezium, on one Postgres and one Apache Kafka that it starts.
// It prints Markdown tables. docs/performance.md has the method.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/postern/postern/internal/cli"
)

type command struct {
	cli.Logging `embed:""`

	Parts     []string `default:"drain,shapes,latency,consumer,publish,upkeep" enum:"drain,shapes,latency,consumer,publish,upkeep" help:"What to measure."`
	Shapes    []string `help:"Only these shapes."`
	Relays    []string `help:"Only these relays."`
	Runs      int      `default:"3" help:"Timed runs of each measurement, whose median counts."`
	DrainRuns int      `default:"7" help:"The same for the main drains, which are short and vary most."`
	Scale     float64  `default:"1" help:"Multiplies every number of events and every duration."`
	Chart     string   `placeholder:"FILE" help:"Write the drains as an SVG chart."`
}

func main() {
	var c command
	os.Exit(cli.Main(context.Background(), cli.Program{
		Name: "bench", About: "Measure Postern beside Debezium.", Commands: &c, Logging: &c.Logging,
	}, os.Args[1:], os.Stdout, os.Stderr))
}

func (c *command) Run(ctx context.Context, log *slog.Logger, out cli.Output) (err error) {
	w := &world{command: c, ctx: ctx, log: log, out: out}
	defer w.close()
	defer func() {
		if cause := recover(); cause != nil {
			failed, ok := cause.(failure)
			if !ok {
				panic(cause)
			}
			err = failed.error
		}
	}()
	w.start()
	for _, part := range []struct {
		name string
		run  func()
	}{
		{"drain", w.drains},
		{"shapes", w.shapeDrains},
		{"latency", w.latencies},
		{"consumer", w.consumers},
		{"publish", w.publishing},
		{"upkeep", w.upkeep},
	} {
		if slices.Contains(c.Parts, part.name) {
			part.run()
		}
	}
	if c.Chart != "" {
		return os.WriteFile(c.Chart, chart(w.bars), 0o644)
	}
	return nil
}

// failure ends the run from any depth: no measurement is worth anything after an error.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failf(format string, args ...any) { check(fmt.Errorf(format, args...)) }

func chosen(only []string, name string) bool { return len(only) == 0 || slices.Contains(only, name) }
