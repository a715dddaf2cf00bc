// Package keys reads and writes Ed25519 signing keys as JSON Web Keys (RFC 8037), and reads TLS certificates.
package keys

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	keyType = "OKP"
	curve   = "Ed25519"
)

// JWK is a public key with its validity.
type JWK struct {
	Type      string `json:"kty" yaml:"kty"`
	Curve     string `json:"crv" yaml:"crv"`
	ID        string `json:"kid" yaml:"kid"`
	X         string `json:"x" yaml:"x"`
	Algorithm string `json:"alg,omitempty" yaml:"alg,omitempty"`
	Use       string `json:"use,omitempty" yaml:"use,omitempty"`

	// Source is the producer that the key was made for.
	Source string `json:"source,omitempty" yaml:"source,omitempty"`
	// NotBefore and NotAfter bound the signing times that the key vouches for. Zero is no bound.
	NotBefore Time `json:"not_before,omitzero" yaml:"not_before,omitempty"`
	NotAfter  Time `json:"not_after,omitzero" yaml:"not_after,omitempty"`
	// Revoked makes the key verify nothing, whenever it was signed.
	Revoked bool `json:"revoked,omitempty" yaml:"revoked,omitempty"`
}

// Set is a JSON Web Key Set.
type Set struct {
	Keys []JWK `json:"keys" yaml:"keys"`
}

// Time is an instant written as RFC 3339. Unlike YAML's own timestamps, it never guesses a zone.
type Time struct{ time.Time }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Time) UnmarshalText(text []byte) error {
	if t.Time.UnmarshalText(bytes.Replace(text, []byte(" "), []byte("T"), 1)) != nil {
		return fmt.Errorf("%q is not an RFC 3339 time with a zone, such as 2027-03-01T00:00:00Z", text)
	}
	return nil
}

// UnmarshalJSON reads as UnmarshalText does, which the embedded method would not.
func (t *Time) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	return t.UnmarshalText(bytes.Trim(text, `"`))
}

// PublicKey checks the JWK and returns its key.
func (k JWK) PublicKey() (ed25519.PublicKey, error) {
	public, err := base64.RawURLEncoding.Strict().DecodeString(k.X)
	switch {
	case k.ID == "":
		return nil, errors.New(`a key has no "kid"`)
	case k.Type != keyType || k.Curve != curve:
		return nil, fmt.Errorf(`key %q: "kty" is %+.20q and "crv" is %+.20q, but only "OKP" with "Ed25519" is supported`, k.ID, k.Type, k.Curve)
	case err != nil || len(public) != ed25519.PublicKeySize:
		return nil, fmt.Errorf(`key %q: "x" must be 32 bytes in base64url without padding`, k.ID)
	case !k.NotAfter.IsZero() && k.NotAfter.Before(k.NotBefore.Time):
		return nil, fmt.Errorf(`key %q: "not_after" lies before "not_before"`, k.ID)
	}
	return public, nil
}

// ParsePublic reads one public JWK, or a set of at least one.
func ParsePublic(text []byte) ([]JWK, error) {
	var one struct {
		privateJWK
		Keys []privateJWK `json:"keys"`
	}
	if err := json.Unmarshal(text, &one); err != nil {
		return nil, fmt.Errorf("not a JSON Web Key or a set of them: %w", err)
	}
	if len(one.Keys) == 0 {
		one.Keys = []privateJWK{one.privateJWK}
	}
	var public []JWK
	for _, k := range one.Keys {
		if k.D != "" {
			return nil, errors.New("this is a private key, which stays with its producer: use what `postern keys public` prints")
		}
		if _, err := k.PublicKey(); err != nil {
			return nil, err
		}
		public = append(public, k.JWK)
	}
	return public, nil
}
