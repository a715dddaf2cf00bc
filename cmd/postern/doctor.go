package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/doctor"
)

type doctorCmd struct {
	sourceFlags
	For  doctor.Side `enum:",producer,consumer,both" default:"" placeholder:"SIDE" help:"Check the database and its role for a producer's relay, a consumer, or both (default: by its tables)."`
	JSON bool        `help:"Print JSON."`

	Table          string `group:"As given to the relay" placeholder:"SCHEMA.NAME" help:"Outbox table (default: postern.outbox)."`
	Slot           string `group:"As given to the relay" placeholder:"NAME" help:"Replication slot (default: the one that serves the table)."`
	Publication    string `group:"As given to the relay" placeholder:"NAME" help:"Publication of the table."`
	NoRegister     bool   `group:"As given to the relay" help:"The contracts must be registered already."`
	NoCreateTopics bool   `group:"As given to the relay" help:"The topics must exist already."`
}

func (c *doctorCmd) Run(ctx context.Context, out cli.Output) error {
	sources, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer sources.Close()
	config := doctor.Config{
		For: c.For, Table: c.Table, Slot: c.Slot, Publication: c.Publication, NoRegister: c.NoRegister, NoCreateTopics: c.NoCreateTopics,
		Broker: cmp.Or(c.Kafka.Brokers...),
	}
	first, _, _ := strings.Cut(c.Registry.URL, ",")
	if address, err := connect.HTTPURL("--registry", first); err == nil { // else none was given
		address.User = nil
		config.RegistryURL = strings.TrimRight(address.String(), "/")
	}
	report := doctor.Run(ctx, sources, config)
	if c.JSON {
		err = guarded(out).JSON(report)
	} else {
		printDoctor(out, report)
	}
	if !report.OK {
		return errors.New("some checks failed")
	}
	return err
}

func printDoctor(out cli.Output, report doctor.Report) {
	var part string
	counts := map[doctor.Status]int{}
	for _, check := range report.Checks {
		if check.Part != part {
			part = check.Part
			out.Printf("%s\n", display.Text(part))
		}
		counts[check.Status]++
		out.Printf("  %-8s %s", check.Status, display.Text(check.Name))
		if check.Status != doctor.OK {
			out.Printf(": %s\n           fix: %s", display.Text(strings.Join(strings.Fields(check.Problem), " ")), display.Text(check.Fix))
		}
		out.Printf("\n")
	}
	out.Printf("\n%d ok, %s, %d failed.\n", counts[doctor.OK], display.Count(counts[doctor.Warning], "warning"), counts[doctor.Failed])
}
