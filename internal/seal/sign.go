package seal

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
)

// A Signer signs records together (Authentic). The zero value is ready, and it belongs to one goroutine.
type Signer struct {
	hasher leafHasher
	topics map[string]*topic
	last   *topic
	filled []*topic
	tree   tree
}

// topic holds the records that wait for their signature.
type topic struct {
	name       string
	partitions [][]leaf
	filled     bool
}

// Add appends a signature header to each record, for the next Sign to fill in. It covers the topic, partition,
// key, value and headers as they are now: hashing a record is cheapest just after it was written.
func (s *Signer) Add(records ...*kgo.Record) {
	for _, r := range records {
		if s.last == nil || s.last.name != r.Topic {
			s.last = s.fill(r.Topic)
		}
		t := s.last
		for int(r.Partition) >= len(t.partitions) {
			t.partitions = append(t.partitions, nil)
		}
		covered := r.Headers
		r.Headers = append(covered, kgo.RecordHeader{Key: envelope.Signature})
		t.partitions[r.Partition] = append(t.partitions[r.Partition], leaf{s.hasher.sum(r.Topic, r, covered), &r.Headers[len(covered)].Value})
	}
}

func (s *Signer) fill(name string) *topic {
	if s.topics == nil {
		s.topics = map[string]*topic{}
	}
	t := s.topics[name]
	if t == nil {
		t = &topic{name: name}
		s.topics[name] = t
	}
	if !t.filled {
		t.filled, s.filled = true, append(s.filled, t)
	}
	return t
}

// Sign signs the records that were added since the last call. Their headers' values are appended to arena,
// which Sign returns. Nothing is allocated if arena and each record's Headers have room.
//
// A partition's records lie side by side, so that its reader checks few roots and its batch compresses well.
// The next partition fills up the tree, but another topic does not: its readers may not see these hashes.
func (s *Signer) Sign(arena []byte, key *keys.Private, now time.Time) []byte {
	for _, t := range s.filled {
		for i, leaves := range t.partitions {
			for _, leaf := range leaves {
				if s.tree.size == treeSize {
					arena = s.tree.sign(arena, key, now)
				}
				s.tree.add(leaf)
			}
			t.partitions[i] = leaves[:0]
		}
		arena, t.filled = s.tree.sign(arena, key, now), false
	}
	s.last, s.filled = nil, s.filled[:0]
	return arena
}
