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

// Port reserves a TCP port on loopback for the life of this process. The reservation is the UDP port of
// the same number, which other test processes respect and the kernel releases.
func Port() (int, error) {
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		address := net.IPv4(127, 0, 0, 1)
		claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: address, Port: port})
		if err != nil {
			continue
		}
		claims.Store(port, claim)
		if listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: address, Port: port}); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.New("found no free port on loopback")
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
