package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestRegistryKeepsSchemasBehindCredentials(t *testing.T) {
	secrets, database, address := t.TempDir(), rig.Database(t), rig.FreeAddr(t)
	users, tokens := filepath.Join(secrets, "users"), filepath.Join(secrets, "tokens")
	rig.Check(t, os.WriteFile(users, []byte("ci:hunter2\n"), 0o600))
	rig.Check(t, os.WriteFile(tokens, []byte("sesame\n"), 0o600))
	command := rig.Command{Path: rig.Postern(t), Args: []string{
		"registry", "--database", database, "--listen", address, "--users-file", users, "--tokens-file", tokens,
	}}
	server := rig.Start(t, command)
	server.WaitFor(t, "registry is serving")
	dir := rig.Path(t, "schemas/campus")
	schemasRun(t, 1, "401", "register", dir, "--registry", "http://"+address)
	if wrong := schemasRun(t, 1, "credentials", "check", dir, "--against", "http://ci:hunter3@"+address); strings.Contains(wrong.Stderr, "hunter3") {
		t.Errorf("the password is in the error: %s", wrong.Stderr)
	}
	schemasRun(t, 0, "registered", "register", dir, "--registry", "http://ci:hunter2@"+address)
	if second := rig.Run(t, command); second.Code != 1 || !strings.Contains(second.Stderr, "the port is taken") {
		t.Errorf("a second one on the port: %+v", second)
	}
	if code := server.Terminate(t); code != 0 {
		t.Errorf("SIGTERM: exit %d", code)
	}
	rig.Start(t, command).WaitFor(t, "registry is serving")
	schemasRun(t, 0, "unchanged", "register", dir, "--registry", "http://"+address, "--registry-token-file", tokens)
}

func TestRegistryNeedsCredentialsOffLoopback(t *testing.T) {
	got := rig.Run(t, rig.Command{Path: rig.Postern(t), Args: []string{"registry", "--listen", "0.0.0.0:0"}})
	if got.Code != 2 || !strings.Contains(got.Stderr, "needs credentials") {
		t.Errorf("got %+v", got)
	}
}
