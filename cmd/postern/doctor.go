package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/debezium"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/doctor"
)

type doctorCmd struct {
	sourceFlags
	For  doctor.Side `enum:",producer,consumer,both" default:"" placeholder:"SIDE" help:"Check the database and its role for a producer's relay, a consumer, or both (default: by its tables)."`
	JSON bool        `help:"Print JSON."`

	Table          string `group:"As given to the relay" placeholder:"SCHEMA.NAME" help:"Outbox table (default: postern.outbox)."`
	DebeziumConfig string `group:"As given to the relay" placeholder:"FILE" help:"Debezium connector to stand in for. It names the database, tables, slot and publication."`
	Slot           string `group:"As given to the relay" placeholder:"NAME" help:"Replication slot (default: the one that serves the table)."`
	Publication    string `group:"As given to the relay" placeholder:"NAME" help:"Publication of the table."`
	NoRegister     bool   `group:"As given to the relay" help:"The contracts must be registered already."`
	NoCreateTopics bool   `group:"As given to the relay" help:"The topics must exist already."`
}

func (c *doctorCmd) Run(ctx context.Context, out cli.Output) error {
	config := doctor.Config{
		For: c.For, Table: c.Table, Slot: c.Slot, Publication: c.Publication, NoRegister: c.NoRegister, NoCreateTopics: c.NoCreateTopics,
		Broker: cmp.Or(c.Kafka.Brokers...),
	}
	if c.DebeziumConfig != "" {
		if err := c.useConnector(&config); err != nil {
			return err
		}
	}
	first, _, _ := strings.Cut(c.Registry.URL, ",")
	if address, err := connect.HTTPURL("--registry", first); err == nil { // else none was given
		address.User = nil
		config.RegistryURL = strings.TrimRight(address.String(), "/")
	}
	sources, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer sources.Close()
	var report doctor.Report
	if c.JSON {
		report = doctor.Run(ctx, sources, config, func(doctor.Check) {})
		err = guarded(out).JSON(report)
	} else {
		page := doctorPage{out: out, counts: map[doctor.Status]int{}}
		report = doctor.Run(ctx, sources, config, page.print)
		out.Printf("\n%d ok, %s, %d failed.\n", page.counts[doctor.OK], display.Count(page.counts[doctor.Warning], "warning"), page.counts[doctor.Failed])
	}
	if !report.OK {
		return errors.New("some checks failed")
	}
	return err
}

// useConnector takes from the connector's file what the flags leave open, as the relay does.
func (c *doctorCmd) useConnector(config *doctor.Config) error {
	if len(c.Database) > 1 || c.Table != "" {
		return cli.Usagef("--debezium-config names the tables of one database, so it takes no --table and one --database at most")
	}
	connector, err := debezium.Load(c.DebeziumConfig, debezium.Flags{
		Database: connect.Database{URL: cmp.Or(c.Database...), PasswordFile: cmp.Or(c.DatabasePasswordFile...)},
		Registry: c.Registry, Slot: c.Slot, Publication: c.Publication,
	})
	if err != nil {
		return err
	}
	c.Database = []string{connector.Database.URL}
	config.Connector, config.Slot, config.Publication = connector, connector.Slot, connector.Publication
	return nil
}

// doctorPage prints checks as they come, under the name of their part.
type doctorPage struct {
	out    cli.Output
	part   string
	counts map[doctor.Status]int
}

func (p *doctorPage) print(check doctor.Check) {
	if check.Part != p.part {
		p.part = check.Part
		p.out.Printf("%s\n", display.Text(p.part))
	}
	p.counts[check.Status]++
	p.out.Printf("  %-8s %s", check.Status, display.Text(check.Name))
	if check.Status != doctor.OK {
		p.out.Printf(": %s\n           fix: %s", display.Text(strings.Join(strings.Fields(check.Problem), " ")), display.Text(check.Fix))
	}
	p.out.Printf("\n")
}
