package main

type schemasCmd struct {
	Gen schemasGenCmd `cmd:"" help:"Write Go events from contracts."`
}
