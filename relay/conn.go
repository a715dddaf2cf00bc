package relay

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/ledger"
)

const (
	connectTimeout = 10 * time.Second
	queryTimeout   = 30 * time.Second
	readBufferSize = 128 << 10
)

// pinned overrides whatever a role or database sets that could change a value's text, hide a warning,
// cut a long call short, or lose a commit.
var pinned = map[string]string{
	"client_encoding": "UTF8", "DateStyle": "ISO, MDY", "IntervalStyle": "postgres", "TimeZone": "UTC",
	"bytea_output": "hex", "extra_float_digits": "3", "standard_conforming_strings": "on", "client_min_messages": "warning",
	"statement_timeout": "0", "lock_timeout": "0", "idle_session_timeout": "0", "idle_in_transaction_session_timeout": "0",
	"default_transaction_isolation": "read committed", "synchronous_commit": "on", "row_security": "off", "jit": "off",
}

func (r *Relay) poolConfig(role ledger.Role) *pgxpool.Config {
	config := r.config.Database.Copy()
	config.MaxConns, config.MinConns = 6, 0
	config.MaxConnIdleTime = time.Minute
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement // whatever a URL meant for a pooler says
	maps.Copy(config.ConnConfig.RuntimeParams, pinned)
	config.ConnConfig.RuntimeParams["application_name"] = role.ApplicationName(r.config.Slot)
	return config
}

// bulkConn is a connection that reads many rows. Its calls take no context, which would cost a
// goroutine each: it closes when the context that opened it ends, or after a silence.
type bulkConn struct {
	*pgconn.PgConn
	skipped error // the server's warning that it left rows out
	unhook  func() bool
}

func (r *Relay) openBulk(ctx context.Context, silence time.Duration, settings map[string]string) (*bulkConn, error) {
	config, err := r.connConfig(ctx, ledger.Worker)
	if err != nil {
		return nil, err
	}
	maps.Copy(config.RuntimeParams, settings)
	c := &bulkConn{}
	var reader *patientReader
	config.BuildFrontend = func(from io.Reader, to io.Writer) *pgproto3.Frontend {
		reader = &patientReader{from: from, silence: silence}
		return pgproto3.NewFrontend(bufio.NewReaderSize(reader, readBufferSize), to)
	}
	var warned string
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		// Postgres 18 only warns of a missing publication, and skips its rows. A wait for a standby has the same code.
		if notice.Code == codeNotInPrerequisiteState && notice.File == "pgoutput.c" {
			c.skipped = unreadableError{errors.New(notice.Message)}
		}
		if notice.Message != warned {
			warned = notice.Message
			r.log.Warn("Postgres warns", "warning", notice.Message, "detail", notice.Detail)
		}
	}
	if c.PgConn, err = pgconn.ConnectConfig(ctx, &config.Config); err != nil {
		return nil, err
	}
	socket := c.Conn()
	reader.socket = socket
	c.unhook = context.AfterFunc(ctx, func() { _ = socket.Close() })
	return c, nil
}

func (c *bulkConn) close() {
	c.unhook()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.Close(ctx)
}

// query runs a statement with text parameters, where nil is NULL, and calls visit for each row.
func (c *bulkConn) query(sql string, params []*string, format int16, visit func(*pgconn.ResultReader) error) error {
	values := make([][]byte, len(params))
	for i, param := range params {
		if param != nil {
			values[i] = []byte(*param)
		}
	}
	result := c.ExecParams(context.Background(), sql, values, nil, nil, []int16{format})
	for result.NextRow() {
		if c.skipped != nil {
			return c.skipped
		}
		if err := visit(result); err != nil {
			return err // the rest is not worth reading, and the caller closes the connection
		}
	}
	_, err := result.Close()
	return cmp.Or(c.skipped, err)
}

// patientReader gives up on a connection that is open but silent.
type patientReader struct {
	from    io.Reader
	socket  net.Conn
	silence time.Duration
}

func (p *patientReader) Read(into []byte) (int, error) {
	if p.socket != nil {
		if err := p.socket.SetReadDeadline(time.Now().Add(p.silence)); err != nil {
			return 0, err
		}
	}
	return p.from.Read(into)
}

// SQLSTATE codes that the relay acts on.
const (
	codeProtocolViolation      = "08P01"
	codeUndefinedObject        = "42704"
	codeNotInPrerequisiteState = "55000"
	codeObjectInUse            = "55006"
)

func hasCode(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == code
}

// unreadableError says that the slot holds transactions from a time when the publication did not exist.
type unreadableError struct{ error }
