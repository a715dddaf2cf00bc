package trust

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/keys"
)

// A Signer is a producer and one of its keys. KeyID is empty for an unsigned producer.
type Signer struct {
	Producer string
	KeyID    string
}

// policy is what is trusted at one moment. It never changes once built.
type policy struct {
	producers map[string]*producer
	mirrors   map[string]string
	digests   map[Signer]string
}

type producer struct {
	name     string
	types    []string
	unsigned bool
	keys     map[string]*key
	remote   *remote // nil without a JWKS
}

type key struct {
	keys.JWK
	public ed25519.PublicKey
}

func newPolicy(d *document, remotes map[string]*remote) *policy {
	p := &policy{producers: map[string]*producer{}, mirrors: d.Mirrors, digests: map[Signer]string{}}
	for name, e := range d.Producers {
		from := &producer{name: name, types: slices.Sorted(slices.Values(e.Types)), unsigned: e.Unsigned, remote: remotes[e.JWKS]}
		from.keys = e.merge(name, from.remote)
		p.producers[name] = from
		if e.Unsigned {
			p.digests[Signer{Producer: name}] = p.digest(from, keys.JWK{})
		}
		for id, k := range from.keys {
			if !k.Revoked {
				p.digests[Signer{name, id}] = p.digest(from, k.JWK)
			}
		}
	}
	return p
}

// merge joins the file's keys and the JWKS's. The file's win, but a revocation on either side holds.
func (e entry) merge(name string, r *remote) map[string]*key {
	listed, revoked := e.Keys, slices.Clone(e.Revoked)
	if r != nil {
		listed = slices.Concat(r.state.Load().keys, e.Keys)
	}
	merged := map[string]*key{}
	for _, jwk := range listed {
		// A JWKS may also hold keys of other kinds, and other producers'.
		if public, err := jwk.PublicKey(); err == nil && (jwk.Source == "" || jwk.Source == name) {
			merged[jwk.ID] = &key{jwk, public}
			if jwk.Revoked {
				revoked = append(revoked, jwk.ID)
			}
		}
	}
	for _, id := range revoked {
		merged[id] = &key{JWK: keys.JWK{ID: id, Revoked: true}}
	}
	return merged
}

// digest sums up all that decides whether a key's messages are accepted.
func (p *policy) digest(from *producer, k keys.JWK) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %d %q %q", k.X, k.NotBefore.UnixMilli(), k.NotAfter.UnixMilli(), from.types, p.mirrors))
	return hex.EncodeToString(sum[:8])
}

// vouches checks that the key may have signed at a time.
func (k *key) vouches(at time.Time) *Refusal {
	switch {
	case k.Revoked:
		return refuse(RevokedKey, "key %q is revoked", k.ID)
	case at.Before(k.NotBefore.Time):
		return refuse(KeyNotValid, "signed at %s, but key %q starts at %s", stamp(at), k.ID, stamp(k.NotBefore.Time))
	case !k.NotAfter.IsZero() && at.After(k.NotAfter.Time):
		return refuse(KeyNotValid, "signed at %s, but key %q was retired at %s", stamp(at), k.ID, stamp(k.NotAfter.Time))
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
