package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
)

// Database is what one service's database says.
type Database struct {
	Name      string         `json:"name"`
	Address   string         `json:"address"` // a URL with no user or password
	Error     string         `json:"error,omitempty"`
	Outboxes  []Outbox       `json:"outboxes"`
	Relays    []Relay        `json:"relays"`
	Consumers []Consumer     `json:"consumers"`
	Parked    []parked.Tally `json:"parked"`

	flags       string
	recentTypes []string
}

// Outbox is a table's size. Rows is Postgres's running estimate, so that nothing is scanned.
type Outbox struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
}

// RelayState is a relay's condition in one word.
type RelayState string

// The states, from good to bad.
const (
	Streaming   RelayState = "streaming"
	Backfilling RelayState = "backfilling"
	Starting    RelayState = "starting"
	Waiting     RelayState = "waiting"
	Halted      RelayState = "halted"
	Stopped     RelayState = "stopped" // no process leads its slot
)

// Relay is one slot and the processes that serve it.
type Relay struct {
	Slot             string            `json:"slot"`
	Source           string            `json:"source"`
	Tables           []string          `json:"tables"`
	Topics           []string          `json:"topics"`
	State            RelayState        `json:"state"`
	Leading          bool              `json:"leading"`
	Standbys         int               `json:"standbys"`
	WaitingFor       string            `json:"waitingFor,omitempty"`
	SlotFault        string            `json:"slotFault,omitempty"`
	Sent             int64             `json:"sent"`
	ProgressAt       *time.Time        `json:"progressAt"`
	LagBytes         int64             `json:"lagBytes"`
	RetainedWALBytes int64             `json:"retainedWalBytes"`
	SafeWALBytes     *int64            `json:"safeWalBytes,omitempty"`
	Backfills        []ledger.Backfill `json:"backfills"`
}

// Consumer is one that keeps its offsets in this database.
type Consumer struct {
	Name   string   `json:"name"`
	Topics []string `json:"topics"`
}

// NameDatabase returns a Database with only its name and address.
func NameDatabase(pool *pgxpool.Pool) Database {
	config := pool.Config().ConnConfig
	name := cmp.Or(config.Database, config.User)
	address := url.URL{Scheme: "postgres", Host: net.JoinHostPort(config.Host, fmt.Sprint(config.Port)), Path: "/" + name}
	if strings.HasPrefix(config.Host, "/") {
		address.Host, address.RawQuery = "", url.Values{"host": {config.Host}, "port": {fmt.Sprint(config.Port)}}.Encode()
	}
	return Database{
		Name: name, Address: address.String(), flags: "--database " + display.Word(address.String()),
		Outboxes: []Outbox{}, Relays: []Relay{}, Consumers: []Consumer{}, Parked: []parked.Tally{},
	}
}

// Command directs a command of postern at the database.
func (d Database) Command(command string) string { return strings.TrimSpace(command + " " + d.flags) }

func (d *Database) read(ctx context.Context, db parked.DB) (err error) {
	if err := Installed(ctx, db); err != nil {
		return err
	}
	var produces, consumes bool
	err = db.QueryRow(ctx, "SELECT to_regclass('postern.relays') IS NOT NULL, to_regclass('postern.inbox_offset') IS NOT NULL").
		Scan(&produces, &consumes)
	if err == nil && produces {
		err = d.readProducer(ctx, db)
	}
	if err == nil && consumes {
		rows, _ := db.Query(ctx, "SELECT consumer, array_agg(DISTINCT topic) FROM postern.inbox_offset GROUP BY consumer ORDER BY consumer")
		d.Consumers, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Consumer])
	}
	if err == nil {
		d.Parked, err = parked.Count(ctx, db, "")
	}
	return err
}

func (d *Database) readProducer(ctx context.Context, db parked.DB) error {
	records, err := ledger.Relays(ctx, db)
	if err != nil {
		return err
	}
	for _, record := range records {
		relay, err := ReadRelay(ctx, db, record)
		if err != nil {
			return err
		}
		d.Relays = append(d.Relays, relay)
	}
	if d.recentTypes, err = recentTypes(ctx, db); err != nil {
		return err
	}
	// Names are matched in the catalog, which needs no right to another tool's schema.
	rows, _ := db.Query(ctx, `
		SELECT name, sum(coalesce(nullif(pg_stat_get_live_tuples(part.oid), 0), greatest(part.reltuples, 0)::bigint))::bigint,
			coalesce(sum(pg_total_relation_size(part.oid)), 0)::bigint
		FROM (SELECT unnest(tables) FROM postern.relays UNION SELECT 'postern.outbox') t(name),
			LATERAL parse_ident(name) ident
			JOIN pg_namespace n ON n.nspname = ident[1] JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = ident[2],
			LATERAL (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) tree(oid)
			JOIN pg_class part ON part.oid = tree.oid AND part.relkind = 'r'
		GROUP BY name ORDER BY name`)
	d.Outboxes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Outbox])
	return err
}

// ReadRelay adds to a relay's record what Postgres says of its slot and its processes.
func ReadRelay(ctx context.Context, db parked.DB, record ledger.Relay) (Relay, error) {
	r := Relay{
		Slot: record.Slot, Source: record.Source, Tables: record.Tables, Sent: record.Sent, ProgressAt: record.ProgressAt,
		Topics: slices.AppendSeq([]string{}, maps.Keys(record.Partitions)),
	}
	slices.Sort(r.Topics)
	// A relay names its connections by role and slot, and any role may see those names.
	err := db.QueryRow(ctx, `
		SELECT count(*) FILTER (WHERE application_name = $1) > 0,
			count(*) FILTER (WHERE application_name = $2)
		FROM pg_stat_activity WHERE datname = current_database()`, ledger.Leader.ApplicationName(r.Slot), ledger.Standby.ApplicationName(r.Slot)).
		Scan(&r.Leading, &r.Standbys)
	if err != nil {
		return r, err
	}
	slot, err := ledger.ReadSlot(ctx, db, r.Slot)
	if err != nil {
		return r, err
	}
	r.RetainedWALBytes, r.SafeWALBytes = int64(slot.RetainedBytes()), slot.SafeWALBytes
	switch {
	case record.Progress == 0:
	case !slot.Exists:
		r.SlotFault = "its slot is gone"
	case slot.Lost:
		r.SlotFault = "Postgres has invalidated its slot"
	default:
		r.LagBytes = int64(slot.Current.Since(record.Progress))
	}
	r.Backfills, err = ledger.OpenBackfills(ctx, db, r.Slot)
	switch {
	case !r.Leading:
		r.State = Stopped
	case record.HaltedOn != nil:
		r.State, r.WaitingFor = Halted, record.WaitingFor
	case record.WaitingFor != "":
		r.State, r.WaitingFor = Waiting, record.WaitingFor
	case record.Progress == 0 || r.SlotFault != "":
		r.State = Starting
	case len(r.Backfills) > 0:
		r.State = Backfilling
	default:
		r.State = Streaming
	}
	return r, err
}

func (d Database) topics() (topics []string) {
	for _, r := range d.Relays {
		topics = append(topics, r.Topics...)
	}
	for _, c := range d.Consumers {
		topics = append(topics, c.Topics...)
	}
	return topics
}

// Open is how many of an owner's events are parked.
func (d Database) Open(owner parked.Owner) (n int64) {
	for _, t := range d.Parked {
		if t.Owner == owner {
			n += t.Failed + t.Waiting + t.Marked
		}
	}
	return n
}
