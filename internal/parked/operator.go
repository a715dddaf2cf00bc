package parked

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// Filter selects events. Zero fields select everything, and no States the open ones.
type Filter struct {
	Seqs   []int64
	Owner  Owner
	States []State
	Key    []byte
	ID     string
	Code   string
	After  int64 // a Seq, for paging
	// RetriedSince makes List select what an operator marked for retry from then on, by the database's clock.
	RetriedSince *time.Time
}

const matches = `(@seqs::bigint[] IS NULL OR seq = ANY(@seqs)) AND @owner::text IN ('', owner)
	AND (state = ANY(@states::text[]) OR @states IS NULL AND ` + isOpen + `)
	AND (@key::bytea IS NULL OR key = @key) AND @id::text IN ('', event_id)
	AND @code::text IN ('', code) AND seq > @after`

func (f Filter) args() pgx.NamedArgs {
	args := pgx.NamedArgs{
		"seqs": nil, "owner": string(f.Owner), "states": nil, "key": f.Key,
		"id": f.ID, "code": f.Code, "after": f.After,
	}
	if len(f.Seqs) > 0 {
		args["seqs"] = f.Seqs
	}
	if len(f.States) > 0 {
		args["states"] = column(f.States, func(s *State) string { return string(*s) })
	}
	return args
}

// List returns up to limit events, oldest first, without Payload, Correction and Origin.
func List(ctx context.Context, db DB, filter Filter, limit int) ([]Event, error) {
	args := filter.args()
	args["limit"] = limit
	where := matches
	if filter.RetriedSince != nil { // only then, as a role that lists need not read that table
		where += " AND seq IN (SELECT parked_seq FROM postern.parked_actions WHERE action = 'retry' AND done_at >= @since)"
		args["since"] = *filter.RetriedSince
	}
	return queryEvents(ctx, db, "SELECT "+described+", NULL::bytea, NULL::bytea, NULL::bytea FROM postern.parked WHERE "+
		where+" ORDER BY seq LIMIT @limit", args)
}

// ErrNotFound says that no event has the number asked for.
var ErrNotFound = errors.New("no parked event has that number")

// Get returns one event whole.
func Get(ctx context.Context, db DB, seq int64) (Event, error) {
	events, err := queryEvents(ctx, db, "SELECT "+whole+" FROM postern.parked WHERE seq = $1", seq)
	if err != nil {
		return Event{}, err
	}
	if len(events) == 0 {
		return Event{}, ErrNotFound
	}
	return events[0], nil
}

// Tally counts an owner's open events.
type Tally struct {
	Owner   Owner     `json:"owner"`
	Failed  int64     `json:"failed"`
	Waiting int64     `json:"waiting"`
	Marked  int64     `json:"marked"` // Retry or Discard
	Oldest  time.Time `json:"oldest"`
}

// Count tallies the open events of one owner, or of each if owner is empty. An owner with none is left out.
func Count(ctx context.Context, db DB, owner Owner) ([]Tally, error) {
	rows, _ := db.Query(ctx, `
		SELECT owner, count(*) FILTER (WHERE state = 'failed'), count(*) FILTER (WHERE state = 'waiting'),
			count(*) FILTER (WHERE state IN ('retry', 'discard')), min(parked_at)
		FROM postern.parked WHERE $1::text IN ('', owner) AND `+isOpen+` GROUP BY owner ORDER BY owner`, string(owner))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Tally])
}

// Total returns how many events the tallies count, and the age of the oldest.
func Total(tallies []Tally) (events int64, oldest time.Duration) {
	for _, t := range tallies {
		events, oldest = events+t.Failed+t.Waiting+t.Marked, max(oldest, time.Since(t.Oldest))
	}
	return events, oldest
}

// Actor says who acts on parked events, and why. The database role is recorded beside it.
type Actor struct{ Name, Note string }

// Action is one entry in the record of what operators did.
type Action struct {
	Action string    `json:"action"`
	Actor  string    `json:"actor"`
	Role   string    `json:"role"`
	Note   string    `json:"note"`
	At     time.Time `json:"at"`
}

