package seal

import (
	"bytes"
	"crypto/ed25519"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// cacheSlots is several times the partitions that one process reads at once, each of which is in one tree.
const cacheSlots = 256

// A Verifier checks records. It remembers the trees that it has seen, which changes its speed but never its
// answer. The zero value is ready, and it is safe for concurrent use.
type Verifier struct {
	slots [cacheSlots]slot
}

// A slot holds the last path that was proven in one tree. A forged record never changes it.
type slot struct {
	mu                   sync.Mutex
	key, head, signature []byte
	index                int
	path                 []byte
	ancestors            [maxDepth + 1]node // of leaf index, by level
}

var leafHashers = sync.Pool{New: func() any { return new(leafHasher) }}

// Verify reports whether key signed the record with these headers for topic (Authentic).
func (v *Verifier) Verify(key ed25519.PublicKey, p *Proof, topic string, r *kgo.Record, covered []kgo.RecordHeader) bool {
	var ancestors [maxDepth + 1]node
	hasher, _ := leafHashers.Get().(*leafHasher)
	ancestors[0] = hasher.sum(topic, r, covered)
	leafHashers.Put(hasher)

	s := &v.slots[(int(p.signature[0])*67+int(p.signature[1])*13+int(p.signature[2]))%cacheSlots]
	s.mu.Lock()
	defer s.mu.Unlock()
	known := bytes.Equal(s.signature, p.signature) && bytes.Equal(s.head, p.head) && bytes.Equal(s.key, key)

	// Climb to the root or, in a known tree, only until the path joins the last proven one.
	level, depth, rest := 0, p.depth(), p.path
	for ; level < depth && (!known || p.index>>level != s.index>>level); level++ {
		if !hasSibling(p.index, p.size, level) {
			ancestors[level+1] = ancestors[level]
			continue
		}
		var sibling node
		if !decode(sibling[:], rest[len(rest)-nodeChars:]) {
			return false
		}
		rest = rest[:len(rest)-nodeChars]
		if p.index>>level&1 == 0 {
			ancestors[level+1] = parent(&ancestors[level], &sibling)
		} else {
			ancestors[level+1] = parent(&sibling, &ancestors[level])
		}
	}

	if known {
		if ancestors[level] != s.ancestors[level] || !bytes.HasPrefix(s.path, rest) {
			return false
		}
	} else {
		if !signedRoot(key, p, &ancestors[level]) {
			return false
		}
		s.key, s.head, s.signature = append(s.key[:0], key...), append(s.head[:0], p.head...), append(s.signature[:0], p.signature...)
	}
	s.index, s.path = p.index, append(s.path[:0], p.path...)
	copy(s.ancestors[:], ancestors[:level+1])
	return true
}

func signedRoot(key ed25519.PublicKey, p *Proof, root *node) bool {
	var signature [ed25519.SignatureSize]byte
	var message [len(domain) + maxHeadBytes + len(root)]byte
	return decode(signature[:], p.signature) && ed25519.Verify(key, appendMessage(message[:0], p.head, root), signature[:])
}
