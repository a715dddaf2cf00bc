package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/textfile"
	"github.com/postern/postern/internal/wait"
)

// actorFlags say who acts, for the record that the database keeps.
type actorFlags struct {
	By   string `placeholder:"NAME" help:"Who does this, for the record (default: the system's user)."`
	Note string `placeholder:"TEXT" help:"Why, for the record."`
}

func (f actorFlags) actor() parked.Actor {
	actor := parked.Actor{Name: f.By, Note: f.Note}
	if actor.Name == "" {
		actor.Name = fmt.Sprint("uid ", os.Getuid()) // a container's user may have no name
		if current, err := user.Current(); err == nil {
			actor.Name = current.Username
		}
	}
	return actor
}

// parkedWait holds the flags that wait for a running owner.
type parkedWait struct {
	Wait     bool          `help:"Wait until the running owner has acted, and show progress."`
	Patience time.Duration `default:"1m" help:"With --wait, give up after this long with no progress."`
}

// await waits until nothing is left.
func (w parkedWait) await(ctx context.Context, log *slog.Logger, left func() (int64, error)) error {
	last, moved := int64(-1), time.Now()
	err := cli.Await(ctx, func() (done bool, err error) {
		began := time.Now()
		n, err := left()
		if n > 0 && err == nil { // counting many events takes the database's time from the owner
			err = wait.For(ctx, min(4*time.Since(began), time.Second))
		}
		if n != last {
			last, moved = n, time.Now()
		} else if err == nil && time.Since(moved) > w.Patience {
			err = fmt.Errorf("no progress for %s, with %d left. The request stands: is the owner running? See `postern status`", w.Patience, n)
		}
		return n == 0, err
	}, func() { log.Info("waiting for the owner to act", "left", last) })
	if err != nil && ctx.Err() != nil {
		return errors.New("stopped waiting; the request stands")
	}
	return err
}

// parkedAction is what retry and discard share.
type parkedAction struct {
	parkedStore
	parkedSelection
	All bool `group:"Selection" help:"Every parked event of this database."`
	actorFlags
	parkedWait
}

type parkedOutcome struct {
	Action string `json:"action"`
	Marked int64  `json:"marked"`
	// These are known only after --wait.
	FailedAgain []pipeline.Parked `json:"failedAgain,omitempty"` // the first few
	StillParked []parked.Tally    `json:"stillParked,omitempty"`
}

type parkedMark func(context.Context, parked.DB, parked.Filter, parked.Actor) (int64, error)

func (c *parkedAction) selected() (parked.Filter, error) {
	switch some := len(c.Numbers) > 0 || c.Owner != nil || c.Key != nil || c.ID != nil || c.Code != nil; {
	case some && c.All:
		return parked.Filter{}, cli.Usagef("--all cannot go with numbers, --owner, --key, --id or --code")
	case !some && !c.All:
		return parked.Filter{}, cli.Usagef("say which events: numbers from `postern parked list`, --owner, --key, --id, --code, or --all")
	}
	return c.filter()
}

func (c *parkedAction) run(ctx context.Context, log *slog.Logger, out cli.Output, action string, mark parkedMark) error {
	filter, err := c.selected()
	if err != nil {
		return err
	}
	pool, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	owners, err := parkedOwners(ctx, pool, filter)
	if err != nil {
		return err
	}
	var began time.Time
	if err := pool.QueryRow(ctx, "SELECT now()").Scan(&began); err != nil {
		return err
	}
	outcome := parkedOutcome{Action: action}
	if outcome.Marked, err = mark(ctx, pool, filter, c.actor()); err != nil {
		return err
	}
	if outcome.Marked == 0 {
		if err := explainUnmarked(ctx, pool, filter); err != nil {
			return err
		}
	}
	if !c.JSON {
		out.Printf("Marked %s to %s.\n", display.Count(outcome.Marked, "event"), action)
	}
	if c.Wait {
		if filter.Code != "" { // an event may fail again for another reason
			filter.Code, filter.RetriedSince = "", &began
		}
		if err := c.follow(ctx, log, pool, filter, owners, &outcome); err != nil {
			return err
		}
	}
	return c.report(out, outcome)
}

