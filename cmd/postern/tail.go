package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/tail"
	"github.com/postern/postern/internal/trust"
)

type tailCmd struct {
	Topic    string           `arg:"" help:"Topic to read."`
	Kafka    connect.Kafka    `embed:""`
	Registry connect.Registry `embed:""`
	Trust    string           `placeholder:"FILE" help:"Trust file to judge signatures by."`
	Since    time.Time        `type:"when" placeholder:"WHEN" help:"Start at an RFC 3339 time, or this long ago (10m; 0s for now). By default, at the earliest record."`
	Follow   bool             `short:"f" help:"Wait for more records at the end."`
	Key      string           `help:"Print only this key's records."`
	Limit    uint             `placeholder:"N" help:"Stop after this many records."`
	JSON     bool             `hidden:""` // accepted and unread: every report takes it, and this one is JSON anyway
}

func (c *tailCmd) Run(ctx context.Context, out cli.Output) error {
	span := tail.Range{Topic: c.Topic, Since: c.Since, Follow: c.Follow}
	options, err := c.Kafka.Options(ctx)
	if err != nil {
		return err
	}
	printer, err := c.printer()
	if err != nil {
		return err
	}
	var printed uint
	return tail.Read(ctx, options, span, func(r *kgo.Record) (bool, error) {
		if c.Key != "" && c.Key != string(r.Key) {
			return true, nil
		}
		line, err := printer.Line(ctx, r)
		if err == nil {
			_, err = out.Write(line)
		}
		printed++
		return printed != c.Limit, err
	})
}

func (c *tailCmd) printer() (p tail.Printer, err error) {
	if c.Trust != "" {
		if p.Trust, err = trust.Load(c.Trust); err != nil {
			return p, err
		}
	}
	if c.Registry.URL == "" {
		return p, nil
	}
	options, err := c.Registry.Options()
	if err != nil {
		return p, err
	}
	p.Registry, err = subjects.New(options...)
	return p, err
}
