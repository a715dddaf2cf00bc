// Package setup makes what the campus needs before it starts: databases, roles, tables, passwords, tokens,
// keys and trust files. It is safe to repeat, and keeps every secret that it finds.
//
// Each program is a party, with a database role and a folder of its name. The folder holds its secrets
// and nobody else's.
package setup

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/consumer/access"
	"github.com/postern/postern/internal/campus/deliveries"
	"github.com/postern/postern/internal/ddl"
	"github.com/postern/postern/internal/migrate"
	"github.com/postern/postern/producer/notices"
	"github.com/postern/postern/producer/reservations"
)

// The parties. Each service also has a database of its name.
const (
	Reservations      = "reservations"
	ReservationsRelay = "reservations_relay"
	Access            = "access"
	Notices           = "notices"
	NoticesRelay      = "notices_relay"
	NoticesWebhook    = "notices_webhook"
	Console           = "console"
)

// The producers' names.
const (
	ReservationsSource = "servicio-reservas"
	NoticesSource      = "servicio-avisos"
)

// Callbacks returns the name of the role, and of the consumer, that takes a service's callbacks.
func Callbacks(service string) string { return service + "_callbacks" }

type service struct {
	tables    fs.FS
	postern   []ddl.Part
	helpers   map[string]string // parties that act for the service, and their roles' attributes
	callbacks bool
}

var services = map[string]service{
	Reservations: {reservations.Migrations, ddl.All, map[string]string{ReservationsRelay: "REPLICATION"}, true},
	Access:       {access.Migrations, ddl.Consumer, nil, true},
	Notices:      {notices.Migrations, ddl.All, map[string]string{NoticesRelay: "REPLICATION", NoticesWebhook: ""}, false},
}

// Run sets the campus up in the cluster that admin, a superuser, reaches.
func Run(ctx context.Context, admin *pgx.ConnConfig, dir Dir) error {
	if err := consoleLogin(ctx, admin, dir); err != nil {
		return fmt.Errorf("set up the console: %w", err)
	}
	for name, s := range services {
		if err := s.setUp(ctx, admin, dir, name); err != nil {
			return fmt.Errorf("set up %s: %w", name, err)
		}
	}
	return dir.makeKeys()
}

func (s service) setUp(ctx context.Context, admin *pgx.ConnConfig, dir Dir, name string) error {
	if _, err := dir.Secret(name, TokenFile); err != nil {
		return err
	}
	owner, err := Database(ctx, admin, dir, name)
	if err != nil {
		return err
	}
	if err := Migrate(ctx, owner, name); err != nil {
		return err
	}
	if err := run(ctx, owner, consoleRights(name, s.postern)); err != nil {
		return err
	}
	for helper, attributes := range s.helpers {
		if _, err := role(ctx, admin, dir, helper, PasswordFile, helper, attributes+" IN ROLE "+name); err != nil {
			return err
		}
	}
	if !s.callbacks {
		return nil
	}
	if _, err := role(ctx, admin, dir, name, CallbacksPasswordFile, Callbacks(name), ""); err != nil {
		return err
	}
	return run(ctx, owner, callbackRights(name))
}

// Migrate makes or updates all the tables of a service.
func Migrate(ctx context.Context, owner *pgx.ConnConfig, name string) error {
	s := services[name]
	own := map[string]fs.FS{"migrations": s.tables}
	if s.callbacks {
		own["migrations_deliveries"] = deliveries.Migrations
	}
	for versions, tables := range own {
		files, err := fs.Sub(tables, "migrations")
		if err != nil {
			return err
		}
		if err := migrate.Up(ctx, owner, files, versions); err != nil {
			return err
		}
	}
	return migrate.Apply(ctx, owner, s.postern...)
}
