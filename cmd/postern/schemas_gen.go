package main

import (
	"strings"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/gen"
)

type schemasGenCmd struct {
	Dir     string `arg:"" help:"Folder of .avsc contracts."`
	Out     string `required:"" placeholder:"DIR" help:"Folder to write postern_gen.go in."`
	Package string `placeholder:"NAME" help:"Go package name. By default that of the Go files in --out, or else the folder's name."`
	Check   bool   `help:"Write nothing, and fail if the generated file is missing or stale."`
}

func (c *schemasGenCmd) Run() error {
	if strings.HasSuffix(c.Out, ".go") {
		return cli.Usagef("--out is a folder: the file in it is always %s", gen.FileName)
	}
	set, err := contract.Load(c.Dir)
	if err != nil {
		return err
	}
	out := gen.Output{Dir: c.Out, Package: c.Package}
	if c.Check {
		return out.Check(set)
	}
	return out.Write(set)
}
