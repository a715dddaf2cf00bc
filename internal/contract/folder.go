package contract

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

const maxFileBytes = 8 << 20

// Stamp returns a text that changes when a folder's .avsc files do. It reads only their names,
// sizes and times, so it suits polling. Take it before Load, so that no edit falls between the two.
func Stamp(dir string) (string, error) {
	files, err := list(os.DirFS(dir))
	if err != nil {
		return "", fmt.Errorf("contracts in %s: %w", dir, err)
	}
	hash := sha256.New()
	for _, f := range files {
		_, _ = fmt.Fprintln(hash, f.path, f.info.Size(), f.info.ModTime().UnixNano())
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

type entry struct {
	path string
	info fs.FileInfo
}

// list finds the .avsc files. It follows links and skips names that start with a dot, so that a
// Kubernetes ConfigMap, whose files are links into "..data", shows each file once.
func list(fsys fs.FS) ([]entry, error) {
	l := lister{fsys: fsys, seen: map[likeness][]fs.FileInfo{}}
	if err := l.visit(".", false); err != nil {
		return nil, err
	}
	// Links come last, so that a file with two names is known by its real one.
	for ; len(l.links) > 0; l.links = l.links[1:] {
		err := l.visit(l.links[0], true)
		if err != nil && (isSchema(l.links[0]) || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
	}
	slices.SortFunc(l.files, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return l.files, nil
}

type lister struct {
	fsys  fs.FS
	files []entry
	links []string
	seen  map[likeness][]fs.FileInfo
}

// likeness narrows down the files that may be the same.
type likeness struct{ size, modified int64 }

func isSchema(name string) bool { return strings.EqualFold(path.Ext(name), ".avsc") }

func (l *lister) visit(name string, linked bool) error {
	info, err := fs.Stat(l.fsys, name)
	if err != nil || !info.IsDir() && !isSchema(name) {
		return err
	}
	like := likeness{info.Size(), info.ModTime().UnixNano()}
	if linked && slices.ContainsFunc(l.seen[like], func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return nil
	}
	l.seen[like] = append(l.seen[like], info)
	if !info.IsDir() {
		if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
			return fmt.Errorf("%s is not a regular file of at most %d MiB", name, maxFileBytes>>20)
		}
		l.files = append(l.files, entry{name, info})
		return nil
	}
	children, err := fs.ReadDir(l.fsys, name)
	for _, child := range children {
		switch inner := path.Join(name, child.Name()); {
		case err != nil, strings.HasPrefix(child.Name(), "."):
		case child.Type()&fs.ModeSymlink != 0:
			l.links = append(l.links, inner)
		case child.IsDir() || isSchema(inner):
			err = l.visit(inner, linked)
		}
	}
	return err
}
