package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing/fstest"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
)

type schemasDiffCmd struct {
	Old       string          `arg:"" help:"What was released: a folder, git ref or registry URL. Or one contract: an .avsc file or TYPE@VERSION."`
	New       string          `arg:"" help:"The folder of contracts. Or one contract, if <old> is one."`
	Contracts string          `default:"." placeholder:"DIR" help:"Folder in which to find TYPE@VERSION. By default the current one."`
	Report    schemasReport   `embed:""`
	Baseline  schemasBaseline `embed:""`
}

func (*schemasDiffCmd) Help() string {
	return `Examples:

    postern schemas diff origin/main contracts
    postern schemas diff old.avsc new.avsc
    postern schemas diff --contracts contracts Placed@1 Placed@2`
}

var schemasNamesOne = regexp.MustCompile(`(?i)\.avsc$|^[^@]+@\d+$`)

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
	if !schemasNamesOne.MatchString(c.Old) || !schemasNamesOne.MatchString(c.New) { // not repeated: a URL may hold a password
		return "", nil, cli.Usagef("give two .avsc files; or two versions, as in Placed@1 Placed@2; " +
			"or what was released (a folder, a git ref or a registry's URL) and then the folder of contracts")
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
		return dir, evolve.InFile(after.File, evolve.DiffVersions(before.Schema, after.Schema)), nil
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
		return "", nil, fmt.Errorf("the folder %q has no version %d of the type %q: check the name, and give the folder with --contracts", c.Contracts, version, typ)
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
