package local

import (
	"fmt"
	"path/filepath"

	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/display"
)

// suggest prints commands to paste into another terminal. They name the secrets' files, never the secrets.
func (c *campus) suggest() {
	curl := func(service, path string) string {
		return fmt.Sprintf(`curl -H "Authorization: Bearer $(cat %s)" %s`,
			display.Word(c.secrets.File(service, setup.TokenFile)), display.Word(c.url(apiPorts[service])+path))
	}
	c.out.Printf("\nTry these in another terminal:\n")
	for _, example := range [][2]string{
		{"Book a room", curl(setup.Reservations, "/reservations") + ` \` + "\n    " +
			`-d '{"id":"r-73","roomId":"b-7","userId":"u-5","start":"2026-09-24T08:00:00Z","end":"2026-09-24T10:00:00Z"}'`},
		{"Confirm it; /cancel cancels it", curl(setup.Reservations, "/reservations/r-73/confirm") + " -X POST"},
		{"Ask the door", curl(setup.Access, "/doors/b-7?at=2026-09-24T09:00:00Z")},
		{"Read the board", curl(setup.Notices, "/notices")},
		{"Look into the outbox", fmt.Sprintf(`PGPASSWORD=$(cat %s) %s %s -c 'TABLE postern.outbox'`,
			display.Word(c.secrets.File(setup.Reservations, setup.PasswordFile)), display.Word(filepath.Join(c.PostgresBin, "psql")),
			display.Word(c.databaseURL(setup.Reservations, setup.Reservations)))},
	} {
		c.out.Printf("  # %s\n  %s\n", example[0], example[1])
	}
	c.out.Printf("\nThe campus is up. Its logs are in %s. Ctrl-C stops it.\n", filepath.Join(c.Dir, "logs"))
}
