package consumer

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Permanent marks a handler's error as one that trying again cannot mend: the event is parked at
// once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// Transient marks a handler's error as no fault of the event: the consumer tries again for as long
// as it takes, and never parks it. Transient(nil) is nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transientError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func isPermanent(err error) bool { return errors.As(err, new(permanentError)) }

func isTransient(err error) bool { return errors.As(err, new(transientError)) }

// handlerError is a failure that one of a transaction's events may have caused. Every other
// failure of a transaction is an outage.
type handlerError struct{ error }

func (e handlerError) Unwrap() error { return e.error }

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// outageStates are the SQLSTATE classes and codes that describe the server or a rival transaction.
var outageStates = []string{
	"08",    // connection exception
	"25006", // read-only transaction: this server is now a standby
	"25P03", // idle in transaction for too long
	"40",    // deadlock, serialization failure
	"53",    // out of disk, memory or connections
	"55P03", // lock not available
	"57",    // cancelled, timed out, shutting down
	"58",    // I/O error
}

func isDatabaseOutage(err error) bool {
	state := sqlState(err)
	return errors.As(err, new(*pgconn.ConnectError)) ||
		slices.ContainsFunc(outageStates, func(prefix string) bool { return strings.HasPrefix(state, prefix) })
}
