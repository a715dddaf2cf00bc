// Package sealtest signs records for tests that play the relay.
package sealtest

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/seal"
)

// Sign signs the records together.
func Sign(key *keys.Private, at time.Time, records ...*kgo.Record) {
	var s seal.Signer
	s.Add(records...)
	s.Sign(nil, key, at)
}
