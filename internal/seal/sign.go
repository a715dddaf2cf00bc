package seal

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
)

const (
	// treeDepth trades a signature's cost per record, which halves with each level, against one more
	// node in every header.
	treeDepth = 8
	treeSize  = 1 << treeDepth

	// MaxHeaderBytes bounds what signing adds to a record: the header's name, its value and their lengths.
	MaxHeaderBytes = len(envelope.Signature) + maxValueBytes - (maxDepth-treeDepth)*nodeChars + 2*binary.MaxVarintLen16
)

// A Signer signs records with one key (Authentic). It belongs to one goroutine.
type Signer struct {
	key    *keys.Private
	leaves *leafHasher
	shared []byte // the text that every header of the current tree starts with
	signed []byte

	// The tree's levels lie one after another, the leaves first. A level has at most one promoted node.
	starts [treeDepth + 1]int
	nodes  [2 * treeSize]node
	texts  [2 * treeSize][nodeChars]byte
}

// NewSigner returns a signer for key.
func NewSigner(key *keys.Private) *Signer { return &Signer{key: key, leaves: newLeafHasher()} }

// Sign appends a signature header to each record, covering its topic, partition, key, value and every
// header that it has now. The headers' values are appended to arena, which Sign returns.
// It allocates nothing if arena and each record's Headers have room.
func (s *Signer) Sign(arena []byte, records []*kgo.Record, now time.Time) []byte {
	for len(records) > 0 {
		size := min(len(records), treeSize)
		arena = s.signTree(arena, records[:size], now)
		records = records[size:]
	}
	return arena
}

func (s *Signer) signTree(arena []byte, records []*kgo.Record, now time.Time) []byte {
	size := len(records)
	depth := bits.Len(uint(size - 1))
	s.share(s.build(records), size, now)
	for index, r := range records {
		start := len(arena)
		arena = append(arena, s.shared...)
		for level := depth - 1; level >= 0; level-- {
			if hasSibling(index, size, level) {
				arena = append(arena, s.texts[s.starts[level]+(index>>level^1)][:]...)
			}
		}
		arena = strconv.AppendInt(append(arena, '.'), int64(index), 10)
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: envelope.Signature, Value: arena[start:len(arena):len(arena)]})
	}
	return arena
}

// build hashes the tree, encodes each node below the root once, and returns the root.
func (s *Signer) build(records []*kgo.Record) *node {
	for i, r := range records {
		s.nodes[i] = s.leaves.sum(r.Topic, r, r.Headers)
	}
	start, end := 0, len(records)
	for level := 0; end-start > 1; level++ {
		s.starts[level] = start
		next := end
		for i := start; i < end; i += 2 {
			if i+1 < end {
				s.nodes[next] = parent(&s.nodes[i], &s.nodes[i+1])
			} else {
				s.nodes[next] = s.nodes[i]
			}
			next++
		}
		start, end = end, next
	}
	for i := range start {
		encoding.Encode(s.texts[i][:], s.nodes[i][:])
	}
	return &s.nodes[start]
}

func (s *Signer) share(root *node, size int, now time.Time) {
	head := append(append(s.shared[:0], version+"."...), s.key.ID...)
	head = strconv.AppendInt(append(head, '.'), now.UnixMilli(), 10)
	head = strconv.AppendInt(append(head, '.'), int64(size), 10)
	s.signed = appendMessage(s.signed[:0], head, root)
	signature := s.key.Sign(s.signed)
	s.shared = append(encoding.AppendEncode(append(head, '.'), signature[:]), '.')
}
