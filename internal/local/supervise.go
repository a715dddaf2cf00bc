package local

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/postern/postern/internal/child"
)

const (
	patience  = 2 * time.Minute
	stopGrace = 15 * time.Second
)

func (c *campus) startPrograms(ctx context.Context) error {
	for _, stage := range c.programs() {
		for _, p := range stage {
			if err := c.start(p); err != nil {
				return err
			}
		}
		for _, p := range stage {
			if err := await(ctx, func() error { return get(ctx, p.ready) }); err != nil {
				return fmt.Errorf("%s did not get ready; see %s: %w", p.name, c.logFile(p), err)
			}
			if address := c.url(p.ports[0]); p.ports[0] < monitorPorts {
				c.announce(p.name, address)
			} else {
				c.announce(p.name, address+"/metrics")
			}
		}
	}
	return nil
}

func (c *campus) logFile(p program) string { return filepath.Join(c.Dir, "logs", p.name+".log") }

// start runs a program until the campus stops. If it ends sooner, so does the campus.
func (c *campus) start(p program) error {
	log, err := os.Create(c.logFile(p))
	if err != nil {
		return err
	}
	lines, output := io.Pipe()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = child.Environ(), output, output
	process, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		return errors.Join(err, log.Close())
	}
	go func() {
		_ = output.CloseWithError(errors.New(process.State().String())) // always nil
	}()
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		c.fail(fmt.Errorf("%s ended (%w); see %s", p.name, c.copyLog(p, lines, log), log.Name()))
	}()
	c.stops = append(c.stops, func() error {
		process.Stop(syscall.SIGTERM, stopGrace)
		<-logged
		return log.Close()
	})
	return nil
}

// copyLog keeps every line in the log, and shows those that tell of trouble. It returns how they ended.
func (c *campus) copyLog(p program, lines io.Reader, log io.Writer) error {
	for reader := bufio.NewReader(lines); ; {
		line, err := reader.ReadString('\n')
		fmt.Fprint(log, line)
		if line != "" && !strings.Contains(line, " level=INFO ") {
			c.out.Printf("[%s] %s", p.name, line)
		}
		if err != nil {
			return err
		}
	}
}

// await repeats try until it succeeds.
func await(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(patience))
	return err
}

func get(ctx context.Context, url string) error {
	_, err := call(ctx, http.MethodGet, url, "", nil)
	return err
}

// statusError is an answer that is not a success.
type statusError struct {
	status int
	body   []byte
}

func (e statusError) Error() string { return fmt.Sprintf("status %d: %s", e.status, e.body) }

func call(ctx context.Context, method, url, token string, body io.Reader) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = statusError{response.StatusCode, answer}
	}
	return answer, err
}
