package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

// freshClone returns a clone of the last commit, and that commit's short name. It skips unless the run is long,
// because an installation compiles the binary anew.
func freshClone(t *testing.T) (n newcomer, commit string) {
	if !rig.Long() {
		t.Skip("set RIG_LONG=1 to build and install postern")
	}
	n = newcomer{t.TempDir(), []string{"CLONE=" + rig.Path(t, ".")}}
	return n, strings.TrimSpace(rig.Output(t, n.shell(`git clone -q --no-tags "$CLONE" . && git rev-parse --short HEAD`)))
}

func expectVersion(t *testing.T, postern, want string) {
	t.Helper()
	if got := rig.Output(t, rig.Command{Path: postern, Args: []string{"version"}}); !strings.Contains(got, want) {
		t.Errorf("postern version printed %q, want %q in it", got, want)
	}
}

func TestInstallFromAnArchive(t *testing.T) {
	if runtime.GOOS+"/"+runtime.GOARCH != "linux/amd64" {
		t.Skip("the page unpacks the archive for linux/amd64")
	}
	clone, commit := freshClone(t)
	rig.Output(t, clone.shell("make dist TARGETS=linux/amd64"))
	home := t.TempDir()
	postern := filepath.Join(home, ".local/bin/postern")
	clone.env = []string{"HOME=" + home, "PATH=" + filepath.Dir(postern) + ":" + os.Getenv("PATH")}
	rig.Output(t, clone.shell(guideSection(t, "Install")[0].code))

	binary, err := elf.Open(postern)
	rig.Check(t, err)
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader")
	}
	rig.Check(t, binary.Close())
	expectVersion(t, postern, "postern "+commit+" ")
	followGuide(t, postern)
}

func TestInstallFromAGitURL(t *testing.T) {
	clone, commit := freshClone(t)
	home := t.TempDir()
	n := newcomer{home, []string{"URL=file://" + clone.dir, "GOBIN=" + home, "GIT_CONFIG_GLOBAL=" + filepath.Join(home, "gitconfig")}}
	rig.Output(t, n.shell(guideSection(t, "From a git URL")[0].code))

	postern := filepath.Join(home, "postern")
	expectVersion(t, postern, "-"+commit)
	followGuide(t, postern)
}
