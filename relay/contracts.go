package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/wait"
)

// ContractsConfig describes the mapping of JSON payloads to Avro records under their contracts.
type ContractsConfig struct {
	Source     string
	Contracts  *contract.Set
	Registry   *subjects.Client
	NoRegister bool // only look schemas up
	Log        *slog.Logger
}

// Contracts is Postern's own Mapping.
type Contracts struct {
	config  ContractsConfig
	source  []byte
	current atomic.Pointer[registered]
}

// registered is a set of contracts and their schema ids.
type registered struct {
	*contract.Set
	mu  sync.Mutex
	ids map[subject]int
}

type subject struct {
	contract *contract.Contract
	topic    string
}

// NewContracts returns the mapping, without connecting.
func NewContracts(config ContractsConfig) *Contracts {
	config.Log = cmp.Or(config.Log, slog.Default())
	c := &Contracts{config: config, source: []byte(config.Source)}
	c.current.Store(&registered{Set: config.Contracts, ids: map[subject]int{}})
	return c
}

// Prepare registers the contracts, so that an incompatible one stops the relay before any record (Contracted).
func (c *Contracts) Prepare(ctx context.Context) error { return c.register(ctx, c.current.Load()) }

// Replace takes new contracts into use, once the registry has accepted them all.
func (c *Contracts) Replace(ctx context.Context, set *contract.Set) error {
	if set.Digest() == c.Revision() {
		return nil
	}
	next := &registered{Set: set, ids: map[subject]int{}}
	if err := c.register(ctx, next); err != nil {
		return err
	}
	c.current.Store(next)
	c.config.Log.Info("using the changed contracts", "contracts", len(set.All()))
	return nil
}

// Follow takes the contracts in dir into use whenever its files differ from stamp, until ctx ends.
func (c *Contracts) Follow(ctx context.Context, dir, stamp string) {
	var refusal error
	wait.KeepLoading(ctx, c.config.Log, "contracts", func() error {
		now, err := contract.Stamp(dir)
		if err != nil {
			return err
		}
		if now == stamp {
			return refusal
		}
		set, err := contract.Load(dir)
		if err == nil {
			if err = c.Replace(ctx, set); isOutage(err) {
				return err
			}
		}
		stamp, refusal = now, err
		return err
	})
}

func (c *Contracts) register(ctx context.Context, set *registered) error {
	if breaking := evolve.Only(evolve.Versions(set.All()), evolve.Breaking); len(breaking) > 0 {
		return stopf("%s", breaking[0])
	}
	topics, err := c.config.Registry.Topics(ctx, set.All()...)
	if err != nil {
		return stopIfRefused(err)
	}
	for _, each := range set.All() {
		for _, topic := range topics[each] {
			if _, err := c.schemaID(ctx, set, subject{each, topic}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Contracts) schemaID(ctx context.Context, set *registered, s subject) (int, error) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if id, known := set.ids[s]; known {
		return id, nil
	}
	id, err := c.config.Registry.Ensure(ctx, s.contract, s.topic, !c.config.NoRegister)
	if err != nil {
		return 0, stopIfRefused(err)
	}
	set.ids[s] = id
	return id, nil
}

func stopIfRefused(err error) error {
	if _, refused := errors.AsType[*subjects.RefusedError](err); refused {
		return Stop(err)
	}
	return err
}

// Topics implements Mapping.
func (c *Contracts) Topics() []string {
	var topics []string
	for _, each := range c.current.Load().All() {
		if each.Topic != "" {
			topics = append(topics, each.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Revision implements Mapping.
func (c *Contracts) Revision() string { return c.current.Load().Digest() }

// Updated implements Mapping. An outbox is append-only, so a changed row is nobody's event.
func (c *Contracts) Updated(*pgoutput.Relation) error { return nil }

// Bind implements Mapping.
func (c *Contracts) Bind(table *pgoutput.Relation) (Mapper, error) {
	m := &rowMapper{contracts: c, version: table.Index("version"), headers: table.Index("headers"), createdAt: table.Index("created_at")}
	for _, required := range []struct {
		name  string
		index *int
	}{{"id", &m.id}, {"aggregatetype", &m.aggregateType}, {"aggregateid", &m.key}, {"type", &m.eventType}, {"payload", &m.payload}} {
		if *required.index = table.Index(required.name); *required.index < 0 {
			return nil, fmt.Errorf("table %s has no column %s; an outbox needs id, aggregatetype, aggregateid, type and payload", table, required.name)
		}
	}
	if m.createdAt >= 0 && table.Columns[m.createdAt].Type != pgtype.TimestamptzOID {
		m.createdAt = -1 // another tool's column, with no zone to go by
	}
	return m, nil
}
