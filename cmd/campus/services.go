package main

import (
	"context"
	"log/slog"

	"github.com/postern/postern/consumer/access"
	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/producer/notices"
	"github.com/postern/postern/producer/reservations"
)

type reservationsCmd struct {
	Service   serviceFlags  `embed:""`
	Callbacks callbackFlags `embed:"" prefix:"callbacks-" group:"Callbacks"`
}

func (c *reservationsCmd) Run(ctx context.Context, log *slog.Logger) error {
	s, err := c.Service.open(ctx, setup.Reservations, log)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.takeCallbacks(ctx, c.Callbacks); err != nil {
		return err
	}
	return s.run(ctx, reservations.New(s.pool).API())
}

type accessCmd struct {
	Service   serviceFlags  `embed:""`
	Events    eventFlags    `embed:""`
	Callbacks callbackFlags `embed:"" prefix:"callbacks-" group:"Callbacks"`
}

func (c *accessCmd) Run(ctx context.Context, log *slog.Logger) error {
	s, err := c.Service.open(ctx, setup.Access, log)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.consume(ctx, c.Events, access.Subscribe); err != nil {
		return err
	}
	if err := s.takeCallbacks(ctx, c.Callbacks); err != nil {
		return err
	}
	return s.run(ctx, access.New(s.pool).API())
}

type noticesCmd struct {
	Service serviceFlags `embed:""`
	Events  eventFlags   `embed:""`
}

func (c *noticesCmd) Run(ctx context.Context, log *slog.Logger) error {
	s, err := c.Service.open(ctx, setup.Notices, log)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.consume(ctx, c.Events, notices.Subscribe); err != nil {
		return err
	}
	return s.run(ctx, notices.NewBoard(s.pool).API())
}
