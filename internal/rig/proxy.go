package rig

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy forwards TCP connections on loopback, and breaks them on request.
type Proxy struct {
	listener net.Listener
	target   atomic.Pointer[string]
	refusing atomic.Bool
	silent   atomic.Bool
	delay    atomic.Int64
	running  sync.WaitGroup

	mu   sync.Mutex
	open context.Context // ends the connections made so far
	cut  context.CancelFunc
}

// startProxy listens on a new port and forwards to target, a host and port.
func startProxy(target string) (*Proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener}
	p.open, p.cut = context.WithCancel(context.Background())
	p.Retarget(target)
	p.running.Go(p.accept)
	return p, nil
}

// NewProxy starts a proxy that lasts as long as the test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := startProxy(target)
	Check(t, err)
	t.Cleanup(p.Close)
	return p
}

// Addr returns the host and port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Retarget sends new connections elsewhere, as a failover does.
func (p *Proxy) Retarget(target string) { p.target.Store(&target) }

// Cut closes the open connections. New ones work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.open, p.cut = context.WithCancel(context.Background())
}

// Refuse closes the open connections, and every new one until Heal.
func (p *Proxy) Refuse() {
	p.refusing.Store(true)
	p.Cut()
}

// BlackHole lets nothing through until Heal, not even the end of a connection. Then what waited arrives,
// as it does after a network partition; call Cut first to lose it.
func (p *Proxy) BlackHole() { p.silent.Store(true) }

// Delay holds each chunk of bytes for d, in both directions, until Heal.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Heal ends Refuse, BlackHole and Delay.
func (p *Proxy) Heal() {
	p.refusing.Store(false)
	p.silent.Store(false)
	p.Delay(0)
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close() // fails only when closed before
	p.Refuse()
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, end := context.WithCancel(p.open)
	p.mu.Unlock()
	defer end()
	if p.refusing.Load() {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	p.running.Go(func() { defer end(); p.forward(ctx, server, client) })
	p.running.Go(func() { defer end(); p.forward(ctx, client, server) })
	<-ctx.Done()
}

func (p *Proxy) forward(ctx context.Context, to, from net.Conn) {
	chunk := make([]byte, 256<<10)
	for {
		n, readErr := from.Read(chunk)
		time.Sleep(time.Duration(p.delay.Load()))
		if Poll(ctx, "the proxy heals", func() bool { return !p.silent.Load() }) != nil || ctx.Err() != nil {
			return
		}
		if _, err := to.Write(chunk[:n]); err != nil || readErr != nil {
			return
		}
	}
}
