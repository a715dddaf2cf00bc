package debezium

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/relay"
)

const (
	catalogTimeout = 30 * time.Second
	// maxRemembered bounds each cache whose keys come from rows.
	maxRemembered = 10_000
)

// Mapping is the relay.Mapping of a connector.
type Mapping struct {
	*Connector
	log         *slog.Logger
	catalog     *pgxpool.Pool
	definitions func(context.Context, *pgoutput.Relation) ([]definition, error)
	keySubjects *keySubjects     // nil unless keys are Avro
	checker     *subjects.Client // nil unless ready-made Avro is checked

	updateLogged  atomic.Int64 // in Unix seconds
	mu            sync.Mutex
	envelopeNames map[string][]byte
}

// Open completes a relay's configuration. It waits for Postgres, to find the
// connector's tables and check their columns. Close the mapping once the relay has ended.
func (c *Connector) Open(ctx context.Context, config *relay.Config) (_ *Mapping, err error) {
	m := &Mapping{Connector: c, log: config.Log, envelopeNames: map[string][]byte{}}
	if config.Database, err = c.Database.Config(); err != nil {
		return nil, fmt.Errorf("check the connector's database.* settings, or replace them: %w", err)
	}
	if err := m.openRegistries(); err != nil {
		return nil, err
	}
	config.Source, config.Slot, config.Publication = cmp.Or(config.Source, c.name), c.Slot, c.Publication
	config.Start, config.Partitions = c.start, c.partitions
	config.Mapping, config.Messages, config.AlsoRead = m, c.messages, c.Captures

	pool := config.Database.Copy()
	pool.MaxConns, pool.MinConns, pool.MaxConnIdleTime = 1, 0, time.Minute
	maps.Copy(pool.ConnConfig.RuntimeParams, map[string]string{ // so that defaults print as rows do
		"application_name": "postern catalog", "client_encoding": "UTF8", "DateStyle": "ISO", "TimeZone": "UTC",
		"standard_conforming_strings": "on",
	})
	if m.catalog, err = pgxpool.NewWithConfig(ctx, pool); err != nil {
		return nil, err
	}
	m.definitions = m.readDefinitions
	if err := m.awaitTables(ctx, config); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Mapping) awaitTables(ctx context.Context, config *relay.Config) error {
	delay := backoff.NewExponentialBackOff()
	delay.MaxInterval = 5 * time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
		defer cancel()
		err := m.findTables(ctx, config)
		if relay.IsSetupError(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(delay), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) {
		m.log.Warn("waiting for Postgres; if the connector's address for it does not hold here, give --database", "cause", err)
	}))
	return err
}

// routes reports whether the router sees the records of a topic, named without its prefix.
func (c *Connector) routes(topic string) bool {
	return c.applies == nil || c.applies.MatchString(c.topicPrefix+"."+topic)
}

// Close ends the mapping's connections.
func (m *Mapping) Close() {
	m.catalog.Close()
	if m.checker != nil {
		m.checker.Close()
	}
}

// Prepare implements relay.Mapping. Schemas are looked up as rows need them.
func (m *Mapping) Prepare(context.Context) error { return nil }

// Topics implements relay.Mapping. Only rows name them.
func (m *Mapping) Topics() []string { return nil }

// Revision implements relay.Mapping.
func (m *Mapping) Revision() string { return m.revision }

// Bind implements relay.Mapping.
func (m *Mapping) Bind(table *pgoutput.Relation) (relay.Mapper, error) {
	mapper, err := m.bind(table)
	if err != nil {
		return nil, err
	}
	return mapper, nil
}

// Updated implements relay.Mapping, by table.op.invalid.behavior. It logs once a second at most.
func (m *Mapping) Updated(table *pgoutput.Relation) error {
	level := slog.LevelWarn
	switch m.onUpdate {
	case "fatal":
		return fmt.Errorf("a row of %s was updated, and table.op.invalid.behavior is fatal; set it to warn to pass over updates", table)
	case "error":
		level = slog.LevelError
	}
	if now := time.Now().Unix(); m.updateLogged.Swap(now) != now {
		m.log.Log(context.Background(), level, "passed over an UPDATE, which is not an event", "table", table.String())
	}
	return nil
}
