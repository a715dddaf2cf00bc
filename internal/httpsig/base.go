// Package httpsig signs and verifies callbacks with HTTP Message Signatures (RFC 9421) and a
// Content-Digest (RFC 9530), in the profile of docs/callbacks.md.
package httpsig

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/dunglas/httpsfv"
)

const (
	headerInput     = "signature-input"
	headerSignature = "signature"
	headerDigest    = "content-digest"

	label     = "postern"
	algorithm = "ed25519"
)

// components is what a callback's signature covers.
var components = []string{
	"@method", "@target-uri", headerDigest, "content-type",
	headerSource, headerID, headerType, headerVersion, headerKey, headerTime, headerFingerprint,
}

// needed reports whether a request's signature must cover one of the components.
func needed(h http.Header, name string) bool {
	return name != headerKey && name != headerFingerprint || len(h.Values(name)) > 0
}

// base returns the text that is signed (RFC 9421, section 2.5).
func base(req *http.Request, target *url.URL, input httpsfv.InnerList) ([]byte, error) {
	b := make([]byte, 0, 1024)
	for _, item := range input.Items {
		name, _ := item.Value.(string)
		value, err := component(req, target, name)
		if err != nil {
			return nil, err
		}
		b = fmt.Appendf(b, "%q: %s\n", name, value)
	}
	params, err := httpsfv.Marshal(httpsfv.List{input})
	if err != nil {
		return nil, fmt.Errorf("write the signature's parameters: %w", err)
	}
	return append(append(b, `"@signature-params": `...), params...), nil
}

func component(req *http.Request, target *url.URL, name string) (string, error) {
	switch name {
	case "@method":
		return req.Method, nil
	case "@target-uri":
		return target.Scheme + "://" + target.Host + target.RequestURI(), nil
	case "@scheme":
		return target.Scheme, nil
	case "@authority", "host":
		return strings.ToLower(target.Host), nil
	case "@path":
		path, _, _ := strings.Cut(target.RequestURI(), "?")
		return path, nil
	case "@query":
		return "?" + target.RawQuery, nil
	}
	values := req.Header.Values(name)
	if len(values) == 0 {
		return "", fmt.Errorf("the signature covers %q, which the request lacks", name)
	}
	return strings.Join(values, ", "), nil
}

// Target returns the address that a sender used for req. A proxy may have changed the scheme, host and
// path, so they come from the receiver's public address; the request's path serves if that has none.
func Target(req *http.Request, public *url.URL) *url.URL {
	target := *public
	if target.Path == "" {
		target.Path, target.RawPath = req.URL.Path, req.URL.RawPath
	}
	target.RawQuery, target.ForceQuery = req.URL.RawQuery, req.URL.ForceQuery
	return &target
}
