package trust

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/textfile"
)

const (
	refreshEvery = time.Minute
	// refetchAfter is the least time between fetches, however many unknown keys messages name.
	refetchAfter = 2 * time.Second
	fetchTimeout = 5 * time.Second
	maxJWKSBytes = 1 << 20
)

// Keys come only from the address that the trust file names.
var jwksClient = &http.Client{
	Timeout:       fetchTimeout,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// remote is a JWKS address.
type remote struct {
	url    string
	busy   sync.Mutex  // held for the length of a fetch
	wanted atomic.Bool // a message named an unknown key since the last fetch began
	state  atomic.Pointer[fetched]
}

type fetched struct {
	keys []keys.JWK // of the last fetch that succeeded
	at   time.Time
	err  error
}

func newRemote(url string) *remote {
	r := &remote{url: url}
	r.state.Store(&fetched{})
	return r
}

func (r *remote) due() bool {
	last := r.state.Load()
	age := time.Since(last.at)
	return age >= refreshEvery || age >= refetchAfter && (last.err != nil || r.wanted.Load())
}

// lookFor fetches at once for an unknown key, so that a rotated key's first events keep their order.
// It never waits for a source that is down, or else forged key ids could stall a consumer.
func (s *Store) lookFor(ctx context.Context, r *remote) {
	r.wanted.Store(true)
	if r.state.Load().err != nil {
		return
	}
	r.busy.Lock()
	if !r.due() {
		r.busy.Unlock()
		return
	}
	s.fetch(context.WithoutCancel(ctx), r) // a caller that hangs up must not waste the fetch that others wait for
}

// fetch refreshes a source whose busy lock the caller took, and releases it.
func (s *Store) fetch(ctx context.Context, r *remote) {
	defer r.busy.Unlock()
	r.wanted.Store(false)
	last := r.state.Load()
	found, err := download(ctx, r.url)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		found, err = last.keys, fmt.Errorf("JWKS %s: %w", r.url, err)
		if last.err == nil {
			s.logger().Warn("a key source is down; its last keys stay in force", "error", err)
		}
	case last.err != nil:
		s.logger().Info("a key source is back", "jwks", r.url)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.state.Store(&fetched{found, time.Now(), err})
	s.rebuild()
}

func download(ctx context.Context, url string) ([]keys.JWK, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := jwksClient.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which the caller gives
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d in place of 200 (redirects are not followed)", resp.StatusCode)
	}
	raw, err := io.ReadAll(io.LimitReader(resp.Body, maxJWKSBytes+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxJWKSBytes {
		return nil, fmt.Errorf("larger than %d bytes", maxJWKSBytes)
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, err
	}
	var set keys.Set
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("not a key set: %w", err)
	}
	if set.Keys == nil {
		return nil, errors.New(`not a key set: it has no "keys"`)
	}
	return set.Keys, nil
}
