package rig

import (
	"path/filepath"
	"testing"
)

// NodeModules returns a folder for NODE_PATH that holds npm packages, each "name@version".
func NodeModules(t testing.TB, packages ...string) string {
	t.Helper()
	dir, err := Cached("node", packages, func(dir string) error {
		return run(t.Context(), "npm", append([]string{"install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund"}, packages...)...)
	})
	Check(t, err)
	return filepath.Join(dir, "node_modules")
}
