// Package local runs the whole campus on one machine, with no Docker and no Java: a private Postgres, an
// embedded broker, and the very commands that a deployment runs.
package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/serve"
	contracts "github.com/postern/postern/schemas/campus"
)

// Config is the flags of `campus up`.
type Config struct {
	Dir         string `default:".postern" help:"Folder for the data, secrets and logs. Remove it to start afresh."`
	Port        int    `default:"8400" help:"First of the 20 loopback ports to use."`
	Contracts   string `placeholder:"DIR" help:"Folder of the campus contracts. By default a copy of those built in."`
	Postern     string `placeholder:"FILE" help:"The postern binary. By default it lies beside this one."`
	PostgresBin string `placeholder:"DIR" help:"Folder of Postgres's initdb and postgres. By default the installed ones."`
}

// Ports is how many ports Up reserves.
const Ports = 20

// port is an offset from Config.Port.
type port int

const (
	consolePort port = iota
	reservationsPort
	accessPort
	noticesPort
	registryPort
	brokerPort
	postgresPort

	monitorPorts port = 10 // and the following: health and metrics
)

// campus is one run.
type campus struct {
	Config
	self    string // this binary
	secrets setup.Dir
	out     cli.Output
	fail    context.CancelCauseFunc // ends the run
	stops   []func() error          // in order of starting
}

// Up starts everything, shows a booking's way to the door, and stays up until ctx ends.
func Up(ctx context.Context, config Config, out cli.Output) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	c := &campus{Config: config, secrets: setup.Dir(config.Dir), out: out, fail: fail}
	err := c.run(running)
	if running.Err() != nil {
		err = context.Cause(running) // what was under way has only been interrupted
	}
	if ctx.Err() != nil {
		err = nil
		out.Printf("\nStopping. The data stays in %s.\n", c.Dir)
	}
	for i := len(c.stops) - 1; i >= 0; i-- {
		err = errors.Join(err, c.stops[i]())
	}
	return err
}

func (c *campus) run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		c.findFiles, c.lock, c.checkPorts, c.copyContracts, c.startPostgres, c.startBroker, c.startPrograms, c.tour,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	c.suggest()
	<-ctx.Done()
	return nil
}

func (c *campus) findFiles(context.Context) (err error) {
	if c.self, err = os.Executable(); err != nil {
		return err
	}
	if c.Postern == "" {
		c.Postern = filepath.Join(filepath.Dir(c.self), "postern")
	}
	if _, err := os.Stat(c.Postern); err != nil {
		return fmt.Errorf("%w: use `make run`, which builds it, or give --postern", err)
	}
	if err := os.MkdirAll(filepath.Join(c.Dir, "logs"), 0o755); err != nil {
		return fmt.Errorf("%w: give --dir a folder that you can write", err)
	}
	return nil
}

func (c *campus) copyContracts(context.Context) error {
	if c.Contracts != "" {
		return nil
	}
	c.Contracts = filepath.Join(c.Dir, "built-in-contracts")
	if err := os.RemoveAll(c.Contracts); err != nil {
		return err
	}
	return os.CopyFS(c.Contracts, contracts.Contracts)
}

func (c *campus) lock(context.Context) error {
	file, err := os.OpenFile(filepath.Join(c.Dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return fmt.Errorf("%w: give --dir a folder that you can write", err)
	}
	c.stops = append(c.stops, file.Close)
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return fmt.Errorf("a campus is running in %s already: stop it, or give this one its own --dir and --port", c.Dir)
	}
	return nil
}

// checkPorts finds a taken port before anything has started, and before a stranger on it gets a request.
func (c *campus) checkPorts(ctx context.Context) error {
	if c.Port < 1024 || c.Port+Ports > 1<<16 {
		return cli.Usagef("--port must be from 1024 to %d", 1<<16-Ports)
	}
	used := []port{brokerPort, postgresPort}
	for _, p := range slices.Concat(c.programs()...) {
		used = append(used, p.ports...)
	}
	for _, p := range used {
		listener, err := serve.Listen(ctx, c.addr(p))
		if err != nil {
			return fmt.Errorf("%w, as in: make run ARGS=--port=%d", err, 1024+(c.Port+1000-1024)%60000)
		}
		if err := listener.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (c *campus) addr(p port) string { return fmt.Sprintf("127.0.0.1:%d", c.Port+int(p)) }

func (c *campus) url(p port) string { return "http://" + c.addr(p) }

func (c *campus) databaseURL(role, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", role, c.addr(postgresPort), database)
}
