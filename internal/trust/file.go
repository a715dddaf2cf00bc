package trust

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/keys"
)

// AnyType permits every type when it stands in a producer's types.
const AnyType = "*"

// document is a trust file.
type document struct {
	Producers map[string]entry  `json:"producers" yaml:"producers"`
	Mirrors   map[string]string `json:"mirrors,omitempty" yaml:"mirrors"` // from a mirrored topic's name to its origin's
}

type entry struct {
	Types    []string   `json:"types" yaml:"types"`
	Keys     []keys.JWK `json:"keys,omitempty" yaml:"keys"`
	JWKS     string     `json:"jwks,omitempty" yaml:"jwks"`
	Revoked  []string   `json:"revoked,omitempty" yaml:"revoked"` // key ids; they win over the JWKS
	Unsigned bool       `json:"unsigned,omitempty" yaml:"unsigned"`
}

var errNoProducers = errors.New("it lists no `producers:`; add one with `postern keys trust`")

func parseDocument(text []byte) (*document, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var d document
	if err := decoder.Decode(&d); err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.New(explain(err))
	}
	var extra *document
	if err := decoder.Decode(&extra); extra != nil || err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.New("there is text after the first YAML document: keep every producer under one `producers:`")
	}
	if d.Producers == nil {
		return nil, errNoProducers
	}
	for _, name := range slices.Sorted(maps.Keys(d.Producers)) {
		if err := d.Producers[name].check(name); err != nil {
			return nil, fmt.Errorf("producer %q: %w", name, err)
		}
	}
	for mirrored, origin := range d.Mirrors {
		if origin == "" {
			return nil, fmt.Errorf("mirror %q: give the name of the topic that it copies", mirrored)
		}
	}
	return &d, nil
}

var (
	unknownField = regexp.MustCompile(`field (.*) not found in type (\S+)`)
	wrongShape   = regexp.MustCompile(`cannot unmarshal .* into (\S+)`)
	fieldsOf     = map[string]string{
		"trust.document": "producers and mirrors",
		"trust.entry":    "types, keys, jwks, revoked and unsigned",
		"keys.JWK":       "kty, crv, kid, x, alg, use, source, not_before, not_after and revoked",
	}
)

// explain puts the decoder's errors in the file's terms in place of Go's.
func explain(err error) string {
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
	text = strings.Replace(text, "cannot start any token", "cannot start a YAML token, such as a tab or a backtick", 1)
	text = unknownField.ReplaceAllStringFunc(text, func(found string) string {
		m := unknownField.FindStringSubmatch(found)
		if m[1] == "d" {
			return "this is a private key; list only the public one that `postern keys new` prints"
		}
		return fmt.Sprintf("unknown field %q; the fields here are %s", m[1], fieldsOf[m[2]])
	})
	return wrongShape.ReplaceAllStringFunc(text, func(found string) string {
		switch kind := wrongShape.FindStringSubmatch(found)[1]; {
		case strings.HasPrefix(kind, "[]"):
			return "expected a list, such as [a, b]"
		case kind == "bool":
			return "expected true or false"
		case kind == "string" || kind == "keys.Time":
			return "expected one value"
		}
		return "expected a mapping of `name: value`"
	})
}

func (e entry) check(name string) error {
	signed := len(e.Keys) > 0 || e.JWKS != ""
	switch {
	case name == "":
		return errors.New("it needs a name")
	case e.Types == nil:
		return fmt.Errorf("list the `types:` that it may send, or [%q] for all", AnyType)
	case e.Unsigned && signed:
		return errors.New("`unsigned: true` would ignore its keys: remove one or the other")
	case !e.Unsigned && !signed:
		return errors.New("give its `keys:`, a `jwks:` address, or `unsigned: true`")
	}
	for i, key := range e.Keys {
		if _, err := key.PublicKey(); err != nil {
			return err
		}
		if key.Source != "" && key.Source != name {
			return fmt.Errorf("key %q was made for %+q, not for %+q", key.ID, key.Source, name)
		}
		if slices.ContainsFunc(e.Keys[:i], func(other keys.JWK) bool { return other.ID == key.ID }) {
			return fmt.Errorf("key %q is listed twice", key.ID)
		}
	}
	if e.JWKS != "" && !safeAddress(e.JWKS) {
		return errors.New("`jwks:` must be an https address with no user or password (http serves only for loopback)")
	}
	return nil
}

// safeAddress reports whether nobody on the network can answer in the address's place.
func safeAddress(text string) bool {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.User != nil {
		return false
	}
	ip, _ := netip.ParseAddr(address.Hostname())
	return address.Scheme == "https" || address.Scheme == "http" && (ip.IsLoopback() || address.Hostname() == "localhost")
}
