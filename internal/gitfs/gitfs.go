// Package gitfs reads a folder as it was at a git revision, without touching the work tree.
package gitfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing/fstest"
)

const (
	symlinkMode   = "120000"
	submoduleMode = "160000"
)

// Folder is what a folder held at a revision.
type Folder struct {
	Files fstest.MapFS
	// Unseen names the folders in it that git cannot show: links out of the repository, and submodules that are not checked out.
	Unseen []string
}

// Read returns the files with an extension that dir held at ref, and none if dir was not there yet. A ref of the form
// REF:PATH names the folder itself, from the repository's root. Unlike `git archive`, it ignores export-ignore.
func Read(ctx context.Context, dir, ref, extension string) (*Folder, error) {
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
	l := lister{dir: dir, root: string(bytes.TrimSpace(tree)), folder: path.Clean(folder), extension: extension, seen: map[string]bool{}}
	l.Files = fstest.MapFS{}
	// Links come last, so that a file with two names is known by its real one.
	for links := []string{"."}; len(links) > 0; {
		if links, err = l.follow(ctx, links); err != nil {
			return nil, err
		}
	}
	if err := l.contents(ctx); err != nil {
		return nil, err
	}
	return &l.Folder, nil
}

// lister finds a folder's files as contract.Load does on disk: through links, and past names that start with a dot.
type lister struct {
	Folder
	dir, root, folder, extension string

	names, objects []string
	seen           map[string]bool // objects
}

func (l *lister) wants(name string) bool { return strings.EqualFold(path.Ext(name), l.extension) }

func (l *lister) add(name, object string) {
	l.names, l.objects, l.seen[object] = append(l.names, name), append(l.objects, object), true
}

// follow adds what the links lead to, and returns the links that it finds there.
func (l *lister) follow(ctx context.Context, links []string) (further []string, err error) {
	var request strings.Builder
	for _, name := range links {
		request.WriteString(l.root + ":" + path.Join("/", l.folder, name)[1:] + "\n")
	}
	answer, err := git(ctx, l.dir, request.String(), "cat-file", "--batch-check=%(objecttype) %(objectname)", "--follow-symlinks")
	if err != nil {
		return nil, err
	}
	lines := strings.Split(string(answer), "\n")
	for _, name := range links {
		kind, object, _ := strings.Cut(lines[0], " ")
		if lines = lines[1:]; slices.Contains([]string{"symlink", "dangling", "loop", "notdir"}, kind) {
			lines = lines[1:] // these answers have a second line
		}
		switch {
		case l.seen[object]:
		case kind == "tree":
			found, err := l.list(ctx, name, object)
			if err != nil {
				return nil, err
			}
			further = append(further, found...)
		case kind != "blob" && name != "." && l.isFolderNow(name):
			l.Unseen = append(l.Unseen, name)
		case !l.wants(name):
		case kind == "blob":
			l.add(name, object)
		default:
			return nil, fmt.Errorf("%q is not a file inside the repository there", name)
		}
	}
	return further, nil
}

// list adds the files below a tree, and returns its links.
func (l *lister) list(ctx context.Context, folder, tree string) (links []string, err error) {
	l.seen[tree] = true
	listing, err := git(ctx, l.dir, "", "ls-tree", "-r", "-z", "--full-tree", tree)
	for entry := range strings.SplitSeq(string(listing), "\x00") {
		about, name, _ := strings.Cut(entry, "\t") // MODE TYPE OBJECT, then the path
		switch object := about[strings.LastIndexByte(about, ' ')+1:]; {
		case strings.Contains("/"+name, "/."):
		case strings.HasPrefix(about, symlinkMode):
			links = append(links, path.Join(folder, name))
		case strings.HasPrefix(about, submoduleMode):
			if err := l.addSubmodule(ctx, path.Join(folder, name), object); err != nil {
				return nil, err
			}
		case l.wants(name) && !l.seen[object]:
			l.add(path.Join(folder, name), object)
		}
	}
	return links, err
}

func (l *lister) isFolderNow(name string) bool {
	info, err := os.Stat(filepath.Join(l.dir, name))
	return err == nil && info.IsDir()
}

// addSubmodule adds its files as of the commit that the revision pins.
func (l *lister) addSubmodule(ctx context.Context, name, commit string) error {
	dir := filepath.Join(l.dir, name)
	if _, err := os.Stat(filepath.Join(dir, ".git")); errors.Is(err, os.ErrNotExist) {
		l.Unseen = append(l.Unseen, name)
		return nil
	}
	module, err := Read(ctx, dir, commit, l.extension)
	if err != nil {
		return fmt.Errorf("submodule %q: %w", name, err)
	}
	for file, content := range module.Files {
		l.Files[path.Join(name, file)] = content
	}
	for _, folder := range module.Unseen {
		l.Unseen = append(l.Unseen, path.Join(name, folder))
	}
	return nil
}

func (l *lister) contents(ctx context.Context) error {
	contents, err := git(ctx, l.dir, strings.Join(l.objects, "\n"), "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return err
	}
	for _, name := range l.names {
		header, rest, _ := bytes.Cut(contents, []byte("\n"))
		size, err := strconv.Atoi(string(header))
		if err != nil {
			return fmt.Errorf("git cannot read %q: %s", name, header)
		}
		l.Files[name], contents = &fstest.MapFile{Data: rest[:size]}, rest[size+1:]
	}
	return nil
}

func git(ctx context.Context, dir, input string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, "git", args...)
	command.Dir, command.Stdin = dir, strings.NewReader(input)
	// A hook is given these for the repository's root, and with them git would take dir to be that root.
	command.Env = slices.DeleteFunc(command.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_DIR=") || strings.HasPrefix(v, "GIT_WORK_TREE=")
	})
	output, err := command.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("git: %s", bytes.TrimSpace(failed.Stderr))
	}
	return output, err
}
