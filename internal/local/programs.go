package local

import (
	"slices"

	"github.com/postern/postern/internal/campus/setup"
)

const registry = "registry"

// program is one process of the campus.
type program struct {
	name    string
	command []string
	ports   []port // the first is the one to show
	ready   string // a URL that answers once the program works
}

// programs lists what runs beside Postgres and the broker. Each stage starts when the one before is ready.
// To run something more, give it a port and a line here.
func (c *campus) programs() [][]program {
	return [][]program{
		{c.registry()},
		{
			c.relay(setup.ReservationsRelay, setup.Reservations, setup.ReservationsSource, monitorPorts+4),
			c.relay(setup.NoticesRelay, setup.Notices, setup.NoticesSource, monitorPorts+5),
		},
		{
			c.service(setup.Reservations, reservationsPort, c.callbackFlags(setup.Reservations, reservationsPort)),
			c.service(setup.Access, accessPort, c.callbackFlags(setup.Access, accessPort), c.kafkaFlags()),
			c.service(setup.Notices, noticesPort, c.kafkaFlags()),
		},
		{c.webhook(monitorPorts + 6), c.console()},
	}
}

func (c *campus) registry() program {
	command := []string{c.Postern, "registry", "--listen=" + c.addr(registryPort)}
	return program{registry, append(command, c.databaseFlags(registry, registry)...), []port{registryPort}, c.url(registryPort) + "/subjects"}
}

func (c *campus) console() program {
	command := slices.Concat([]string{c.Postern, "console", "--listen=" + c.addr(consolePort), "--contracts=" + c.Contracts, "--interval=2s"}, c.kafkaFlags())
	for _, service := range []string{setup.Reservations, setup.Access, setup.Notices} {
		command = append(command, c.databaseFlags(setup.Console, service)...)
	}
	return program{setup.Console, command, []port{consolePort}, c.url(consolePort)}
}

func (c *campus) relay(party, database, source string, monitor port) program {
	return c.sender(party, database, source, monitor, "relay", "--contracts="+c.Contracts)
}

func (c *campus) webhook(monitor port) program {
	return c.sender(setup.NoticesWebhook, setup.Notices, setup.NoticesSource, monitor, "webhook",
		"--trust="+c.secrets.File(setup.NoticesWebhook, setup.TrustFile),
		"--topic="+noticesTopic,
		"--endpoint="+setup.Reservations+"="+c.callbackURL(reservationsPort),
		"--endpoint="+setup.Access+"="+c.callbackURL(accessPort))
}

// sender is a postern command that signs for a producer.
func (c *campus) sender(party, database, source string, monitor port, args ...string) program {
	command := slices.Concat([]string{c.Postern}, args, c.databaseFlags(party, database), c.kafkaFlags(), []string{
		"--source=" + source,
		"--signing-key=" + c.secrets.File(party, setup.KeyFile),
		"--listen=" + c.addr(monitor),
	})
	return program{party, command, []port{monitor}, c.url(monitor) + "/readyz"}
}

func (c *campus) service(name string, api port, flags ...[]string) program {
	monitor := monitorPorts + api
	command := slices.Concat([]string{
		c.self, name,
		"--listen=" + c.addr(api),
		"--monitor-listen=" + c.addr(monitor),
		"--token-file=" + c.secrets.File(name, setup.TokenFile),
		"--trust=" + c.secrets.File(name, setup.TrustFile),
	}, c.databaseFlags(name, name), slices.Concat(flags...))
	return program{name, command, []port{api, monitor}, c.url(monitor) + "/readyz"}
}

func (c *campus) databaseFlags(party, database string) []string {
	return []string{
		"--database=" + c.databaseURL(party, database),
		"--database-password-file=" + c.secrets.File(party, setup.PasswordFile),
	}
}

func (c *campus) kafkaFlags() []string {
	return []string{"--brokers=" + c.addr(brokerPort), "--registry=" + c.url(registryPort)}
}

func (c *campus) callbackFlags(service string, api port) []string {
	return []string{
		"--callbacks-url=" + c.callbackURL(api),
		"--callbacks-database=" + c.databaseURL(setup.Callbacks(service), service),
		"--callbacks-database-password-file=" + c.secrets.File(service, setup.CallbacksPasswordFile),
	}
}

func (c *campus) callbackURL(api port) string { return c.url(api) + "/callbacks" }
