package keys

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/postern/postern/internal/wait"
)

// File is a signing key that is replaced when its file is.
type File struct {
	path, source string
	key          atomic.Pointer[Private]
}

// LoadFile reads the key of a source.
func LoadFile(path, source string) (*File, error) {
	f := &File{path: path, source: source}
	_, err := f.load()
	return f, err
}

func (f *File) load() (changed bool, err error) {
	key, err := Load(f.path)
	if err != nil {
		return false, err
	}
	if key.Source != "" && key.Source != f.source {
		return false, fmt.Errorf("%s is a key for %q, so consumers would refuse what %q signs with it; make one with `postern keys new`",
			f.path, key.Source, f.source)
	}
	if old := f.key.Load(); old != nil && old.Public() == key.Public() {
		return false, nil
	}
	f.key.Store(key)
	return true, nil
}

// Key returns the current key.
func (f *File) Key() *Private { return f.key.Load() }

// Follow reads the file again until ctx ends.
func (f *File) Follow(ctx context.Context, log *slog.Logger) {
	wait.KeepLoading(ctx, log, "signing key", func() error {
		changed, err := f.load()
		if changed {
			log.Info("signing with a new key", "key", f.Key().ID)
		}
		return err
	})
}
