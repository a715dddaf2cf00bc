// Package trust holds a consumer's one policy for Kafka and HTTP (Authentic): which producers exist,
// which keys sign for them and when, and which types they may send.
//
// The checks come in this order: producer, signature and signing time (VerifyRecord or VerifyRequest),
// then permission (Permit).
package trust

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/seal"
	"github.com/postern/postern/internal/textfile"
	"github.com/postern/postern/internal/wait"
)

const (
	pollEvery = 250 * time.Millisecond
	// settleFor is how long an edit must stand, so that half of a file that is being written is not applied.
	settleFor = 25 * time.Millisecond
)

// A Store follows a trust file and the JWKS addresses in it. It is safe for concurrent use.
type Store struct {
	file     string
	policy   atomic.Pointer[policy]
	verifier seal.Verifier
	log      atomic.Pointer[slog.Logger]
	runners  atomic.Int32

	mu       sync.Mutex
	polled   time.Time
	text     []byte // as last read, good or not
	broken   error  // why text is not in force
	document *document
	remotes  map[string]*remote
	changed  chan struct{}
}

// Load reads a trust file. It fetches no JWKS yet, so a key source that is down stops no start.
func Load(file string) (*Store, error) {
	text, d, err := readDocument(file)
	if err != nil {
		return nil, err
	}
	s := newStore(d)
	s.file, s.text = file, text
	return s, nil
}

// Unsigned believes any message that names one of these producers, of any type.
func Unsigned(producers ...string) *Store {
	d := &document{Producers: map[string]entry{}}
	for _, name := range producers {
		d.Producers[name] = entry{Types: []string{AnyType}, Unsigned: true}
	}
	return newStore(d)
}

func newStore(d *document) *Store {
	s := &Store{document: d, changed: make(chan struct{})}
	s.policy.Store(&policy{})
	s.rebuild()
	return s
}

func readDocument(file string) ([]byte, *document, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, nil, fmt.Errorf("read the trust file: %w", err)
	}
	d, err := parseDocument(text)
	if err != nil {
		return text, nil, fmt.Errorf("trust file %s: %w", file, err)
	}
	return text, d, nil
}

// Digests returns a digest for each signer that is trusted now. When a signer appears or its digest
// differs, messages of its that were refused may pass. A JWKS's keys appear once it has been fetched.
func (s *Store) Digests() map[Signer]string { return maps.Clone(s.policy.Load().digests) }

// Changed returns a channel that is closed when Digests next changes. Take it before calling Digests.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// Run follows changes until ctx ends. Several consumers may each run one Store. While none does, the
// Store looks for changes as it verifies, and logs to the default logger.
func (s *Store) Run(ctx context.Context, log *slog.Logger) {
	s.log.Store(log)
	s.runners.Add(1)
	defer s.runners.Add(-1)
	var fetches sync.WaitGroup
	defer fetches.Wait()
	_ = wait.Every(ctx, pollEvery, func() error {
		for _, r := range s.poll() {
			fetches.Go(func() { s.fetch(ctx, r) }) // a slow source must not delay a revocation in the file
		}
		return nil
	})
}

func (s *Store) current(ctx context.Context) *policy {
	if s.runners.Load() == 0 {
		for _, r := range s.poll() {
			s.fetch(ctx, r)
		}
	}
	return s.policy.Load()
}

// poll applies an edit of the file, and returns the sources that the caller must now fetch.
func (s *Store) poll() (due []*remote) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == "" || time.Since(s.polled) < pollEvery/2 {
		return nil
	}
	s.polled = time.Now()
	s.reload()
	for _, r := range s.remotes {
		if r.due() && r.busy.TryLock() {
			due = append(due, r)
		}
	}
	return due
}

func (s *Store) reload() {
	first, err := textfile.Read(s.file)
	if bytes.Equal(first, s.text) && (err == nil || s.broken != nil) {
		return
	}
	time.Sleep(settleFor)
	text, d, err := readDocument(s.file)
	if !bytes.Equal(text, first) {
		return
	}
	if s.text, s.broken = text, err; err != nil {
		s.logger().Error("the trust file cannot be used; its last good version stays in force", "error", err)
		return
	}
	s.document = d
	s.rebuild()
	s.logger().Info("trust file reloaded", "file", s.file)
}

// rebuild puts the document and the fetched keys in force. The caller holds mu.
func (s *Store) rebuild() {
	remotes := map[string]*remote{}
	for _, e := range s.document.Producers {
		if e.JWKS == "" {
			continue
		}
		if remotes[e.JWKS] = s.remotes[e.JWKS]; remotes[e.JWKS] == nil {
			remotes[e.JWKS] = newRemote(e.JWKS)
		}
	}
	s.remotes = remotes
	next := newPolicy(s.document, remotes)
	if previous := s.policy.Swap(next); !maps.Equal(previous.digests, next.digests) {
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

func (s *Store) logger() *slog.Logger {
	if log := s.log.Load(); log != nil {
		return log
	}
	return slog.Default()
}
