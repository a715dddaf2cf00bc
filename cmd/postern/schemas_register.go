package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/subjects"
)

type schemasRegisterCmd struct {
	Dir           string            `arg:"" help:"Folder of .avsc contracts."`
	Registry      connect.Registry  `embed:""`
	AggregateType map[string]string `placeholder:"TYPE=AGGREGATE" help:"For a contract that names no topic, the aggregate type of its rows. May be repeated."`
	Report        schemasReport     `embed:""`
}

// schemasRegistered is one contract on one topic. Without a topic it has no subject yet.
type schemasRegistered struct {
	Type    string `json:"type"`
	Version int    `json:"version"`
	Topic   string `json:"topic"`
	subjects.Registration

	contract *contract.Contract
}

func (c *schemasRegisterCmd) Run(ctx context.Context, out cli.Output) error {
	client, err := schemasClient(c.Registry)
	if err != nil {
		return err
	}
	set, err := contract.Load(c.Dir)
	if err != nil {
		return err
	}
	// All are checked first, so that a refusal leaves the registry as it was.
	changes, err := client.Check(ctx, set.All())
	if err != nil {
		return err
	}
	if breaking := evolve.Only(append(evolve.Versions(set.All()), changes...), evolve.Breaking); len(breaking) > 0 {
		return errors.Join(fmt.Errorf("nothing was registered: %s", display.Count(len(breaking), "breaking change")),
			c.Report.write(out, false, schemasLocate(c.Dir, breaking)))
	}
	results, err := c.plan(ctx, client, set)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, result := range results {
		if result.Topic != "" {
			group.Go(func() (err error) {
				result.Registration, err = client.Register(groupCtx, result.contract, result.Topic, true)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.print(out, results)
}

func (c *schemasRegisterCmd) plan(ctx context.Context, client *subjects.Client, set *contract.Set) ([]*schemasRegistered, error) {
	for typ, aggregate := range c.AggregateType {
		if !slices.ContainsFunc(set.All(), func(one *contract.Contract) bool { return one.Type == typ && one.Topic == "" }) {
			return nil, cli.Usagef("--aggregate-type: %q is not the type of a contract without a topic", typ)
		}
		if err := contract.CheckTopic(contract.DefaultTopicPrefix + aggregate); err != nil {
			return nil, cli.Usagef("--aggregate-type: %w", err)
		}
	}
	known, err := client.Topics(ctx, set.All()...)
	if err != nil {
		return nil, err
	}
	var results []*schemasRegistered
	for _, one := range set.All() {
		topics := known[one]
		if aggregate := c.AggregateType[one.Type]; aggregate != "" && !slices.Contains(topics, one.TopicFor(aggregate)) {
			topics = append(topics, one.TopicFor(aggregate))
		}
		if len(topics) == 0 {
			topics = []string{""}
		}
		for _, topic := range topics {
			results = append(results, &schemasRegistered{Type: one.Type, Version: one.Version, Topic: topic, contract: one})
		}
	}
	return results, nil
}

func (c *schemasRegisterCmd) print(out cli.Output, results []*schemasRegistered) error {
	if c.Report.wantsJSON() {
		return out.JSON(struct {
			OK        bool                 `json:"ok"`
			Contracts []*schemasRegistered `json:"contracts"`
		}{true, results})
	}
	for _, r := range results {
		switch {
		case r.Topic == "":
			out.Printf("skipped     %s names no topic: give --aggregate-type %[1]s=NAME, or let the relay register it\n", r.Type)
		case r.New:
			out.Printf("registered  %s  id %d\n", r.Subject, r.ID)
		default:
			out.Printf("unchanged   %s  id %d\n", r.Subject, r.ID)
		}
	}
	return nil
}
