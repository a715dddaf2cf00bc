package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/internal/local"
	"github.com/postern/postern/internal/rig"
)

const isUp = "The campus is up"

func upCommand(t *testing.T) (_ rig.Command, dir string, port int) {
	// Not t.TempDir, which no other user can enter: under root, Postgres's data would go elsewhere.
	dir, err := os.MkdirTemp("", "campus año's ")
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, os.RemoveAll(dir)) })
	rig.Check(t, os.Chmod(dir, 0o755))
	port, err = rig.Ports(local.Ports)
	rig.Check(t, err)
	return rig.Command{
		Path: rig.Build(t, "./cmd/campus"),
		Args: []string{"up", "--dir", dir, "--port", fmt.Sprint(port), "--postern", rig.Postern(t)},
	}, dir, port
}

// left counts the mentions of dir in command lines: each process that `up` starts has one.
func left(t *testing.T, dir string) int {
	return strings.Count(rig.Output(t, rig.Command{Path: "ps", Args: []string{"-Aww", "-o", "args"}}), dir[strings.LastIndex(dir, " "):]+"/")
}

func TestUpRunsStopsAndFindsItsData(t *testing.T) {
	command, dir, _ := upCommand(t)
	first := rig.Start(t, command)
	first.WaitFor(t, isUp)

	if second := rig.Run(t, command); second.Code != 1 || !strings.Contains(second.Stderr, "running in") {
		t.Errorf("a second campus in the same folder: %+v", second)
	}
	_, suggested, _ := strings.Cut(first.Stdout(), "another terminal:\n")
	suggested, _, _ = strings.Cut(suggested, isUp)
	shown := rig.Output(t, rig.Command{Path: "bash", Args: []string{"-e"}, Stdin: "curl() { command curl --fail --silent \"$@\"; }\n" + suggested})
	if !strings.Contains(shown, `"status":"confirmed"`) || !strings.Contains(shown, `"reservaId":"r-73"`) {
		t.Errorf("the suggested commands printed:\n%s", shown)
	}
	token, err := os.ReadFile(filepath.Join(dir, "access", "token"))
	rig.Check(t, err)
	if strings.Contains(first.Log(), strings.TrimSpace(string(token))) {
		t.Error("a token was printed")
	}

	if left(t, dir) < 2 {
		t.Fatal("ps does not show the campus")
	}
	first.Signal(syscall.SIGINT)
	if code := first.Wait(t); code != 0 || left(t, dir) != 0 {
		t.Fatalf("Ctrl-C: exit code %d, %d mentions left", code, left(t, dir))
	}
	if trouble := regexp.MustCompile(`level=ERROR.*`).FindString(first.Log()); trouble != "" {
		t.Errorf("a quiet run logged %s", trouble)
	}

	again := rig.Start(t, command)
	again.WaitFor(t, isUp)
	if !strings.Contains(again.Stdout(), "from earlier runs") {
		t.Error("the second run did not find the first one's bookings")
	}
	if runtime.GOOS == "linux" {
		again.Signal(syscall.SIGKILL)
	} else {
		again.Signal(syscall.SIGTERM)
	}
	rig.Eventually(t, "no process is left", func() bool { return left(t, dir) == 0 })
}

func TestUpExplainsATakenPort(t *testing.T) {
	command, _, port := upCommand(t)
	for _, offset := range []int{1, 5, 6, 14} {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+offset))
		rig.Check(t, err)
		result := rig.Run(t, command)
		rig.Check(t, listener.Close())
		if want := fmt.Sprintf("%d: the port is taken", port+offset); result.Code != 1 || !strings.Contains(result.Stderr, want) || !strings.Contains(result.Stderr, "--port=") {
			t.Errorf("got %+v, want %q", result, want)
		}
	}
}
