package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/monitor"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/relay"
)

type relayCmd struct {
	Database connect.Database `embed:""`
	Kafka    connect.Kafka    `embed:""`
	Registry connect.Registry `embed:""`

	Contracts  string `placeholder:"DIR" help:"Folder of .avsc contracts. Changes apply without a restart."`
	Source     string `placeholder:"NAME" help:"Name of this producer, as consumers know it."`
	SigningKey string `placeholder:"FILE" help:"Private key from 'postern keys new'. A replaced file applies without a restart."`
	Unsigned   bool   `help:"Send records with no signature."`
	Listen     string `placeholder:"HOST:PORT" help:"Serve /metrics, /healthz and /readyz here."`

	DebeziumConfig string `placeholder:"FILE" help:"Stand in for the Debezium outbox connector that this JSON or .properties file describes. It needs only --brokers."`

	Table       string        `group:"Outbox" placeholder:"SCHEMA.NAME" default:"postern.outbox" help:"Outbox table (default: ${default})."`
	Slot        string        `group:"Outbox" placeholder:"NAME" help:"Replication slot (default: postern_DATABASE)."`
	Publication string        `group:"Outbox" placeholder:"NAME" help:"Publication of the table (default: postern)."`
	Start       relay.Start   `group:"Outbox" placeholder:"WHERE" enum:",beginning,now" default:"" help:"At the first start on another tool's table, send the rows that it has (beginning) or not (now)."`
	AcceptGap   pgoutput.LSN  `group:"Outbox" placeholder:"POSITION" help:"Go on past the gap that the relay reported at this position."`
	Retention   time.Duration `group:"Outbox" default:"72h" help:"How long delivered rows stay in the outbox."`

	NoRegister     bool  `group:"Topics and subjects" help:"Only look contracts up in the registry."`
	NoCreateTopics bool  `group:"Topics and subjects" help:"Wait for missing topics instead of creating them."`
	Partitions     int32 `group:"Topics and subjects" placeholder:"N" help:"Partitions of the topics that the relay creates (default: 6, or what Debezium would give them)."`
}

func (c *relayCmd) Run(ctx context.Context, log *slog.Logger) error {
	if c.Retention <= 0 || c.Partitions < 0 {
		return cli.Usagef("--retention and --partitions must be positive")
	}
	var running pendingRelay
	return monitor.Beside(ctx, c.Listen, log, func(ctx context.Context) error { return c.run(ctx, log, &running) }, running.Ready, &running)
}

// pendingRelay answers for a relay that does not exist yet: Debezium's settings are resolved against Postgres, which may be down.
type pendingRelay struct{ atomic.Pointer[relay.Relay] }

func (p *pendingRelay) Ready() error {
	if r := p.Load(); r != nil {
		return r.Ready()
	}
	return errors.New("starting")
}

func (p *pendingRelay) Describe(chan<- *prometheus.Desc) {}

func (p *pendingRelay) Collect(out chan<- prometheus.Metric) {
	if r := p.Load(); r != nil {
		r.Collect(out)
	}
}

func (c *relayCmd) run(ctx context.Context, log *slog.Logger, running *pendingRelay) error {
	config := relay.Config{
		Slot: c.Slot, Publication: c.Publication, Start: c.Start, AcceptGap: c.AcceptGap, Retention: c.Retention,
		NoCreateTopics: c.NoCreateTopics, Partitions: c.Partitions, Log: log,
	}
	var err error
	if config.Kafka, err = c.Kafka.Options(ctx); err != nil {
		return err
	}
	if c.DebeziumConfig != "" {
		mapping, err := c.useDebezium(ctx, &config)
		if err != nil && ctx.Err() != nil {
			return nil //nolint:nilerr // told to stop while waiting for Postgres
		} else if err != nil {
			return err
		}
		defer mapping.Close()
	} else if err := c.useContracts(ctx, &config); err != nil {
		return err
	}
	// The heap is a few large buffers that are used again, which are cheap to collect often and costly to double.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(20)
	}
	r, err := relay.New(config)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	running.Store(r)
	return r.Run(ctx)
}

// useContracts completes the configuration of a relay that encodes and signs.
func (c *relayCmd) useContracts(ctx context.Context, config *relay.Config) (err error) {
	switch {
	case c.Contracts == "" || c.Source == "":
		return cli.Usagef("the relay needs --contracts and --source")
	case c.Unsigned == (c.SigningKey != ""):
		return cli.Usagef("give either --signing-key, with a key from `postern keys new`, or --unsigned")
	}
	config.Source, config.Tables = c.Source, []string{c.Table}
	if config.Database, err = c.Database.Config(); err != nil {
		return err
	}
	options, err := c.Registry.Options()
	if err != nil {
		return err
	}
	registry, err := subjects.New(options...)
	if err != nil {
		return err
	}
	stamp, _ := contract.Stamp(c.Contracts) // Load explains a folder that cannot be read
	set, err := contract.Load(c.Contracts)
	if err != nil {
		return err
	}
	if !c.Unsigned {
		key, err := keys.LoadFile(c.SigningKey, c.Source)
		if err != nil {
			return err
		}
		config.Key = key.Key
		go key.Follow(ctx, config.Log)
	}
	contracts := relay.NewContracts(relay.ContractsConfig{
		Source: c.Source, Contracts: set, Registry: registry, NoRegister: c.NoRegister, Log: config.Log,
	})
	config.Mapping = contracts
	go contracts.Follow(ctx, c.Contracts, stamp)
	return nil
}
