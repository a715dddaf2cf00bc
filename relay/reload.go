package relay

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/keys"
)

const reloadInterval = time.Second

// keepLoading calls load until ctx ends. A failure keeps what was loaded before, and is logged once.
func keepLoading(ctx context.Context, log *slog.Logger, what string, load func() error) {
	var logged string
	_ = every(ctx, reloadInterval, func() error {
		switch err := load(); {
		case err == nil:
			logged = ""
		case err.Error() != logged && ctx.Err() == nil:
			logged = err.Error()
			log.Error("keeping the "+what+" in use, as the new cannot be taken", "cause", err)
		}
		return nil
	})
}

// Follow takes the contracts in dir into use whenever its files differ from stamp, until ctx ends.
func (c *Contracts) Follow(ctx context.Context, dir, stamp string) {
	var refusal error
	keepLoading(ctx, c.config.Log, "contracts", func() error {
		now, err := contract.Stamp(dir)
		if err != nil {
			return err
		}
		if now == stamp {
			return refusal
		}
		set, err := contract.Load(dir)
		if err == nil {
			if err = c.Replace(ctx, set); isOutage(err) {
				return err
			}
		}
		stamp, refusal = now, err
		return err
	})
}

// KeyFile is a signing key that is replaced when its file is.
type KeyFile struct {
	path, source string
	key          atomic.Pointer[keys.Private]
}

// LoadKeyFile reads the key of a source.
func LoadKeyFile(path, source string) (*KeyFile, error) {
	f := &KeyFile{path: path, source: source}
	_, err := f.load()
	return f, err
}

func (f *KeyFile) load() (changed bool, err error) {
	key, err := keys.Load(f.path)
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
func (f *KeyFile) Key() *keys.Private { return f.key.Load() }

// Follow reads the file again until ctx ends.
func (f *KeyFile) Follow(ctx context.Context, log *slog.Logger) {
	keepLoading(ctx, log, "signing key", func() error {
		changed, err := f.load()
		if changed {
			log.Info("signing with a new key", "key", f.Key().ID)
		}
		return err
	})
}
