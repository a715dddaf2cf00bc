// Package subjects is the schema registry client. It keeps to what Confluent, Karapace, Apicurio, Redpanda and the
// embedded registry have in common, and judges compatibility itself, because their own checks differ.
//
// A [*RefusedError] is a problem with a schema, which no retry mends. [ErrUnknownSchema] is an id that the registry
// does not have. Every other error is an outage, credentials included: wait and call again.
package subjects

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/evolve"
)

const (
	requestTimeout = 15 * time.Second
	// parallel is the most requests that sr has in flight.
	parallel = 16
	// maxQuoted bounds how much of a registry's answer goes into an error.
	maxQuoted = 500
)

// ErrUnknownSchema means that the registry answered, and has no schema with a record's id.
var ErrUnknownSchema = errors.New("the registry has no such schema")

// RefusedError is a schema that must not or cannot be used.
type RefusedError struct {
	// Schema says which one: a contract's file, a subject's version or an id.
	Schema string
	Reason string
	// Findings are the breaking changes, when Postern's own rules refused it.
	Findings []evolve.Finding
}

func (e *RefusedError) Error() string {
	parts := []string{e.Schema + ": " + e.Reason}
	for _, finding := range e.Findings {
		parts = append(parts, finding.String())
	}
	return strings.Join(parts, "\n  ")
}

// Client talks to one registry. It is safe for concurrent use.
type Client struct {
	api     *sr.Client
	web     *http.Client
	writers sync.Map // Ref to *writer
}

// New returns a client. It makes no request.
func New(opts ...sr.ClientOpt) (*Client, error) {
	web := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: parallel, IdleConnTimeout: time.Minute,
	}}
	api, err := sr.NewClient(append([]sr.ClientOpt{sr.UserAgent("postern"), sr.HTTPClient(web)}, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	return &Client{api: api, web: web}, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.web.CloseIdleConnections() }

// answer returns the registry's error answer, or an empty one if it gave none.
func answer(err error) *sr.ResponseError {
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		return response
	}
	return &sr.ResponseError{}
}

// Absent reports that the registry lacks a thing. A bare 404 is not that: it comes from a proxy or a wrong base path.
func Absent(err error) bool { return answer(err).ErrorCode/100 == http.StatusNotFound }

// outage words an error of any request, since sr's own errors leave out the status.
func outage(doing string, err error) error {
	response, hint := answer(err), ""
	switch response.StatusCode {
	case 0:
		return fmt.Errorf("schema registry: %s: %w", doing, err)
	case http.StatusUnauthorized, http.StatusForbidden:
		hint = "; check the registry credentials and their rights"
	case http.StatusNotFound:
		if !Absent(err) {
			hint = "; check the registry's URL (Apicurio's ends in /apis/ccompat/v7)"
		}
	}
	return fmt.Errorf("schema registry: %s: %s answered %d %.*q%s", doing, response.URL, response.StatusCode, maxQuoted, response.Error(), hint)
}

func isRefusal(err error) bool { return errors.As(err, new(*RefusedError)) }