// parkedOwners returns whose events are selected. One wrong number refuses them all.
func parkedOwners(ctx context.Context, db parked.DB, filter parked.Filter) ([]parked.Owner, error) {
	found, err := parked.List(ctx, db, filter, len(filter.Seqs))
	if err != nil {
		return nil, err
	}
	for _, number := range filter.Seqs {
		if !slices.ContainsFunc(found, func(e parked.Event) bool { return e.Seq == number }) {
			return nil, fmt.Errorf("number %d is not among the parked events selected, so nothing was changed; see `postern parked list`", number)
		}
	}
	tallies, err := parked.Count(ctx, db, filter.Owner)
	var owners []parked.Owner
	for _, tally := range tallies {
		filter.Owner = tally.Owner
		if found, err = parked.List(ctx, db, filter, 1); err != nil {
			return nil, err
		}
		if len(found) > 0 {
			owners = append(owners, tally.Owner)
		}
	}
	if err == nil && len(owners) == 0 {
		err = errors.New("no parked event matches; see `postern parked list`")
	}
	return owners, err
}

// explainUnmarked lets a command be repeated while its owner has yet to act.
func explainUnmarked(ctx context.Context, db parked.DB, filter parked.Filter) error {
	first, err := parked.List(ctx, db, filter, 1)
	if err != nil || len(first) == 0 || first[0].State != parked.Waiting {
		return err
	}
	return fmt.Errorf("event %d has not failed: it waits behind an earlier one, which `postern parked list --key %s` shows",
		first[0].Seq, display.Word(string(first[0].Key)))
}

func (c *parkedAction) follow(ctx context.Context, log *slog.Logger, db parked.DB, filter parked.Filter, owners []parked.Owner, outcome *parkedOutcome) error {
	err := c.await(ctx, log, func() (marked int64, err error) {
		tallies, err := parked.Count(ctx, db, filter.Owner)
		outcome.StillParked = slices.DeleteFunc(tallies, func(t parked.Tally) bool { return !slices.Contains(owners, t.Owner) })
		for _, tally := range outcome.StillParked {
			marked += tally.Marked
		}
		return marked, err
	})
	if err != nil || outcome.Action != "retry" {
		return err
	}
	filter.States = []parked.State{parked.Failed}
	page, err := pipeline.ListParked(ctx, db, filter, 20)
	outcome.FailedAgain = page.Events
	return err
}

func (c *parkedAction) report(out cli.Output, outcome parkedOutcome) error {
	var failure error
	if len(outcome.FailedAgain) > 0 {
		failure = errors.New("not every event went through")
	}
	switch {
	case c.JSON:
		return errors.Join(guarded(out).JSON(outcome), failure)
	case !c.Wait:
		out.Printf("The running owner acts within moments; --wait shows the outcome.\n")
	case failure != nil:
		out.Printf("These failed again:\n")
		printParked(out, outcome.FailedAgain)
	default:
		out.Printf("Done.\n")
	}
	for _, t := range outcome.StillParked {
		out.Printf("%s still has %s failed and %s waiting.\n", display.Text(string(t.Owner)), display.Number(t.Failed), display.Number(t.Waiting))
	}
	return failure
}

type parkedRetryCmd struct {
	parkedAction
	Payload string `placeholder:"FILE" help:"Send this JSON in place of the payload of one row of a relay. The original is kept."`
}

func (c *parkedRetryCmd) Run(ctx context.Context, log *slog.Logger, out cli.Output) error {
	if c.Payload == "" {
		return c.run(ctx, log, out, "retry", parked.MarkRetry)
	}
	if len(c.Numbers) != 1 {
		return cli.Usagef("--payload corrects one event, so give exactly one number")
	}
	payload, err := textfile.Read(c.Payload)
	if err != nil {
		return fmt.Errorf("read --payload: %w", err)
	}
	if err := json.Unmarshal(payload, new(json.RawMessage)); err != nil {
		return fmt.Errorf("%s is not JSON: %w", c.Payload, err)
	}
	if !utf8.Valid(payload) {
		return fmt.Errorf("%s is not UTF-8; save it as that", c.Payload)
	}
	return c.run(ctx, log, out, "retry", func(ctx context.Context, db parked.DB, _ parked.Filter, by parked.Actor) (int64, error) {
		return 1, parked.Correct(ctx, db, c.Numbers[0], bytes.TrimSpace(payload), by)
	})
}

type parkedDiscardCmd struct{ parkedAction }

func (c *parkedDiscardCmd) Run(ctx context.Context, log *slog.Logger, out cli.Output) error {
	return c.run(ctx, log, out, "discard", parked.MarkDiscard)
}
