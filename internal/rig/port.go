package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
)

// Ports come from below the range that the kernel gives to outgoing connections, so none is taken by
// chance while its server is down.
const firstPort, portCount = 20000, 12000

// claims keeps the sockets from being collected, and so closed.
var claims sync.Map

// Port reserves a TCP port on loopback for the life of this process.
func Port() (int, error) { return Ports(1) }

// Ports reserves n ports in a row, and returns the first.
func Ports(n int) (int, error) {
	for range 200 {
		first, free := firstPort+rand.IntN(portCount-n), 0
		for free < n && claim(first+free) {
			free++
		}
		if free == n {
			return first, nil
		}
	}
	return 0, errors.New("found no free port on loopback")
}

// claim holds the UDP port of the same number, which other test processes respect and the kernel releases.
func claim(port int) bool {
	held, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return false
	}
	claims.Store(port, held)
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}

// FreePort reserves a TCP port on loopback.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := Port()
	Check(t, err)
	return port
}

// FreeAddr reserves a port and returns it as 127.0.0.1:port.
func FreeAddr(t testing.TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