// History returns what operators did to an event. It outlives the event.
func History(ctx context.Context, db DB, seq int64) ([]Action, error) {
	rows, _ := db.Query(ctx, `SELECT action, actor, db_role, note, done_at FROM postern.parked_actions
		WHERE parked_seq = $1 ORDER BY done_at`, seq)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Action])
}

// MarkRetry asks the owners to try the failed events among those selected again, and returns their
// number. What waits behind them follows by itself.
func MarkRetry(ctx context.Context, db DB, filter Filter, by Actor) (int64, error) {
	return act(ctx, db, "retry", "state = 'retry'", "state = 'failed'", filter.args(), by)
}

// MarkDiscard asks the owners to drop the selected open events, and returns their number.
func MarkDiscard(ctx context.Context, db DB, filter Filter, by Actor) (int64, error) {
	return act(ctx, db, "discard", "state = 'discard'", "state IN ('failed', 'waiting', 'retry')", filter.args(), by)
}

// Correct gives a relay's event another payload and marks it Retry. The original is kept.
func Correct(ctx context.Context, db DB, seq int64, payload []byte, by Actor) error {
	event, err := Get(ctx, db, seq)
	if err != nil {
		return err
	}
	if !event.Owner.IsRelay() {
		return fmt.Errorf("event %d is a record that %s received; only its producer can change it, so retry or discard it", seq, event.Owner)
	}
	args := Filter{Seqs: []int64{seq}}.args()
	args["payload"] = payload
	n, err := act(ctx, db, "correct", "state = 'retry', correction = @payload", "state <> 'discard'", args, by)
	if err == nil && n == 0 {
		return fmt.Errorf("event %d is already discarded or delivered", seq)
	}
	return err
}

// Erase removes the payloads of a key's events, on one topic or all, and has the open ones discarded.
// A corrected event becomes a discarded one, since it cannot be sent again.
func Erase(ctx context.Context, db DB, topic string, key []byte, by Actor) (int64, error) {
	args := Filter{Key: key, States: []State{Failed, Waiting, Retry, Discard, Discarded, Corrected}}.args()
	args["only"] = topic
	return act(ctx, db, "erase", `payload = NULL, correction = NULL, origin = NULL, reason = 'erased',
		state = CASE WHEN `+isOpen+` THEN 'discard' ELSE 'discarded' END`,
		"(@only::text IN ('', topic) OR topic = '') AND reason <> 'erased'", args, by)
}

func act(ctx context.Context, db DB, action, set, only string, args pgx.NamedArgs, by Actor) (int64, error) {
	args["action"], args["actor"], args["note"] = action, storable(by.Name), storable(by.Note)
	tag, err := db.Exec(ctx, `
		WITH changed AS (
			UPDATE postern.parked SET `+set+`, changed_at = now() WHERE `+only+` AND `+matches+` RETURNING seq, owner, event_id)
		INSERT INTO postern.parked_actions (parked_seq, owner, event_id, action, actor, note)
		SELECT seq, owner, event_id, @action, @actor, @note FROM changed`, args)
	if err != nil {
		return 0, fmt.Errorf("%s parked events: %w", action, err)
	}
	return tag.RowsAffected(), nil
}

// Resume records that an operator tells the owner to park the events that it has stopped for. The entry
// stands under the number 0.
func (o Owner) Resume(ctx context.Context, db DB, by Actor) error {
	_, err := db.Exec(ctx, `INSERT INTO postern.parked_actions (parked_seq, owner, event_id, action, actor, note)
		VALUES (0, $1, '', 'resume', $2, $3)`, string(o), storable(by.Name), storable(by.Note))
	return err
}

// Resumed reports whether Resume was called within the last age, which needs no agreement of clocks.
func (o Owner) Resumed(ctx context.Context, db DB, age time.Duration) (resumed bool, err error) {
	err = db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM postern.parked_actions
		WHERE parked_seq = 0 AND owner = $1 AND done_at > statement_timestamp() - make_interval(secs => $2))`,
		string(o), age.Seconds()).Scan(&resumed)
	return resumed, err
}
