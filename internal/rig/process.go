package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/postern/postern/internal/child"
)

// Command says how to run a program.
type Command struct {
	Path         string
	Args         []string
	Env          []string // "NAME=value", added to this process's, less POSTERN_* and CAMPUS_*
	Dir          string
	Stdin        string
	Unprivileged bool // as nobody, when this process is root
}

// Process is a started program and its output. Signal, Kill, Stop, PID and State come from the Child.
type Process struct {
	*child.Child
	name                string
	stdout, stderr, log buffer
}

// Spawn starts a program, which ends with this process at the latest.
func Spawn(c Command) (*Process, error) {
	p := &Process{name: filepath.Base(c.Path)}
	if len(c.Args) > 0 {
		p.name += " " + c.Args[0]
	}
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Env = append(child.Environ(), c.Env...)
	cmd.Dir, cmd.Stdin = c.Dir, strings.NewReader(c.Stdin)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&p.stdout, &p.log), io.MultiWriter(&p.stderr, &p.log)
	if c.Unprivileged {
		child.Unprivileged(cmd)
	}
	var err error
	p.Child, err = child.Start(cmd, syscall.SIGKILL)
	return p, err
}

// Start starts a program. The end of the test kills it, and shows its log if the test failed.
func Start(t testing.TB, c Command) *Process {
	t.Helper()
	p, err := Spawn(c)
	Check(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("log of %s:\n%s", p.name, p.LogTail())
		}
	})
	return p
}

// Result is how a program ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs a program to its end, whatever its exit code.
func Run(t testing.TB, c Command) Result {
	t.Helper()
	p := Start(t, c)
	return Result{Code: p.Wait(t), Stdout: p.Stdout(), Stderr: p.Stderr()}
}

// Output runs a program that must succeed, and returns its standard output.
func Output(t testing.TB, c Command) string {
	t.Helper()
	result := Run(t, c)
	if result.Code != 0 {
		t.Fatalf("%s %q exited with %d", c.Path, c.Args, result.Code)
	}
	return result.Stdout
}

// Exec runs a program that must succeed, and returns its standard output.
func Exec(ctx context.Context, c Command) (string, error) {
	p, err := Spawn(c)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, p.Kill)()
	if state := p.State(); !state.Success() {
		return "", fmt.Errorf("%s: %s\n%s", p.name, state, p.LogTail())
	}
	return p.Stdout(), nil
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Log returns both outputs so far.
func (p *Process) Log() string { return p.log.String() }

// LogTail returns the end of Log.
func (p *Process) LogTail() string {
	log := p.Log()
	return log[max(0, len(log)-16<<10):]
}

// Until waits until cond holds. It fails as soon as the program has ended without that.
func (p *Process) Until(ctx context.Context, what string, cond func() bool) error {
	var held bool
	err := Poll(ctx, what, func() bool {
		exited := p.Exited()
		held = cond()
		return held || exited
	})
	if err == nil && !held {
		err = fmt.Errorf("%s ended (%s) before %s:\n%s", p.name, p.State(), what, p.LogTail())
	}
	return err
}

// Await waits until the log contains text.
func (p *Process) Await(ctx context.Context, text string) error {
	return p.Until(ctx, fmt.Sprintf("%s logs %q", p.name, text), func() bool { return strings.Contains(p.Log(), text) })
}

// WaitFor waits until the log contains text.
func (p *Process) WaitFor(t testing.TB, text string) {
	t.Helper()
	ctx, cancel := patient()
	defer cancel()
	Check(t, p.Await(ctx, text))
}

// Wait waits for the program to end and returns its exit code, which is -1 after a fatal signal.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	Eventually(t, p.name+" exits", p.Exited)
	return p.State().ExitCode()
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate(t testing.TB) int {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait(t)
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}
