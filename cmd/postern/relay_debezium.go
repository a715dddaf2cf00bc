package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/debezium"
	"github.com/postern/postern/relay"
)

// useDebezium completes the configuration of a relay that sends Debezium's bytes.
func (c *relayCmd) useDebezium(ctx context.Context, config *relay.Config) (*debezium.Mapping, error) {
	if c.Contracts != "" || c.SigningKey != "" || c.Table != relay.DefaultTable {
		return nil, cli.Usagef("--debezium-config sends Debezium's own bytes from the tables that its file names, " +
			"so it takes no --contracts, --signing-key or --table; run a second relay for contracts")
	}
	connector, err := debezium.Load(c.DebeziumConfig, debezium.Flags{
		Database: c.Database, Registry: c.Registry, NoRegister: c.NoRegister,
		Slot: c.Slot, Publication: c.Publication, Start: c.Start, Partitions: c.Partitions,
	})
	if err != nil {
		return nil, err
	}
	logFindings(config.Log, connector.Findings)
	config.Source = c.Source
	return connector.Open(ctx, config)
}

// logFindings names settings and never shows a value, which may be a secret.
func logFindings(log *slog.Logger, findings []debezium.Finding) {
	names := map[debezium.Verdict][]string{}
	for _, finding := range findings {
		names[finding.Verdict] = append(names[finding.Verdict], finding.Setting)
	}
	log.Info("used these connector settings", "settings", strings.Join(names[debezium.Used], " "))
	if replaced := names[debezium.Replaced]; replaced != nil {
		log.Info("flags or POSTERN_* variables replace these connector settings", "settings", strings.Join(replaced, " "))
	}
	if ignored := names[debezium.Ignored]; ignored != nil {
		log.Info("ignored these connector settings, which do not matter here", "settings", strings.Join(ignored, " "))
	}
	for _, finding := range findings {
		if finding.Verdict == debezium.NotHonoured {
			log.Warn("cannot honour a connector setting", "setting", finding.Setting, "why", finding.Why)
		}
	}
}
