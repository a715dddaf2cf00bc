package consumer

import (
	"maps"
	"sync"
	"time"
)

// Stats is what one process has done since it started, and how it stands.
type Stats struct {
	Applied    int64
	Duplicates int64
	Skipped    int64 // verified, but of a type with no handler
	Parked     int64 // verified and stored for an operator, including those that only wait
	Discarded  int64
	Refused    map[string]int64 // by reason code, whether or not the event was stored

	Partitions   int       // that this process owns
	Lag          int64     // records of those partitions that have not reached the database
	LastProgress time.Time // when a transaction last committed
	Paused       string    // what the consumer is waiting out; empty while it makes progress or is idle
}

// Stats returns the consumer's current figures. It is safe to call at any time.
func (c *Consumer) Stats() Stats {
	s := &c.stats
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.counts
	now.Refused = maps.Clone(now.Refused)
	now.Partitions = len(s.partitions)
	for _, p := range s.partitions {
		now.Lag += max(0, p.end.Load()-p.next.Load())
	}
	if len(s.stalls) > 0 {
		now.Paused = s.stalls[0].reason
	}
	return now
}

type stats struct {
	mu           sync.Mutex
	counts       Stats
	failedKeys   int       // in a row
	failingSince time.Time // when the first of those failed
	skips        map[typeVersion]bool
	partitions   []*partition
	stalls       []*stall // oldest first
}

// count records what became of events, once that is final.
func (s *stats) count(events ...*event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range events {
		switch e.outcome {
		case applied:
			s.counts.Applied++
			s.failedKeys = 0
		case duplicate:
			s.counts.Duplicates++
		case skipped:
			s.counts.Skipped++
		case discarded:
			s.counts.Discarded++
		case refused:
			s.counts.Refused[e.verdict.code]++
		}
		if e.verified && e.row == nil && e.stored() {
			s.counts.Parked++
			if e.failsKey() {
				if s.failedKeys++; s.failedKeys == 1 {
					s.failingSince = time.Now()
				}
			}
		}
	}
}

type typeVersion struct {
	name    string
	version int
}

// firstSkip reports whether a type is skipped for the first time, for as many types as a topic may sanely have.
func (s *stats) firstSkip(name string, version int) bool {
	const maxTypes = 100
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.skips[typeVersion{name, version}] || len(s.skips) == maxTypes {
		return false
	}
	s.skips[typeVersion{name, version}] = true
	return true
}

func (s *stats) progressed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.LastProgress = time.Now()
}

func (s *stats) keysFailed() (n int, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failedKeys, s.failingSince
}

func (s *stats) own(partitions []*partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partitions = partitions
}
