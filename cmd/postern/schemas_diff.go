package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing/fstest"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
)

type schemasDiffCmd struct {
	Old       string          `arg:"" help:"An .avsc file or TYPE@VERSION; or, when <new> is a folder, a folder, git ref or registry URL."`
	New       string          `arg:"" help:"An .avsc file, TYPE@VERSION, or a folder."`
	Contracts string          `default:"." placeholder:"DIR" help:"Folder in which to find TYPE@VERSION."`
	Report    schemasReport   `embed:""`
	Baseline  schemasBaseline `embed:""`
}

func (c *schemasDiffCmd) Run(ctx context.Context, out cli.Output) error {
	dir, changes, err := c.changes(ctx)
	if err != nil {
		return err
	}
	if len(changes) == 0 && !c.Report.wantsJSON() {
		out.Printf("no changes\n")
	}
	return c.Report.write(out, len(evolve.Only(changes, evolve.Breaking)) == 0, schemasLocate(dir, changes))
}

func (c *schemasDiffCmd) changes(ctx context.Context) (dir string, changes []evolve.Finding, err error) {
	if info, err := os.Stat(c.New); err == nil && info.IsDir() {
		set, err := contract.Load(c.New)
		if err != nil {
			return "", nil, err
		}
		changes, err = c.Baseline.changes(ctx, c.Old, c.New, set)
		return c.New, changes, err
	}
	dir, after, err := c.one(c.New)
	if err != nil {
		return "", nil, err
	}
	_, before, err := c.one(c.Old)
	if err != nil {
		return "", nil, err
	}
	if before.Version != after.Version { // a new version's settings are meant to differ
		changes = evolve.Diff(before.Schema, after.Schema)
		for i := range changes {
			changes[i].Fix = "" // the new version is the fix
		}
		return dir, evolve.InFile(after.File, changes), nil
	}
	return dir, evolve.InFile(after.File, evolve.DiffContracts(before, after)), nil
}

// one returns the contract that an argument names, and the folder of its file.
func (c *schemasDiffCmd) one(name string) (string, *contract.Contract, error) {
	typ, number, _ := strings.Cut(name, "@")
	if version, err := strconv.Atoi(number); err == nil {
		set, err := contract.Load(c.Contracts)
		if err != nil {
			return "", nil, err
		}
		if found, ok := set.Find(typ, version); ok {
			return c.Contracts, found, nil
		}
		return "", nil, fmt.Errorf("%s has no version %d of %s", c.Contracts, version, typ)
	}
	if !strings.EqualFold(filepath.Ext(name), ".avsc") {
		return "", nil, cli.Usagef("%q is not an .avsc file or TYPE@VERSION; to compare whole sets, give a folder as the second argument", name)
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return "", nil, err
	}
	set, err := contract.LoadFS(fstest.MapFS{filepath.Base(name): {Data: text}})
	if err != nil {
		return "", nil, fmt.Errorf("%w (a file is read alone: compare folders if it uses shared types)", err)
	}
	return filepath.Dir(name), set.All()[0], nil
}
