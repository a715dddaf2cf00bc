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
		return b.changesFromRegistry(ctx, against, set)
	}
	files, unseen, err := schemasReleased(ctx, against, dir)
	if err != nil {
		return nil, err
	}
	var notes []evolve.Finding
	notCompared := func(what, fix string) {
		notes = append(notes, evolve.Finding{Severity: evolve.Warning, Rule: "empty-baseline", Change: what, Fix: fix})
	}
	for _, folder := range unseen {
		notCompared(fmt.Sprintf("nothing in %q was compared: at %s it is outside the repository, or a submodule that is not checked out", folder, against),
			"check the submodule out, or compare with a released folder or a registry")
	}
	var before []*contract.Contract
	switch released, err := contract.LoadFS(files); {
	case errors.Is(err, contract.ErrEmpty):
		notCompared(against+" has no contracts, so nothing was compared", "if the folder has moved, name its old place, as in main:old/folder")
	case err != nil:
		return nil, fmt.Errorf("contracts in %s: %w", against, err)
	default:
		before = released.All()
	}
	return append(evolve.Compare(before, set.All(), time.Now()), notes...), nil
}

func (b schemasBaseline) changesFromRegistry(ctx context.Context, addresses string, set *contract.Set) ([]evolve.Finding, error) {
	client, err := schemasClient(connect.Registry{URL: addresses, GivenAs: "the registry to compare with", TLS: b.TLS, Login: b.Login})
	if err != nil {
		return nil, err
	}
	return client.Check(ctx, set.All())
}

// schemasReleased returns the files of a folder, or of dir at a git ref, and the folders there that cannot be seen.
func schemasReleased(ctx context.Context, against, dir string) (files fs.FS, unseen []string, err error) {
	if info, err := os.Stat(against); err == nil && info.IsDir() {
		return os.DirFS(against), nil, nil
	}
	folder, err := gitfs.Read(ctx, dir, against, ".avsc")
	if err != nil {
		return nil, nil, fmt.Errorf("%q is no folder or registry URL (http://...), and as a git ref: %w", against, err)
	}
	return folder.Files, folder.Unseen, nil
}
