package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pipeline"
)

type parkedCmd struct {
	List    parkedListCmd    `cmd:"" help:"List parked events, oldest first."`
	Show    parkedShowCmd    `cmd:"" help:"Show one event whole, with its repair and what operators did to it."`
	Retry   parkedRetryCmd   `cmd:"" help:"Have failed events tried again. Those behind them follow in order."`
	Discard parkedDiscardCmd `cmd:"" help:"Have events dropped for good. Those behind them follow in order."`
	Resume  parkedResumeCmd  `cmd:"" help:"Tell a relay or consumer that stopped on many failures to park them and go on."`
}

// parkedStore holds the flags of every parked command.
type parkedStore struct {
	Database connect.Database `embed:""`
	JSON     bool             `help:"Print JSON."`
}

func (s parkedStore) open(ctx context.Context) (*pgxpool.Pool, error) {
	pool, err := operatorPool(ctx, s.Database)
	if err != nil {
		return nil, err
	}
	if err := pipeline.Installed(ctx, pool); err != nil {
		pool.Close()
		return nil, fmt.Errorf("read database %s: %w", pipeline.NameDatabase(pool).Name, err)
	}
	return pool, nil
}

// parkedSelection's flags are pointers so that an unset shell variable cannot widen a selection.
type parkedSelection struct {
	Numbers []int64 `arg:"" optional:"" name:"number" help:"Numbers from 'postern parked list'."`
	Owner   *string `group:"Selection" placeholder:"OWNER" help:"Only this owner's: relay:SLOT or consumer:NAME."`
	Key     *string `group:"Selection" placeholder:"KEY" help:"Only those with this key."`
	ID      *string `group:"Selection" placeholder:"ID" help:"Only those with this event id."`
	Code    *string `group:"Selection" placeholder:"CODE" help:"Only those with this reason code, such as bad-payload."`
}

func (s parkedSelection) filter() (parked.Filter, error) {
	var empty bool
	text := func(flag *string) string {
		if flag == nil {
			return ""
		}
		empty = empty || *flag == ""
		return *flag
	}
	filter := parked.Filter{Seqs: s.Numbers, Owner: parked.Owner(text(s.Owner)), ID: text(s.ID), Code: text(s.Code)}
	if s.Key != nil {
		filter.Key = []byte(*s.Key)
	}
	switch {
	case empty:
		return filter, cli.Usagef("--owner, --id and --code cannot be empty")
	case s.Owner != nil && !strings.Contains(*s.Owner, ":"):
		return filter, cli.Usagef("--owner is relay:SLOT or consumer:NAME, as `postern parked list` shows it")
	}
	return filter, nil
}

type parkedListCmd struct {
	parkedStore
	parkedSelection
	State []parked.State `group:"Selection" enum:"failed,waiting,retry,discard,discarded,corrected" help:"Only those in these states (${enum}). By default, the first four."`
	After int64          `placeholder:"NUMBER" help:"Begin after this number."`
	Limit int            `default:"100" help:"The most to list, up to 10,000."`
}

func (c *parkedListCmd) Run(ctx context.Context, out cli.Output) error {
	filter, err := c.filter()
	if err != nil {
		return err
	}
	if c.Limit < 1 || c.Limit > 10_000 {
		return cli.Usagef("--limit must be from 1 to 10000; --after gives the next page")
	}
	pool, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	filter.States, filter.After = c.State, c.After
	page, err := pipeline.ListParked(ctx, pool, filter, c.Limit)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return guarded(out).JSON(page)
	case len(page.Events) == 0:
		out.Printf("No parked events.\n")
		return nil
	}
	printParked(out, page.Events)
	if page.Next != 0 {
		out.Printf("There are more: add --after %d.\n", page.Next)
	}
	return nil
}

