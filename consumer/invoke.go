package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/jackc/pgx/v5"
)

var errTxOwned = errors.New("consumer: a handler cannot commit or roll back the inbox's transaction; return nil or an error")

// handlerTx is the transaction as a handler sees it.
type handlerTx struct{ pgx.Tx }

func (handlerTx) Commit(context.Context) error   { return errTxOwned }
func (handlerTx) Rollback(context.Context) error { return errTxOwned }

// runHandlers applies events, with as few calls as keep each key's order.
func runHandlers(ctx context.Context, tx pgx.Tx, events []*event) error {
	for _, group := range byHandler(events) {
		if err := group[0].handler.run(ctx, handlerTx{tx}, group); err != nil {
			return handlerError{err}
		}
	}
	return nil
}

// byHandler cuts events into groups of one handler each. An event joins its handler's latest group
// unless an earlier event of its key stands in a later one (Ordered).
func byHandler(events []*event) [][]*event {
	if len(events) > 0 && !slices.ContainsFunc(events, func(e *event) bool { return e.handler != events[0].handler }) {
		return [][]*event{events}
	}
	var groups [][]*event
	ofHandler, ofKey := map[*handler]int{}, make(map[string]int, len(events))
	for _, e := range events {
		i, ok := ofHandler[e.handler]
		if !ok || i < ofKey[e.Key] {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i], ofHandler[e.handler], ofKey[e.Key] = append(groups[i], e), i, i
	}
	return groups
}

// invoke makes one call of a handler, and finds every way in which it can fail.
func invoke(ctx context.Context, tx pgx.Tx, events []*event, call func(context.Context) error) (err error) {
	spanCtx, endSpan := continueTrace(ctx, events)
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", recovered, debug.Stack())
		}
		conn := tx.Conn().PgConn()
		switch {
		case err != nil:
		case conn.IsClosed():
			err = errors.New("the connection to the database was lost")
		case conn.IsBusy():
			err = errors.New("the handler left rows or a batch open; close them before it returns")
		case conn.TxStatus() == 'E':
			err = errors.New("the handler ignored an SQL error, which aborted the transaction; return it, or use a savepoint with tx.Begin")
		case conn.TxStatus() != 'T':
			err = Permanent(errTxOwned)
		}
		// An outage is never bad data, whatever the handler made of it.
		if err != nil && (conn.IsClosed() || ctx.Err() != nil || isDatabaseOutage(err)) {
			err = Transient(err)
		}
		endSpan(err)
	}()
	return call(spanCtx)
}
