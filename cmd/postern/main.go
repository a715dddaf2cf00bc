// Command postern relays a Postgres outbox to Kafka and manages its contracts, keys and parked events.
package main

import (
	"context"
	"os"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/monitor"
)

type commands struct {
	cli.Logging `embed:""`

	Migrate  migrateCmd  `cmd:"" help:"Create or update Postern's tables and publication. Safe to repeat."`
	Relay    relayCmd    `cmd:"" help:"Send committed outbox rows to Kafka."`
	Registry registryCmd `cmd:"" help:"Serve the embedded schema registry."`
	Schemas  schemasCmd  `cmd:"" help:"Check, compare, register and generate code from contracts."`
	Keys     keysCmd     `cmd:"" help:"Make, rotate and revoke signing keys."`
	Parked   parkedCmd   `cmd:"" help:"List, inspect, retry and discard parked events."`
	Status   statusCmd   `cmd:"" help:"Show the pipeline at a glance."`
	Doctor   doctorCmd   `cmd:"" help:"Check Postgres, Kafka and the registry, and print each fix."`
	Backfill backfillCmd `cmd:"" help:"Have the relay send a range of outbox rows again."`
	Tail     tailCmd     `cmd:"" help:"Print a topic's events as JSON, with each signature's verdict."`
	Webhook  webhookCmd  `cmd:"" help:"Send a topic's events to URLs as signed HTTP callbacks."`
	Console  consoleCmd  `cmd:"" help:"Serve the read-only web console."`
	Consumer consumerCmd `cmd:"" help:"Manage a consumer's position."`
	Erase    eraseCmd    `cmd:"" help:"Remove a key's payloads from Postgres."`
	Version  versionCmd  `cmd:"" help:"Print the version."`

	Completion completionCmd `cmd:"" help:"Print the script for tab completion in bash, zsh or fish."`
}

func main() {
	var c commands
	ctx := context.Background()
	flush := monitor.Tracing(ctx, "postern")
	code := cli.Main(ctx, cli.Program{
		Name:     "postern",
		About:    "Postern carries events from a Postgres transaction to Kafka, and into each consumer once.",
		Commands: &c,
		Logging:  &c.Logging,
	}, os.Args[1:], os.Stdout, os.Stderr)
	flush()
	os.Exit(code)
}
