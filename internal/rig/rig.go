// Package rig gives tests and benchmarks real servers and processes, all on loopback.
//
// Most tests share one Postgres and one Apache Kafka:
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	url := rig.Database(t) // fresh and empty
//	pool := rig.Pool(t, url)
//	brokers, topic := rig.Brokers(t), rig.Name(t) // topics are not created by themselves
//	relay := rig.Start(t, rig.Command{Path: rig.Postern(t), Args: []string{"relay"}, Env: env})
//	relay.WaitFor(t, "streaming")
//	rig.Eventually(t, "the event arrives", func() bool { ... })
//
// They are those that RIG_POSTGRES and RIG_BROKERS name, which `go run ./internal/rig/servers` provides,
// or else start on first use. A test that stops or configures a server takes its own, from NewPostgres or
// NewKafka. So does one that measures WAL or holds a write open for long: a new replication slot waits
// for every writer in the cluster.
//
// Whatever takes a testing.TB fails the test on an error and cleans up after it. Programs that are not
// tests call the function beneath, which takes a context and returns the error: StartPostgres, StartKafka,
// StartDebezium, Spawn, Compile, Poll and Port.
package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test spends it, so it is sized for a loaded machine.
const Patience = 2 * time.Minute

// Long reports whether RIG_LONG asks for the large sizes of tests.
func Long() bool { return os.Getenv("RIG_LONG") != "" }

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Poll waits until cond holds or ctx ends.
func Poll(ctx context.Context, what string, cond func() bool) error {
	for pause := 2 * time.Millisecond; !cond(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting until %s: %w", what, ctx.Err())
		case <-time.After(pause):
		}
	}
	return nil
}

// Eventually waits until cond holds, and fails the test if that takes longer than Patience.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	ctx, cancel := patient()
	defer cancel()
	Check(t, Poll(ctx, what, cond))
}

// patient is not derived from the test's context, which has ended by the time of clean-up.
func patient() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), Patience)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a new name that is valid for a topic, group, slot, role or database.
func Name(t testing.TB) string { return unique(t.Name()) }

func unique(hint string) string {
	hint = notInName.ReplaceAllString(strings.ToLower(hint), "_")
	return hint[:min(len(hint), 24)] + "_" + strings.ToLower(rand.Text()[:8])
}

// moduleRoot returns the folder of the module that holds the current folder.
func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(err, errors.New("no go.mod above the current folder: run this inside the repository"))
}

// Path returns the absolute form of a path within the repository.
func Path(t testing.TB, path string) string {
	t.Helper()
	root, err := moduleRoot()
	Check(t, err)
	return filepath.Join(root, path)
}

// SharedData returns the place of a public test file or folder in ../shared/data, beside the repository.
// It skips the test where that is absent.
func SharedData(t testing.TB, path string) string {
	t.Helper()
	full := Path(t, filepath.Join("..", "shared", "data", path))
	if _, err := os.Stat(full); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("the public test data ../shared/data/%s is absent", path)
	}
	return full
}