func printParked(out cli.Output, events []pipeline.Parked) {
	rows := [][]string{{"NUMBER", "OWNER", "STATE", "AGE", "TYPE", "KEY", "ID", "CODE", "REASON"}}
	for _, e := range events {
		rows = append(rows, []string{
			fmt.Sprint(e.Number), string(e.Owner), string(e.State), display.Age(e.ParkedAt),
			display.Cut(e.Type, 40), display.Cut(e.KeyText(), 40), display.Cut(e.ID, 40), e.Code, display.Cut(e.Reason, 120),
		})
	}
	display.Table(out, rows)
}

type parkedShowCmd struct {
	parkedStore
	Number   int64            `arg:"" help:"A number from 'postern parked list'."`
	Registry connect.Registry `embed:""`
}

func (c *parkedShowCmd) Run(ctx context.Context, out cli.Output) error {
	registry, err := optionalRegistry(c.Registry)
	if err != nil {
		return err
	}
	pool, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	event, err := pipeline.Inspect(ctx, pool, registry, c.Number)
	switch {
	case errors.Is(err, parked.ErrNotFound):
		return c.showGone(ctx, out, pool)
	case err != nil:
		return err
	case c.JSON:
		return guarded(out).JSON(event)
	}
	rows := [][]string{
		{"number", fmt.Sprint(event.Number)},
		{"owner", string(event.Owner)},
		{"state", fmt.Sprintf("%s, after %s", event.State, display.Count(event.Attempts, "attempt"))},
		{"parked", event.ParkedAt.UTC().Format(time.RFC3339)},
		{"event", fmt.Sprintf("%s, %s version %d, from %s", event.ID, event.Type, event.Version, event.Producer)},
		{"topic", event.Topic},
		{"key", fmt.Sprintf("%s (held back: %t)", event.KeyText(), event.HoldsKey)},
		{"reason", event.Code + ": " + event.Reason},
		{"repair", event.Advice},
	}
	if event.Command != "" {
		rows = append(rows, []string{"", event.Command})
	}
	display.Table(out, append(rows, historyRows(event.History)...))
	out.Printf("\nOrigin:\n")
	rows = nil
	for _, attribute := range event.Origin {
		rows = append(rows, []string{"  " + attribute.Name, attribute.Value})
	}
	display.Table(out, rows)
	if event.Payload != nil {
		printLines(out, "Payload", *event.Payload)
	} else if event.PayloadBase64 != nil {
		printLines(out, "Payload in base64 ("+event.PayloadError+")", base64.StdEncoding.EncodeToString(event.PayloadBase64))
	}
	if event.Correction != "" {
		printLines(out, "Correction", event.Correction)
	}
	return nil
}

// showGone shows the record of who acted, which outlives the event.
func (c *parkedShowCmd) showGone(ctx context.Context, out cli.Output, db parked.DB) error {
	history, err := parked.History(ctx, db, c.Number)
	switch {
	case err != nil:
		return err
	case len(history) == 0:
		return fmt.Errorf("no parked event has the number %d; see `postern parked list`", c.Number)
	case c.JSON:
		return guarded(out).JSON(struct {
			Number  int64           `json:"number"`
			State   string          `json:"state"`
			History []parked.Action `json:"history"`
		}{c.Number, "gone", history})
	}
	if c.Number != 0 { // which stands for no event, but for the uses of `parked resume`
		out.Printf("Event %d is no longer parked.\n", c.Number)
	}
	display.Table(out, historyRows(history))
	return nil
}

func historyRows(history []parked.Action) (rows [][]string) {
	for _, a := range history {
		line := fmt.Sprintf("%s by %s (role %s) %s", a.At.UTC().Format(time.RFC3339), a.Actor, a.Role, a.Note)
		rows = append(rows, []string{a.Action, strings.TrimSpace(line)})
	}
	return rows
}

// printLines indents text, so that none of its lines can pass for one of the report's.
func printLines(out cli.Output, title, text string) {
	out.Printf("\n%s:\n", display.Text(title))
	for line := range strings.Lines(text) {
		out.Printf("  %s\n", display.Text(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")))
	}
}
