package main

import (
	"bufio"
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/textfile"
)

// schemasReport holds the flags that choose how findings are written.
type schemasReport struct {
	Format string `default:"text" enum:"text,json,github" help:"Output: text, json, or github for annotations in GitHub Actions."`
	JSON   bool   `help:"The same as --format json."`
}

func (r schemasReport) wantsJSON() bool { return r.JSON || r.Format == "json" }

// schemasFinding is a finding whose file can be opened from the current folder.
type schemasFinding struct {
	evolve.Finding

	Line int `json:"line,omitempty"`
}

var schemasName = regexp.MustCompile(`"name"\s*:\s*"([^"]*)"`)

// schemasLocate adds the line of the last name in a finding's path that its file has: a removed field or
// one of a shared type gets its parent's.
func schemasLocate(dir string, findings []evolve.Finding) []schemasFinding {
	located := make([]schemasFinding, len(findings))
	var file string
	var names []string
	var lines []int
	for i, finding := range findings {
		located[i].Finding = finding
		if finding.File == "" {
			continue
		}
		if finding.File != file {
			file = finding.File
			names, lines = schemasNames(filepath.Join(dir, file))
		}
		located[i].File, located[i].Line = filepath.Join(dir, file), min(len(names), 1)
		from := 0
		for step := range strings.SplitSeq(finding.Field, ".") {
			at := slices.Index(names[from:], strings.TrimRight(step, "[]{}"))
			if at < 0 {
				break
			}
			located[i].Line, from = lines[from+at], from+at+1
		}
	}
	return located
}

func schemasNames(file string) (names []string, lines []int) {
	text, _ := textfile.Read(file) // a deleted contract has no lines
	line, seen := 1, 0
	for _, match := range schemasName.FindAllSubmatchIndex(text, -1) {
		line, seen = line+bytes.Count(text[seen:match[0]], []byte("\n")), match[0]
		names, lines = append(names, string(text[match[2]:match[3]])), append(lines, line)
	}
	return names, lines
}

func (r schemasReport) write(out cli.Output, ok bool, findings []schemasFinding) error {
	if r.wantsJSON() {
		return out.JSON(struct {
			OK       bool             `json:"ok"`
			Findings []schemasFinding `json:"findings"`
		}{ok, findings})
	}
	buffer := bufio.NewWriter(out)
	for _, finding := range findings {
		lines := finding.text()
		if r.Format == "github" {
			lines = []string{finding.annotation()}
		}
		for _, line := range lines {
			_, _ = buffer.WriteString(display.Text(line) + "\n") // Flush reports it
		}
	}
	return buffer.Flush()
}

func (f schemasFinding) text() []string {
	place := f.File
	if f.Line > 0 {
		place += fmt.Sprint(":", f.Line)
	}
	parts := slices.DeleteFunc([]string{place, string(f.Severity), f.Field, f.Change}, func(part string) bool { return part == "" })
	lines := []string{fmt.Sprintf("%s [%s]", strings.Join(parts, ": "), f.Rule)}
	if f.Effect != "" {
		lines = append(lines, "    "+f.Effect+".")
	}
	if f.Fix != "" {
		lines = append(lines, "    Fix: "+f.Fix+".")
	}
	return lines
}

var (
	schemasGitHubMessage  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	schemasGitHubProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	schemasGitHubLevel    = map[evolve.Severity]string{evolve.Safe: "notice", evolve.Warning: "warning", evolve.Breaking: "error"}
)

func (f schemasFinding) annotation() string {
	var place string
	if f.File != "" {
		place = fmt.Sprintf("file=%s,line=%d,", schemasGitHubProperty.Replace(filepath.ToSlash(f.File)), max(f.Line, 1))
	}
	return fmt.Sprintf("::%s %stitle=%s::%s", schemasGitHubLevel[f.Severity], place, f.Rule, schemasGitHubMessage.Replace(f.String()))
}
