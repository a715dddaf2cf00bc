package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/gitfs"
)

// schemasBaseline compares contracts with what was released, and holds the flags for when that is a registry.
type schemasBaseline struct {
	TLS   connect.TLS   `embed:"" prefix:"registry-" group:"Registry security"`
	Login connect.Login `embed:"" prefix:"registry-" group:"Registry security"`
}

// changes returns every change from against, which is a registry's URL, a folder or a git ref, to the set in dir.
func (b schemasBaseline) changes(ctx context.Context, against, dir string, set *contract.Set) ([]evolve.Finding, error) {
	if strings.Contains(against, "://") {
		client, err := schemasClient(connect.Registry{URL: against, TLS: b.TLS, Login: b.Login})
		if err != nil {
			return nil, err
		}
		return client.Check(ctx, set.All())
	}
	var files fs.FS
	if info, err := os.Stat(against); err == nil && info.IsDir() {
		files = os.DirFS(against)
	} else if files, err = gitfs.Read(ctx, dir, against, ".avsc"); err != nil {
		return nil, fmt.Errorf("%q is no folder or registry URL (http://...), and as a git ref: %w", against, err)
	}
	released, err := contract.LoadFS(files)
	if errors.Is(err, contract.ErrEmpty) {
		return append(evolve.Compare(nil, set.All(), time.Now()), evolve.Finding{
			Severity: evolve.Warning, Rule: "empty-baseline", Change: against + " has no contracts, so nothing was compared",
			Fix: "if the folder has moved, name its old place, as in main:old/folder",
		}), nil
	} else if err != nil {
		return nil, fmt.Errorf("contracts in %s: %w", against, err)
	}
	return evolve.Compare(released.All(), set.All(), time.Now()), nil
}
