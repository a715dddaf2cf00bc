package seal

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"time"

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

type leaf struct {
	hash  node
	proof *[]byte // the value of the record's signature header
}

// tree is a Merkle tree. Its levels lie one after another, the leaves first. A level has at most one promoted node.
type tree struct {
	size   int
	proofs [treeSize]*[]byte
	starts [treeDepth + 1]int
	nodes  [2 * treeSize]node
	texts  [2 * treeSize][nodeChars]byte

	header, message []byte
}

func (t *tree) add(l leaf) {
	t.nodes[t.size], t.proofs[t.size] = l.hash, l.proof
	t.size++
}

// sign gives each leaf its proof, and empties the tree.
func (t *tree) sign(arena []byte, key *keys.Private, now time.Time) []byte {
	header := append(append(t.header[:0], version+"."...), key.ID...)
	header = strconv.AppendInt(append(header, '.'), now.UnixMilli(), 10)
	header = strconv.AppendInt(append(header, '.'), int64(t.size), 10)
	t.message = appendMessage(t.message[:0], header, t.build())
	signature := key.Sign(t.message)
	header = append(encoding.AppendEncode(append(header, '.'), signature[:]), '.')

	// A path differs from the one before it only below the level at which the two part.
	var ends [treeDepth + 1]int // of the header, with the siblings from this level up
	depth := bits.Len(uint(t.size - 1))
	ends[depth] = len(header)
	for index, proof := range t.proofs[:t.size] {
		fork := min(bits.TrailingZeros(uint(index))+1, depth)
		header = header[:ends[fork]]
		for level := fork - 1; level >= 0; level-- {
			if hasSibling(index, t.size, level) {
				header = append(header, t.texts[t.starts[level]+(index>>level^1)][:]...)
			}
			ends[level] = len(header)
		}
		start := len(arena)
		arena = strconv.AppendInt(append(append(arena, header...), '.'), int64(index), 10)
		*proof = arena[start:len(arena):len(arena)]
	}
	t.header, t.size = header, 0
	return arena
}

// build hashes the tree, encodes each node below the root once, and returns the root.
func (t *tree) build() *node {
	start, end := 0, t.size
	for level := 0; end-start > 1; level++ {
		t.starts[level] = start
		next := end
		for i := start; i < end; i += 2 {
			if i+1 < end {
				t.nodes[next] = parent(&t.nodes[i], &t.nodes[i+1])
			} else {
				t.nodes[next] = t.nodes[i]
			}
			next++
		}
		start, end = end, next
	}
	for i := range start {
		encoding.Encode(t.texts[i][:], t.nodes[i][:])
	}
	return &t.nodes[start]
}
