package connect

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/cli"
)

const (
	registryPrefix  = "--registry-"
	registryTimeout = 15 * time.Second
)

// Registry is the flags that reach a Confluent-compatible schema registry.
type Registry struct {
	URL   string `name:"registry" placeholder:"URL" help:"Schema registry address; several of one registry may be separated by commas."`
	TLS   TLS    `embed:"" prefix:"registry-" group:"Registry security"`
	Login Login  `embed:"" prefix:"registry-" group:"Registry security"`

	GivenAs string `kong:"-"` // what errors call the address, if it did not come from --registry
}

// Options returns the client options for the address, TLS and authentication.
func (r Registry) Options() ([]sr.ClientOpt, error) {
	if r.URL == "" {
		return nil, cli.Usagef("--registry is required, such as http://localhost:8081")
	}
	var addresses []string
	for text := range strings.SplitSeq(r.URL, ",") {
		address, err := HTTPURL(cmp.Or(r.GivenAs, "--registry"), text)
		if err != nil {
			return nil, err
		}
		if address.User != nil && !r.Login.hasPassword() {
			r.Login.User = address.User.Username()
			r.Login.Password, _ = address.User.Password()
		}
		address.User = nil // the client's errors print its URLs
		addresses = append(addresses, strings.TrimRight(address.String(), "/"))
	}
	secure, err := r.TLS.Config(registryPrefix)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Timeout: registryTimeout, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, ForceAttemptHTTP2: true,
		IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 256,
	}}
	authorize, err := r.authorizer()
	if err != nil {
		return nil, err
	}
	return []sr.ClientOpt{sr.URLs(addresses...), sr.HTTPClient(client), sr.PreReq(authorize)}, nil
}

func (r Registry) authorizer() (func(*http.Request) error, error) {
	switch {
	case r.Login.hasToken():
		token, err := r.Login.token(context.Background(), registryPrefix)
		return func(req *http.Request) error {
			bearer, err := token()
			req.Header.Set("Authorization", "Bearer "+bearer)
			return err
		}, err
	case r.Login.hasPassword():
		password, err := r.Login.password(registryPrefix)
		return func(req *http.Request) error {
			pass, err := password()
			req.SetBasicAuth(r.Login.User, pass)
			return err
		}, err
	}
	return func(*http.Request) error { return nil }, nil
}

// HTTPURL parses a flag's http or https address. Its error does not repeat the text.
func HTTPURL(flag, text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	// An @ past the host is the end of a password that was not escaped.
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" ||
		strings.Contains(address.EscapedPath()+address.RawQuery+address.Fragment, "@") {
		return nil, cli.Usagef("%s is not a valid address: write http://host:port or https://host:port, "+
			"and percent-encode any of @ / : ? # %% in a password", flag)
	}
	return address, nil
}
