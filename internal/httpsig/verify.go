package httpsig

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// maxHeaderBytes bounds each header that is parsed before anything is verified.
const maxHeaderBytes = 4096

// ErrUnsigned means that a request has no signature.
var ErrUnsigned = errors.New("the request has no Signature and Signature-Input headers")

// A Signature is one of a request's signatures. It is only a claim until it is verified.
type Signature struct {
	KeyID   string
	Created time.Time
	Expires time.Time // zero if the sender set none

	input httpsfv.InnerList
	value []byte
}

// Parse returns the first signature that covers an event's id, or else the first. So a gateway may add its own.
func Parse(h http.Header) (*Signature, error) {
	if len(h.Values(headerInput))+len(h.Values(headerSignature)) == 0 {
		return nil, ErrUnsigned
	}
	inputs, err := dictionary(h, headerInput)
	if err != nil {
		return nil, err
	}
	values, err := dictionary(h, headerSignature)
	if err != nil {
		return nil, err
	}
	labels := inputs.Names()
	chosen := labels[max(0, slices.IndexFunc(labels, func(label string) bool { return covers(innerList(inputs, label), headerID) }))]
	s := &Signature{input: innerList(inputs, chosen), value: byteSequence(values, chosen)}
	if len(s.input.Items) == 0 || len(s.value) != ed25519.SignatureSize {
		return nil, fmt.Errorf("signature %q needs a list of components and 64 bytes of Ed25519", chosen)
	}
	return s, s.readInput()
}

func (s *Signature) readInput() error {
	seen := map[string]bool{}
	for _, item := range s.input.Items {
		name, _ := item.Value.(string)
		if name == "" || name != strings.ToLower(name) || seen[name] || len(item.Params.Names()) > 0 {
			return errors.New("a signature's components must be distinct lower-case strings with no parameters")
		}
		seen[name] = true
	}
	s.KeyID, _ = param[string](s.input, "keyid")
	created, hasCreated := param[int64](s.input, "created")
	if s.KeyID == "" || !hasCreated {
		return errors.New(`a signature needs the parameters "created" and "keyid"`)
	}
	s.Created = time.Unix(created, 0)
	if _, given := s.input.Params.Get("expires"); given {
		expires, _ := param[int64](s.input, "expires") // what is no integer has expired
		s.Expires = time.Unix(expires, 0)
	}
	if named, given := s.input.Params.Get("alg"); given && named != algorithm {
		return fmt.Errorf(`a signature's "alg" must be %q`, algorithm)
	}
	return nil
}

// Covers checks that the signature covers all that a callback's must.
func (s *Signature) Covers(h http.Header) error {
	for _, name := range components {
		if needed(h, name) && !covers(s.input, name) {
			return fmt.Errorf("the signature must cover %q", name)
		}
	}
	return nil
}

// Verify checks that key signed the request for target, and that body is the one of its Content-Digest.
func (s *Signature) Verify(key ed25519.PublicKey, req *http.Request, target *url.URL, body []byte) error {
	text, err := base(req, target, s.input)
	if err != nil {
		return err
	}
	if !ed25519.Verify(key, text, s.value) {
		return errors.New("the signature does not match the request: a header was changed, or it was signed for another URL")
	}
	return checkDigest(req.Header, body)
}

func checkDigest(h http.Header, body []byte) error {
	digests, err := dictionary(h, headerDigest)
	if err != nil {
		return err
	}
	var match bool
	if want := byteSequence(digests, "sha-256"); want != nil {
		sum := sha256.Sum256(body)
		match = bytes.Equal(want, sum[:])
	} else {
		sum := sha512.Sum512(body)
		match = bytes.Equal(byteSequence(digests, "sha-512"), sum[:])
	}
	if !match {
		return errors.New("the body does not match a sha-256 or sha-512 Content-Digest")
	}
	return nil
}

// dictionary parses a header that must have at least one member.
func dictionary(h http.Header, name string) (*httpsfv.Dictionary, error) {
	text := strings.Join(h.Values(name), ",")
	if len(text) > maxHeaderBytes {
		return nil, fmt.Errorf("header %s is longer than %d bytes", name, maxHeaderBytes)
	}
	parsed, err := httpsfv.UnmarshalDictionary([]string{text})
	if err != nil || len(parsed.Names()) == 0 {
		return nil, fmt.Errorf("header %s is missing, or is not a structured dictionary", name)
	}
	return parsed, nil
}

func innerList(d *httpsfv.Dictionary, name string) httpsfv.InnerList {
	found, _ := d.Get(name)
	list, _ := found.(httpsfv.InnerList)
	return list
}

func byteSequence(d *httpsfv.Dictionary, name string) []byte {
	found, _ := d.Get(name)
	item, _ := found.(httpsfv.Item)
	value, _ := item.Value.([]byte)
	return value
}

func covers(input httpsfv.InnerList, name string) bool {
	return slices.ContainsFunc(input.Items, func(item httpsfv.Item) bool { return item.Value == name })
}

func param[T string | int64](input httpsfv.InnerList, name string) (T, bool) {
	found, _ := input.Params.Get(name)
	value, ok := found.(T)
	return value, ok
}
