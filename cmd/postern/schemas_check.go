package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/evolve"
)

type schemasCheckCmd struct {
	Dir      string          `arg:"" help:"Folder of .avsc contracts."`
	Against  []string        `sep:"none" placeholder:"DIR|GIT-REF|URL" help:"What was released: a folder, a git ref or a registry. May be repeated."`
	Strict   bool            `help:"Fail on warnings too."`
	Report   schemasReport   `embed:""`
	Baseline schemasBaseline `embed:""`
}

func (c *schemasCheckCmd) Run(ctx context.Context, out cli.Output) error {
	if slices.Contains(c.Against, "") { // an unset variable in CI must not switch the check off
		return cli.Usagef("--against is empty: give a folder, a git ref or a registry's URL")
	}
	set, err := contract.Load(c.Dir)
	if err != nil {
		return errors.Join(err, c.Report.invalid(out, c.Dir, err))
	}
	findings := evolve.Versions(set.All())
	foundIn := map[[3]string]string{} // so that a change which several baselines show is reported once
	for _, against := range c.Against {
		changes, err := c.Baseline.changes(ctx, against, c.Dir, set)
		if err != nil {
			return err
		}
		for _, change := range evolve.Only(changes, evolve.Breaking, evolve.Warning) {
			key := [3]string{change.File, change.Field, change.Rule + string(change.Severity)}
			if foundIn[key] = cmp.Or(foundIn[key], against); foundIn[key] == against {
				findings = append(findings, change)
			}
		}
	}
	for _, one := range set.All() {
		findings = append(findings, evolve.InFile(one.File, evolve.Lint(one.Schema))...)
	}
	breaking, warnings := evolve.Only(findings, evolve.Breaking), evolve.Only(findings, evolve.Warning)
	ok := len(breaking) == 0 && (!c.Strict || len(warnings) == 0)
	// What fails the check comes last, where a reader of a long log looks.
	if err := c.Report.write(out, ok, schemasLocate(c.Dir, append(warnings, breaking...))); err != nil {
		return err
	}
	summary := fmt.Sprintf("%s checked: %s, %s", display.Count(len(set.All()), "contract"),
		display.Count(len(breaking), "breaking change"), display.Count(len(warnings), "warning"))
	if !ok {
		return errors.New(summary)
	}
	if !c.Report.wantsJSON() {
		if len(c.Against) == 0 {
			summary += " (give --against to compare with a release)"
		}
		out.Printf("%s\n", summary)
	}
	return nil
}

var schemasLoadProblem = regexp.MustCompile(`(?i)^(.+?\.avsc)(?::(\d+))?: (.*)`)

// invalid reports a folder that does not load in the formats that programs read. People get the error itself.
func (r schemasReport) invalid(out cli.Output, dir string, err error) error {
	if !r.wantsJSON() && r.Format == "text" {
		return nil
	}
	var findings []schemasFinding
	for line := range strings.SplitSeq(strings.TrimPrefix(err.Error(), "contracts in "+dir+": "), "\n") {
		finding, number := evolve.Finding{Severity: evolve.Breaking, Rule: "invalid", Change: line}, 0
		if match := schemasLoadProblem.FindStringSubmatch(line); match != nil {
			finding.File, finding.Change = match[1], match[3]
			number, _ = strconv.Atoi(match[2])
		}
		located := schemasLocate(dir, []evolve.Finding{finding})[0]
		located.Line = max(located.Line, number)
		findings = append(findings, located)
	}
	return r.write(out, false, findings)
}
