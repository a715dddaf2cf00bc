package rig

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/postern/postern/internal/child"
)

// PgBouncer starts a pool in transaction mode for the length of the test, and returns the URL of the same database
// and role through it. It has few server connections and takes them in turn, so that whatever relies on session state fails.
func PgBouncer(t testing.TB, address string) string {
	t.Helper()
	server, err := url.Parse(address)
	Check(t, err)
	dir, err := os.MkdirTemp("", "rig-pgbouncer-") // the test's own folder may be closed to the user that it runs as
	Check(t, err)
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	port, file := FreePort(t), filepath.Join(dir, "pgbouncer.ini")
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
	Check(t, child.Share(dir))
	Check(t, os.WriteFile(file, []byte(settings), 0o644))
	Start(t, Command{Path: Program(t, "pgbouncer"), Args: []string{file}, Dir: dir, Unprivileged: true}).WaitFor(t, "process up")
	return Via(address, loopback(port))
}
