package postgres

import (
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
)

var errNotInstalled = errors.New("no Postgres server is installed: add one with `apt-get install postgresql`, " +
	"`brew install postgresql@18` or `micromamba install -c conda-forge postgresql`")

// Find returns the folder of the installed server's programs: the one on PATH, or else the newest in the
// places where packages keep them off it.
func Find() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/[1-9][0-9]/bin/initdb",
		"/usr/pgsql-[1-9][0-9]/bin/initdb",
		"/opt/homebrew/opt/postgresql@*/bin/initdb",
		"/usr/local/opt/postgresql@*/bin/initdb",
	} {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return filepath.Dir(slices.Max(found)), nil
		}
	}
	return "", errNotInstalled
}
