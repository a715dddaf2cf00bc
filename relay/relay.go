// Package relay sends an outbox's committed rows to Kafka.
//
// A session lasts while this process leads its slot. Its stages run side by side:
//
//	read (stream, read-ahead or table) -> queue -> encode and sign -> send or park -> record -> confirm
//
// Whatever ends a session loses nothing: the next begins at the last recorded position.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/pgoutput"
	"github.com/postern/postern/internal/wait"
)

// Defaults of Config.
const (
	DefaultTable      = "postern.outbox"
	DefaultPartitions = 6
	DefaultRetention  = 72 * time.Hour
)

// Start says where a first start begins in another tool's table that already has rows.
type Start string

// The places to start.
const (
	StartBeginning Start = "beginning"
	StartNow       Start = "now"
)

// Config describes a relay. Database, Kafka, Source and Mapping are required.
type Config struct {
	Database *pgxpool.Config // a direct connection, not through a pooler
	Kafka    []kgo.Opt       // brokers, TLS and SASL
	Source   string
	Mapping  Mapping
	// Key returns the current signing key. If nil, records are unsigned.
	Key func() *keys.Private

	// Tables are SQL names; nil means DefaultTable. Rows of the publication's other tables are ignored,
	// unless AlsoRead takes them.
	Tables   []string
	AlsoRead func(schema, table string) bool
	// Messages makes each transactional logical message a row of MessageTable.
	Messages    bool
	Slot        string // see DefaultSlot
	Publication string // see DefaultPublication
	// PublishUpdates adds UPDATE to a publication that the relay creates, so that the Mapping hears of it.
	// Postgres then refuses to update a table that has no replica identity.
	PublishUpdates bool
	Start          Start
	// AcceptGap, if it is the position at which a gap begins, lets the relay go on although events may be missing.
	AcceptGap pgoutput.LSN
	Retention time.Duration // how long delivered rows stay in the outbox

	NoCreateTopics bool
	Partitions     int32 // of the topics that the relay creates; -1 leaves it to the brokers

	Log *slog.Logger
}

var notInName = regexp.MustCompile(`[^a-z0-9_]+`)

func objectName(parts ...string) string {
	const limit = 63
	name := notInName.ReplaceAllString(strings.ToLower(strings.Join(parts, "_")), "_")
	return name[:min(len(name), limit)]
}

// DefaultSlot names the slot of a database's table. Slot names are shared by a whole cluster.
func DefaultSlot(database *pgxpool.Config, table string) string {
	name := cmp.Or(database.ConnConfig.Database, database.ConnConfig.User)
	if table == DefaultTable {
		return objectName("postern", name)
	}
	return objectName("postern", name, table)
}

// DefaultPublication names a table's publication.
func DefaultPublication(table string) string {
	if table == DefaultTable {
		return "postern"
	}
	return objectName("postern", table)
}

// Relay is one process's part in serving a slot, as leader or standby. It is a prometheus.Collector.
type Relay struct {
	config Config
	log    *slog.Logger
	waits  *waits
	*metrics

	established bool  // a session has passed its checks, so a refused login is now an outage
	unreadable  error // why the slot's next transactions cannot be decoded
}

// New checks the configuration, without connecting.
func New(config Config) (*Relay, error) {
	if config.Tables == nil {
		config.Tables = []string{DefaultTable}
	}
	first := "messages"
	if len(config.Tables) > 0 {
		first = config.Tables[0]
	}
	config.Slot = cmp.Or(config.Slot, DefaultSlot(config.Database, first))
	config.Publication = cmp.Or(config.Publication, DefaultPublication(first))
	config.Retention = cmp.Or(config.Retention, DefaultRetention)
	config.Partitions = cmp.Or(config.Partitions, DefaultPartitions)
	switch {
	case config.Slot != objectName(config.Slot):
		return nil, fmt.Errorf("%q cannot name a slot; use up to 63 lower-case letters, digits and underscores", config.Slot)
	case config.Retention < 0 || config.Partitions < -1:
		return nil, errors.New("the retention and the number of partitions must be positive")
	}
	log := cmp.Or(config.Log, slog.Default()).With("slot", config.Slot)
	r := &Relay{config: config, log: log, waits: newWaits(log)}
	r.metrics = newMetrics(config.Slot, r.waits)
	return r, nil
}

// Ready is nil while events flow or the relay stands by, and otherwise says what it waits for.
func (r *Relay) Ready() error {
	if reason := r.waits.describe(); reason != "" {
		return errors.New(reason)
	}
	if r.role.Load() == roleStarting {
		return errors.New("starting")
	}
	return nil
}

// Run relays until ctx ends, then drains and returns nil. It waits out every outage, and returns an
// error only for what an operator must mend.
func (r *Relay) Run(ctx context.Context) error {
	err := r.waits.retry(ctx, onRegistry, func() error { return r.config.Mapping.Prepare(ctx) })
	for delay := newBackOff(); err == nil && ctx.Err() == nil; {
		began := time.Now()
		cause := r.lead(ctx)
		r.role.Store(roleStarting)
		switch {
		case r.isFatal(cause):
			err = cause
		case ctx.Err() == nil && !errors.Is(cause, errRestart):
			r.waits.set(onPostgres, cause)
			if time.Since(began) > time.Minute {
				delay.Reset()
			}
			_ = wait.For(ctx, delay.NextBackOff())
		}
	}
	if ctx.Err() != nil && !isStop(err) {
		return nil
	}
	return err
}

// errRestart ends a session that should begin again at once.
var errRestart = errors.New("restarting from the recorded position")

func (r *Relay) isFatal(err error) bool {
	if isStop(err) {
		return true
	}
	return !r.established && IsSetupError(err)
}

// IsSetupError reports a bad login, database name or privilege, which at a start is a mistake and not an outage.
func IsSetupError(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (pgErr.Code[:2] == "28" || pgErr.Code[:2] == "42" || pgErr.Code == "3D000")
}

// connConfig returns the settings of a connection that is not the pool's.
func (r *Relay) connConfig(ctx context.Context, role ledger.Role) (*pgx.ConnConfig, error) {
	config := r.poolConfig(role)
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	return config.ConnConfig, nil
}
