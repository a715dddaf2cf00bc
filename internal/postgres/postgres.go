// Package postgres runs a private cluster of the installed Postgres on loopback, as root or not.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/postern/postern/internal/child"
)

// Mode is a way to shut down.
type Mode syscall.Signal

// The shutdown modes, as pg_ctl names them.
const (
	Fast      = Mode(syscall.SIGINT)  // disconnects clients and checkpoints
	Immediate = Mode(syscall.SIGQUIT) // a crash: the next start recovers
)

const (
	stopGrace         = time.Minute
	codeWrongPassword = "28P01"
)

// Cluster is a data folder and the server that runs on it. Its superuser is postgres.
type Cluster struct {
	Bin      string   // the server's programs; see Find
	Dir      string   // an absolute path; as root, the user nobody must be able to reach it
	Port     int      // on 127.0.0.1
	Password string   // the superuser's; if empty, every connection is trusted
	Settings []string // "name=value", read at each Start; the last value of a name wins

	server *child.Child
}

// DataDir returns the server's data folder.
func (c *Cluster) DataDir() string { return filepath.Join(c.Dir, "data") }

func (c *Cluster) logFile() string { return filepath.Join(c.Dir, "postgres.log") }

// URL returns the superuser's address of a database.
func (c *Cluster) URL(database string) string {
	user := url.User("postgres")
	if c.Password != "" {
		user = url.UserPassword("postgres", c.Password)
	}
	return fmt.Sprintf("postgres://%s@127.0.0.1:%d/%s?sslmode=disable", user, c.Port, url.PathEscape(database))
}

// Init makes the data folder, unless it is there.
func (c *Cluster) Init(ctx context.Context) error {
	args := []string{"--username=postgres", "--encoding=UTF8", "--locale=C", "--no-sync"}
	if c.Password == "" {
		return c.Create(ctx, "initdb", append(args, "--auth=trust")...)
	}
	file := filepath.Join(c.Dir, "password")
	if err := c.write(file, c.Password); err != nil {
		return err
	}
	return errors.Join(c.Create(ctx, "initdb", append(args, "--auth=scram-sha-256", "--pwfile="+file)...), os.Remove(file))
}

// Create has initdb or pg_basebackup fill the data folder, whole or not at all, unless it is there.
func (c *Cluster) Create(ctx context.Context, program string, args ...string) error {
	if _, err := os.Stat(c.DataDir()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	partial := c.DataDir() + ".partial"
	if err := errors.Join(c.makeDir(), os.RemoveAll(partial)); err != nil {
		return err
	}
	if output, err := c.command(ctx, program, append(args, "--pgdata="+partial)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s in %s: %w\n%s", program, c.Dir, err, output)
	}
	return os.Rename(partial, c.DataDir())
}

// Start runs the server, with logical decoding on, and waits until it takes connections.
func (c *Cluster) Start(ctx context.Context) error {
	// A file and not flags, so that ALTER SYSTEM still has the last word.
	conf := fmt.Sprintf("port=%d\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\nwal_level=logical\n", c.Port)
	for _, setting := range c.Settings {
		name, value, _ := strings.Cut(setting, "=")
		conf += fmt.Sprintf("%s='%s'\n", name, strings.ReplaceAll(value, "'", "''"))
	}
	if err := c.write(filepath.Join(c.DataDir(), "postgresql.conf"), conf); err != nil {
		return err
	}
	log, err := os.OpenFile(c.logFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := c.command(context.WithoutCancel(ctx), "postgres", "-D", c.DataDir())
	cmd.Stdout, cmd.Stderr = log, log
	if c.server, err = child.Start(cmd, syscall.Signal(Immediate)); err != nil {
		return err
	}
	for {
		err := c.Exec(ctx, "SELECT 1")
		if err == nil {
			return nil
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == codeWrongPassword {
			return errors.Join(fmt.Errorf("the cluster in %s has another password; remove that folder to start afresh", c.Dir), c.Stop(Fast))
		}
		select {
		case <-c.server.Done():
			return fmt.Errorf("postgres stopped while starting:\n%s", c.LogTail())
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("wait for postgres: %w", err), c.Stop(Immediate))
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop shuts the server down and waits. Stopping a stopped server does nothing.
func (c *Cluster) Stop(mode Mode) error {
	if c.server != nil && !c.server.Stop(syscall.Signal(mode), stopGrace) {
		return fmt.Errorf("postgres did not stop within %s and was killed:\n%s", stopGrace, c.LogTail())
	}
	return nil
}

// Server returns the process of the last Start.
func (c *Cluster) Server() *child.Child { return c.server }

// Exec runs a statement as the superuser, in the database postgres.
func (c *Cluster) Exec(ctx context.Context, sql string, args ...any) error {
	conn, err := pgx.Connect(ctx, c.URL("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql, args...)
	return errors.Join(err, conn.Close(ctx))
}

// LogTail returns the end of the server's log.
func (c *Cluster) LogTail() string {
	log, err := os.ReadFile(c.logFile())
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-4096):])
}

func (c *Cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(c.Bin, program), args...)
	cmd.Dir = "/" // the unprivileged user may have no way into the current folder
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return child.Unprivileged(cmd)
}

func (c *Cluster) makeDir() error {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	return child.Share(c.Dir)
}

func (c *Cluster) write(file, text string) error {
	if err := c.makeDir(); err != nil {
		return err
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return err
	}
	return child.Share(file)
}
