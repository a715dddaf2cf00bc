// Package child runs a program that does not outlive its parent.
package child

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Child is a program that was started.
type Child struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start starts cmd. On Linux it gets the signal orphaned should this process die, however that happens.
func Start(cmd *exec.Cmd, orphaned syscall.Signal) (*Child, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	tie(cmd.SysProcAttr, orphaned)
	cmd.WaitDelay = time.Second // a grandchild may keep the output pipes open
	c := &Child{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the signal when the forking thread ends, so keep that thread for the child's life.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(c.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // State has the outcome
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	return c, nil
}

// PID returns the process id.
func (c *Child) PID() int { return c.cmd.Process.Pid }

// Done is closed once the program has ended.
func (c *Child) Done() <-chan struct{} { return c.done }

// Exited reports whether the program has ended.
func (c *Child) Exited() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// State waits for the program to end and tells how it did, and what it used.
func (c *Child) State() *os.ProcessState {
	<-c.done
	return c.cmd.ProcessState
}

// Signal sends sig, unless the program has ended.
func (c *Child) Signal(sig syscall.Signal) { _ = c.cmd.Process.Signal(sig) }

// Kill ends the program at once and waits until it is gone.
func (c *Child) Kill() {
	c.Signal(syscall.SIGKILL)
	<-c.done
}

// Stop sends sig and waits. A program that is still there after grace is killed, and Stop reports false.
func (c *Child) Stop(sig syscall.Signal, grace time.Duration) bool {
	c.Signal(sig)
	select {
	case <-c.done:
		return true
	case <-time.After(grace):
		c.Kill()
		return false
	}
}

// Environ returns this process's environment less the variables that stand for flags of postern and
// campus, which would reach a child unasked.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "POSTERN_") || strings.HasPrefix(v, "CAMPUS_")
	})
}
