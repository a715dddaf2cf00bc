package main

import (
	"runtime"
	"runtime/debug"

	"github.com/postern/postern/internal/cli"
)

// version is set by `make dist`. Otherwise it is the module's, as the go command recorded it.
var version string

type versionCmd struct {
	JSON bool `help:"Print JSON."`
}

func (c *versionCmd) Run(out cli.Output) error {
	report := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		report.Version = build.Main.Version
	}
	if c.JSON {
		return out.JSON(report)
	}
	out.Printf("postern %s (%s, %s)\n", report.Version, report.Go, report.Platform)
	return nil
}
