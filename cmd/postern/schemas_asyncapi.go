package main

import (
	"path/filepath"

	"github.com/postern/postern/internal/asyncapi"
	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/contract"
)

type schemasAsyncAPICmd struct {
	Dir        string   `arg:"" help:"Folder of .avsc contracts."`
	Title      string   `placeholder:"TEXT" help:"The document's title. By default the folder's name."`
	APIVersion string   `name:"api-version" placeholder:"TEXT" help:"The document's version. By default a digest of the contracts."`
	Brokers    []string `placeholder:"HOST:PORT" help:"Kafka brokers to list as servers."`
	JSON       bool     `hidden:"" help:"The document is always JSON."`
}

func (c *schemasAsyncAPICmd) Run(out cli.Output) error {
	set, err := contract.Load(c.Dir)
	if err != nil {
		return err
	}
	info := asyncapi.Info{Title: c.Title, Version: c.APIVersion}
	if info.Title == "" {
		dir, err := filepath.Abs(c.Dir)
		if err != nil {
			return err
		}
		info.Title = filepath.Base(dir)
	}
	if info.Version == "" {
		info.Version = set.Digest()[:12]
	}
	return out.JSON(asyncapi.New(info, c.Brokers, set.All()))
}
