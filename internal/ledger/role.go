package ledger

import (
	"fmt"
	"hash/crc32"
)

// Role is what one of a relay's connections is for.
type Role string

// The roles.
const (
	Standby Role = "standby"
	Leader  Role = "leader"
	Worker  Role = "worker"
)

// ApplicationName is the name by which `postern status` and the next leader find such a connection.
func (r Role) ApplicationName(slot string) string {
	return fmt.Sprintf("postern %s %08x", r, crc32.ChecksumIEEE([]byte(slot)))
}
