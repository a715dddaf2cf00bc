package keys

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/postern/postern/internal/textfile"
)

// MaxIDBytes bounds the id of a signing key, which every signature header repeats.
const MaxIDBytes = 64

var validID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// Private is a signing key. It prints as its id.
type Private struct {
	ID     string
	Source string // the producer that the key was made for; empty if its file names none
	key    ed25519.PrivateKey
}

type privateJWK struct {
	JWK
	D string `json:"d"`
}

// New makes a random key for a producer.
func New(source string) *Private {
	var seed [ed25519.SeedSize]byte
	_, _ = rand.Read(seed[:]) // never fails
	return FromSeed(source, seed)
}

// FromSeed returns the key of a seed. Its id is the start of its RFC 7638 thumbprint.
func FromSeed(source string, seed [ed25519.SeedSize]byte) *Private {
	k := &Private{Source: source, key: ed25519.NewKeyFromSeed(seed[:])}
	thumbprint := sha256.Sum256(fmt.Appendf(nil, `{"crv":%q,"kty":%q,"x":%q}`, curve, keyType, k.Public().X))
	k.ID = hex.EncodeToString(thumbprint[:8])
	return k
}

// Load reads a private key's file. Its errors quote nothing of the secret.
func Load(file string) (*Private, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("read the signing key: %w", err)
	}
	k, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("signing key %s: %w", file, err)
	}
	return k, nil
}

func parse(text []byte) (*Private, error) {
	var stored privateJWK
	err := json.Unmarshal(text, &stored)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("not a JSON Web Key: the JSON breaks at byte %d; make a key with `postern keys new`", syntax.Offset)
	} else if err != nil {
		return nil, errors.New("not a JSON Web Key; make one with `postern keys new`")
	}
	public, err := stored.PublicKey()
	if err != nil {
		return nil, err
	}
	if stored.D == "" {
		return nil, errors.New("this is a public key; give the file that `postern keys new` wrote to --out")
	}
	if len(stored.ID) > MaxIDBytes || !validID.MatchString(stored.ID) {
		return nil, fmt.Errorf(`"kid" must be at most %d letters, digits, - and _`, MaxIDBytes)
	}
	seed, err := base64.RawURLEncoding.DecodeString(stored.D)
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, errors.New(`"d" must be 32 bytes in base64url without padding`)
	}
	key := ed25519.NewKeyFromSeed(seed)
	if !public.Equal(key.Public()) {
		return nil, errors.New(`the file is damaged: "x" is not the public half of "d"`)
	}
	return &Private{ID: stored.ID, Source: stored.Source, key: key}, nil
}

// Save writes the key to a new file that only its owner can read. It never replaces a file.
func (k *Private) Save(file string) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w, and a key is never overwritten: choose another name", err)
	}
	if err != nil {
		return fmt.Errorf("save the key: %w", err)
	}
	stored := privateJWK{k.Public(), base64.RawURLEncoding.EncodeToString(k.key.Seed())}
	if err := errors.Join(json.NewEncoder(f).Encode(stored), f.Sync(), f.Close()); err != nil {
		return fmt.Errorf("save the key: %w", errors.Join(err, os.Remove(file)))
	}
	return nil
}

// Public returns the half that consumers trust.
func (k *Private) Public() JWK {
	x := base64.RawURLEncoding.EncodeToString(k.key[ed25519.SeedSize:])
	return JWK{Type: keyType, Curve: curve, ID: k.ID, X: x, Source: k.Source}
}

// Sign returns the Ed25519 signature of message.
func (k *Private) Sign(message []byte) [ed25519.SignatureSize]byte {
	return [ed25519.SignatureSize]byte(ed25519.Sign(k.key, message))
}

// String keeps the secret out of logs.
func (k *Private) String() string { return k.ID }
