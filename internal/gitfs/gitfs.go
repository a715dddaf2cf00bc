// Package gitfs reads a folder as it was at a git revision, without touching the work tree.
package gitfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"testing/fstest"
)

const symlinkMode = "120000"

// Read returns the files with an extension that dir held at ref, and none if dir was not there yet. A ref of the form
// REF:PATH names the folder itself, from the repository's root. Unlike `git archive`, it ignores export-ignore.
func Read(ctx context.Context, dir, ref, extension string) (fs.FS, error) {
	revision, folder, explicit := strings.Cut(ref, ":")
	if _, err := git(ctx, dir, "", "rev-parse", "--git-dir"); err != nil {
		return nil, err
	}
	tree, err := git(ctx, dir, "", "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{tree}")
	if err != nil {
		return nil, fmt.Errorf("the repository has no %q; in a shallow clone, fetch it first", revision)
	}
	if !explicit {
		prefix, err := git(ctx, dir, "", "rev-parse", "--show-prefix")
		if err != nil {
			return nil, err
		}
		folder = strings.TrimSuffix(string(prefix), "\n")
	}
	root, folder := string(bytes.TrimSpace(tree)), path.Clean(folder)
	listing, err := git(ctx, dir, "", "--literal-pathspecs", "ls-tree", "-r", "-z", "--full-tree", root, "--", folder+"/")
	if err != nil {
		return nil, err
	}
	var names []string
	var request strings.Builder
	for entry := range strings.SplitSeq(string(listing), "\x00") {
		about, name, _ := strings.Cut(entry, "\t") // MODE TYPE OBJECT, then the path
		if !strings.EqualFold(path.Ext(name), extension) {
			continue
		}
		object := about[strings.LastIndexByte(about, ' ')+1:]
		if strings.HasPrefix(about, symlinkMode) { // git follows a link only by its path, which costs a search
			object = root + ":" + name
		}
		names = append(names, name)
		request.WriteString(object + "\n")
	}
	contents, err := git(ctx, dir, request.String(), "cat-file", "--batch=blob %(objectsize)", "--follow-symlinks")
	if err != nil {
		return nil, err
	}
	files := fstest.MapFS{}
	for _, name := range names {
		header, rest, _ := bytes.Cut(contents, []byte("\n"))
		size, err := strconv.Atoi(strings.TrimPrefix(string(header), "blob "))
		if err != nil {
			return nil, fmt.Errorf("%q is not a file inside the repository at %s", name, revision)
		}
		files[strings.TrimPrefix(name, folder+"/")], contents = &fstest.MapFile{Data: rest[:size]}, rest[size+1:]
	}
	return files, nil
}

func git(ctx context.Context, dir, input string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, "git", args...)
	command.Dir, command.Stdin = dir, strings.NewReader(input)
	output, err := command.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("git: %s", bytes.TrimSpace(failed.Stderr))
	}
	return output, err
}
