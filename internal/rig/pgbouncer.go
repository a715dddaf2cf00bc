package rig

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/postern/postern/internal/child"
)

// PgBouncer pools one database in transaction mode.
type PgBouncer struct {
	*Process
	URL string // the same database and role, through the pool
	dir string
}

// StartPgBouncer starts a pool before the database at address. It has few server connections and takes
// them in turn, so that whatever relies on session state fails.
func StartPgBouncer(ctx context.Context, address string) (*PgBouncer, error) {
	program, err := LookPath("pgbouncer")
	if err != nil {
		return nil, err
	}
	server, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	port, err := Port()
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{URL: Via(address, loopback(port))}
	if b.dir, err = os.MkdirTemp("", "rig-pgbouncer-"); err != nil {
		return nil, err
	}
	file := filepath.Join(b.dir, "pgbouncer.ini")
	settings := fmt.Sprintf(`[databases]
* = host=%s port=%s user=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`, server.Hostname(), server.Port(), server.User.Username(), port)
	if err = errors.Join(child.Share(b.dir), os.WriteFile(file, []byte(settings), 0o644)); err == nil {
		b.Process, err = Spawn(Command{Path: program, Args: []string{file}, Dir: b.dir, Unprivileged: true})
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.dir))
	}
	if err := b.Await(ctx, "process up"); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// NewPgBouncer starts a pool that lasts as long as the test.
func NewPgBouncer(t testing.TB, address string) *PgBouncer {
	t.Helper()
	b, err := StartPgBouncer(t.Context(), address)
	Check(t, err)
	t.Cleanup(func() { Check(t, b.Close()) })
	return b
}

// Close ends the pool and removes its files.
func (b *PgBouncer) Close() error {
	b.Kill()
	return os.RemoveAll(b.dir)
}
