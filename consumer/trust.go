package consumer

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/postern/postern/internal/trust"
)

// Trust says which producers a consumer believes, by which keys, and for which types of event.
// Consumers may share one.
type Trust struct {
	store  *trust.Store
	latest atomic.Pointer[trustState]
}

// LoadTrust reads a trust file. Later edits of it, and of the JWKS that it names, apply without a restart.
func LoadTrust(file string) (*Trust, error) {
	store, err := trust.Load(file)
	if err != nil {
		return nil, err
	}
	return &Trust{store: store}, nil
}

// TrustUnsigned believes any event that names one of these producers. Whoever can write to a topic,
// or reach the callback handler, can then send such events.
func TrustUnsigned(producers ...string) *Trust { return &Trust{store: trust.Unsigned(producers...)} }

// trustState is what was trusted at one moment.
type trustState struct {
	changed <-chan struct{}
	grants  map[trust.Signer]string
	sorted  []string // the values of grants
}

// state returns the same pointer until something changes.
func (t *Trust) state() *trustState {
	if s := t.latest.Load(); s.current() {
		return s
	}
	s := &trustState{changed: t.store.Changed()}
	s.grants = t.store.Digests()
	for signer, digest := range s.grants {
		s.grants[signer] = signer.Producer + " " + signer.KeyID + " " + digest
	}
	s.sorted = slices.Sorted(maps.Values(s.grants))
	t.latest.Store(s)
	return s
}

func (s *trustState) current() bool {
	if s == nil {
		return false
	}
	select {
	case <-s.changed:
		return false
	default:
		return true
	}
}

// powerlessCodes are the refusals that a change of trust might undo. Such a record claims no id and
// holds no key, and is kept only as a sample.
var powerlessCodes = []string{
	string(trust.UnknownProducer), string(trust.NoSignature), string(trust.MalformedSignature), string(trust.UnknownKey),
	string(trust.KeysUnavailable), string(trust.RevokedKey), string(trust.KeyNotValid), string(trust.BadSignature),
	string(trust.NotPermitted),
}

func isPowerless(code string) bool { return slices.Contains(powerlessCodes, code) }
