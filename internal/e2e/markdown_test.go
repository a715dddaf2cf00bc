package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// codeBlock is a fenced block of Markdown, with the prose that leads up to it.
type codeBlock struct{ lead, language, code string }

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(rig.Path(t, path))
	rig.Check(t, err)
	return string(text)
}

func codeBlocks(markdown string) (blocks []codeBlock) {
	end := 0
	for _, at := range fencedBlock.FindAllStringSubmatchIndex(markdown, -1) {
		blocks = append(blocks, codeBlock{markdown[end:at[0]], markdown[at[2]:at[3]], markdown[at[4]:at[5]]})
		end = at[1]
	}
	return blocks
}

// guideSection returns the blocks of the getting-started page from one heading to the next of the second level.
func guideSection(t *testing.T, heading string) []codeBlock {
	t.Helper()
	_, rest, found := strings.Cut(readPage(t, "docs/start.md"), "# "+heading+"\n")
	if !found {
		t.Fatalf("docs/start.md has no heading %q", heading)
	}
	section, _, _ := strings.Cut(rest, "\n## ")
	return codeBlocks(section)
}
