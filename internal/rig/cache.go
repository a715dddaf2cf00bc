package rig

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// cached returns a folder in the user's cache that fill has filled, whole, once for this name and these
// inputs. Processes that ask together wait for the first.
func cached(name string, inputs []string, fill func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name+"-"+digest(inputs))
	// A mark and not a rename, since Python and conda environments cannot be moved.
	complete := filepath.Join(dir, ".complete")
	return dir, locked(dir+".lock", func() error {
		if _, err := os.Stat(complete); err == nil {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return fmt.Errorf("fetch %s %v: %w", name, inputs, err)
		}
		return os.WriteFile(complete, nil, 0o644)
	})
}

func cacheDir() (string, error) {
	dir := "/var/cache" // root's home is closed to the user that its servers run as
	if os.Geteuid() != 0 {
		var err error
		if dir, err = os.UserCacheDir(); err != nil {
			return "", err
		}
	}
	dir = filepath.Join(dir, "postern")
	return dir, os.MkdirAll(dir, 0o755)
}

func locked(file string, do func() error) error {
	lock, err := os.OpenFile(file, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", file, err)
	}
	return do()
}

func digest(parts []string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:5])
}
