package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	headingLine = regexp.MustCompile(`(?m)^#+ (.*)$`)
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the fragments that GitHub gives a page's headings.
func anchors(markdown string) (names []string) {
	for _, heading := range headingLine.FindAllStringSubmatch(fencedBlock.ReplaceAllString(markdown, ""), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestManualLinksResolve(t *testing.T) {
	pages, err := filepath.Glob(rig.Path(t, "docs/*.md"))
	rig.Check(t, err)
	for i, page := range pages {
		pages[i] = "docs/" + filepath.Base(page)
	}
	followed := 0
	for _, page := range append(pages, "README.md") {
		prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(readPage(t, page), ""), "")
		for _, link := range linkTarget.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			followed++
			file, anchor, anchored := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(rig.Path(t, target)); err != nil {
				t.Errorf("%s links to %s, which is missing", page, link[1])
			} else if anchored && !slices.Contains(anchors(readPage(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link[1])
			}
		}
	}
	if followed == 0 {
		t.Error("found no link to follow")
	}
}
