//go:build unix

package trust

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"go.yaml.in/yaml/v3"
)

func render(tree *yaml.Node, asJSON bool) ([]byte, error) {
	if asJSON {
		var d document
		if err := tree.Decode(&d); err != nil {
			return nil, err
		}
		text, err := json.MarshalIndent(d, "", "  ")
		return append(text, '\n'), err
	}
	var b bytes.Buffer
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(tree), encoder.Close())
	return b.Bytes(), err
}

// target is a trust file that this process alone may change, until it is closed.
type target struct {
	path   string   // past any link
	folder *os.File // holds the lock, since the file itself is swapped for another
}

// lock waits for other edits, one of which would otherwise undo this one, perhaps a revocation.
func lock(file string) (*target, error) {
	path, err := filepath.EvalSymlinks(file)
	if errors.Is(err, fs.ErrNotExist) {
		path = file
	} else if err != nil {
		return nil, err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", file, err)
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", folder.Name(), errors.Join(err, folder.Close()))
	}
	return &target{path, folder}, nil
}

func (t *target) close() { _ = t.folder.Close() }

// replace swaps the file's content in one step, so that a running consumer never reads half of it.
func (t *target) replace(text []byte) error {
	f, err := os.CreateTemp(t.folder.Name(), ".trust-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", t.path, err)
	}
	_, err = f.Write(text)
	if err = errors.Join(err, t.passAccessTo(f), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), t.path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", t.path, errors.Join(err, os.Remove(f.Name())))
	}
	return t.folder.Sync()
}

// passAccessTo keeps the file's readers. A consumer that could not read the new one would go on trusting the old.
func (t *target) passAccessTo(f *os.File) error {
	info, err := os.Stat(t.path)
	if err != nil {
		return f.Chmod(0o644)
	}
	const readByAll = 0o004
	owner := info.Sys().(*syscall.Stat_t)
	if err := f.Chown(int(owner.Uid), int(owner.Gid)); err != nil && info.Mode()&readByAll == 0 {
		return fmt.Errorf("it would change its owner or group, so run this as its owner or as root: %w", err)
	}
	return f.Chmod(info.Mode().Perm())
}
