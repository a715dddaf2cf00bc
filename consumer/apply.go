package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/parked"
)

// drainTime is how long an open transaction may go on once it is told to stop.
const drainTime = 10 * time.Second

var errTooManyFailures = errors.New("too many keys have failed in a row, which looks like a bad deploy and not bad events")

// A commit that a crash can undo would lose the event, and a frozen process must not keep its locks.
const guardTransaction = `SELECT set_config('idle_in_transaction_session_timeout', $1, true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// transact runs body in a transaction. body gets a batch to add its first statements to, and must send it.
func (c *Consumer) transact(stop context.Context, body func(ctx context.Context, tx pgx.Tx, opening *pgx.Batch) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stop), c.config.Timeout)
	defer cancel()
	defer context.AfterFunc(stop, func() { time.AfterFunc(drainTime, cancel) })()

	tx, err := c.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	defer tx.Rollback(ctx)
	opening := &pgx.Batch{}
	opening.Queue(guardTransaction, strconv.FormatInt(c.config.Timeout.Milliseconds(), 10))
	if err := body(ctx, tx, opening); err != nil {
		return err
	}
	switch err := tx.Commit(ctx); {
	case err == nil:
		c.stats.progressed()
		return nil
	case sqlState(err) != "" && !isDatabaseOutage(err): // a deferred constraint or trigger
		return handlerError{fmt.Errorf("commit: %w", err)}
	default:
		return fmt.Errorf("commit: %w", err)
	}
}

// apply is the one way from a checked event to its effect (Once). It claims the events, decides each
// one's outcome, runs the handlers and parks what is refused. holding is read once opening is sent,
// and says whether the parked store may hold back a key.
func (c *Consumer) apply(ctx context.Context, tx pgx.Tx, opening *pgx.Batch, events []*event, holding *bool) error {
	list := make([]inbox.Claim, 0, len(events))
	for _, e := range events {
		if e.claimsID() {
			list = append(list, e.claim())
		}
	}
	claims := c.inbox.Queue(opening, list)
	if err := tx.SendBatch(ctx, opening).Close(); err != nil {
		return fmt.Errorf("claim events in the inbox: %w", err)
	}
	if err := claims.Settle(ctx, tx); err != nil {
		return err
	}
	held := map[parked.Key]bool{}
	if *holding {
		var err error
		if held, err = c.heldKeys(ctx, tx, events); err != nil {
			return err
		}
	}
	run := decide(events, claims, held)
	if len(run) == 0 {
		if err := c.checkFailures(ctx, tx, events); err != nil {
			return err
		}
	}
	if err := runHandlers(ctx, tx, run); err != nil {
		return err
	}
	closing := &pgx.Batch{}
	if claims.Finish(closing); closing.Len() > 0 {
		if err := tx.SendBatch(ctx, closing).Close(); err != nil {
			return fmt.Errorf("complete the inbox's claims: %w", err)
		}
	}
	return c.park(ctx, tx, events)
}

func (c *Consumer) heldKeys(ctx context.Context, tx pgx.Tx, events []*event) (map[parked.Key]bool, error) {
	keys := make([]parked.Key, 0, len(events))
	for _, e := range events {
		if key, ok := e.key(); ok && e.verified {
			keys = append(keys, key)
		}
	}
	return c.parked.Held(ctx, tx, keys)
}

// decide gives each event its outcome, in order, and returns those to apply.
func decide(events []*event, claims *inbox.Claims, held map[parked.Key]bool) (run []*event) {
	run = make([]*event, 0, len(events))
	next := 0
	for _, e := range events {
		claim, verdict := -1, inbox.New
		if e.claimsID() {
			claim, verdict = next, claims.Verdict(next)
			e.reply = claims.Reply(claim)
			next++
		}
		key, keyed := e.key()
		e.outcome, e.verdict = e.judge(verdict, keyed && len(held) > 0 && held[key])
		switch {
		case e.outcome == applied:
			claims.Keep(claim)
			run = append(run, e)
		case e.outcome == discarded && claim >= 0:
			claims.Keep(claim)
		case keyed && e.failsKey():
			held[key] = true
		}
	}
	return run
}

func (e *event) judge(verdict inbox.Verdict, held bool) (outcome, *refusal) {
	switch {
	case e.isDiscard():
		return discarded, nil
	case e.refusal == nil && e.handler == nil && !e.verified:
		return ignored, nil
	case e.refusal == nil && e.handler == nil:
		return skipped, nil
	case verdict == inbox.Duplicate:
		return duplicate, nil
	case e.refusal != nil && !e.refusal.holds:
		return refused, e.refusal
	// A parked event was fresh when it arrived, or an operator has vouched for it since.
	case verdict == inbox.Stale && (e.row == nil || isPowerless(e.row.Code)):
		return refused, refusalStale
	case verdict == inbox.Conflict && e.refusal != nil && e.refusal.code == parked.CodeSchema:
		return refused, &refusal{code: parked.CodeSchema, reason: e.refusal.reason}
	case verdict == inbox.Conflict:
		return refused, refusalConflict
	case held:
		return waiting, refusalHeld
	case e.refusal != nil:
		return refused, e.refusal
	}
	return applied, nil
}

// checkFailures refuses to park one more failure after too many in a row, unless an operator has said
// to since they began.
func (c *Consumer) checkFailures(ctx context.Context, tx pgx.Tx, events []*event) error {
	failed, since := c.stats.keysFailed()
	if c.config.PauseAfter < 0 || failed < c.config.PauseAfter {
		return nil
	}
	i := slices.IndexFunc(events, func(e *event) bool { return e.failsKey() && e.stored() && e.row == nil })
	if i < 0 {
		return nil
	}
	resumed, err := c.parked.Resumed(ctx, tx, time.Since(since))
	if resumed {
		return nil
	}
	return errors.Join(fmt.Errorf("%w; fix the cause, or run `postern parked resume --consumer %s` to park them; the latest is event %q: %s",
		errTooManyFailures, c.config.Name, events[i].ID, events[i].verdict.reason), err)
}
