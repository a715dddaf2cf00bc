package main

import (
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/subjects"
)

type schemasCmd struct {
	Check    schemasCheckCmd    `cmd:"" help:"Refuse changes to contracts that would break or mislead a reader."`
	Diff     schemasDiffCmd     `cmd:"" help:"Show the changes between two versions, field by field."`
	Gen      schemasGenCmd      `cmd:"" help:"Write Go events from contracts."`
	Register schemasRegisterCmd `cmd:"" help:"Check contracts against a registry, then register them."`
	Asyncapi schemasAsyncAPICmd `cmd:"" help:"Write an AsyncAPI 3 document of the contracts to standard output."`
}

func schemasClient(flags connect.Registry) (*subjects.Client, error) {
	options, err := flags.Options()
	if err != nil {
		return nil, err
	}
	return subjects.New(options...)
}
