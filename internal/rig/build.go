package rig

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

var built sync.Map // binary's path: func() error

// Compile builds a main package, named from the repository's root ("./cmd/postern"), once per process.
// Binaries stay in bin/test, where other test processes find them up to date and skip the link.
func Compile(ctx context.Context, pkg string, flags ...string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test", digest(append([]string{pkg}, flags...)))
	binary := filepath.Join(dir, filepath.Base(pkg))
	build, _ := built.LoadOrStore(binary, sync.OnceValue(func() error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return locked(dir+".lock", func() error {
			args := append(append([]string{"build", "-o", binary}, flags...), pkg)
			_, err := Exec(context.WithoutCancel(ctx), Command{Path: "go", Args: args, Dir: root})
			return err
		})
	}))
	return binary, build.(func() error)()
}

// Build returns the binary of a main package, built with the given flags of `go build`.
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	binary, err := Compile(t.Context(), pkg, flags...)
	Check(t, err)
	return binary
}

// Postern returns the postern binary.
func Postern(t testing.TB) string {
	t.Helper()
	return Build(t, "./cmd/postern")
}
