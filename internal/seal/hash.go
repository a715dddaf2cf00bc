// Package seal signs Kafka records and verifies them, in the format of docs/signatures.md.
//
// One Ed25519 signature covers the root of a Merkle tree (RFC 6962) over a run of records. Each record
// carries that signature and its own path, so it verifies alone:
//
//	v1.KEY-ID.UNIX-MILLISECONDS.TREE-SIZE.SIGNATURE.PATH.INDEX
//
// What a tree's records share comes first, and the path runs from the root down, so that neighbours
// differ only at the end and a batch compresses well.
package seal

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/keys"
)

const (
	version = "v1"
	// domain keeps a signature over a root from meaning anything elsewhere.
	domain = "postern-record-signature\x00"

	// maxDepth bounds the trees that are accepted. The signer's own are smaller: see treeDepth.
	maxDepth = 10

	nodeChars      = 43 // 32 bytes in base64
	signatureChars = 86 // 64 bytes
	maxHeadBytes   = len(version+"..9223372036854775807.1024") + keys.MaxIDBytes
	maxValueBytes  = maxHeadBytes + len("...1023") + signatureChars + maxDepth*nodeChars

	leafPrefix  = 0
	nodePrefix  = 1
	framePrefix = 2

	// copyLimit is the size from which a value is hashed where it lies.
	copyLimit = 2048
)

var encoding = base64.RawURLEncoding.Strict()

type node = [sha256.Size]byte

// leafHasher hashes records without allocating.
type leafHasher struct {
	buffer []byte
	stream hash.Hash

	// The frame is a record's topic and header names, which are mostly those of the last record.
	frameInput []byte
	frame      node
}

// sum hashes a record with the given topic and headers in place of its own.
func (h *leafHasher) sum(topic string, r *kgo.Record, headers []kgo.RecordHeader) node {
	b := appendText(append(h.buffer[:0], framePrefix), topic)
	for i := range headers {
		b = appendText(b, headers[i].Key)
	}
	if !bytes.Equal(b, h.frameInput) {
		h.frameInput, h.frame = append(h.frameInput[:0], b...), sha256.Sum256(b)
	}

	b = append(append(b[:0], leafPrefix), h.frame[:]...)
	b = binary.BigEndian.AppendUint32(b, uint32(r.Partition))
	b = append(appendLength(b, r.Key), r.Key...)
	for i := range headers {
		b = append(appendLength(b, headers[i].Value), headers[i].Value...)
	}
	b = appendLength(b, r.Value)
	if len(r.Value) < copyLimit {
		h.buffer = append(b, r.Value...)
		return sha256.Sum256(h.buffer)
	}
	if h.stream == nil {
		h.stream = sha256.New()
	}
	h.stream.Reset()
	h.stream.Write(b)
	h.stream.Write(r.Value)
	h.buffer = h.stream.Sum(b[:0])
	return node(h.buffer)
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))+1), text...)
}

// appendLength tells null from empty, as Kafka's compact fields do.
func appendLength(b, field []byte) []byte {
	if field == nil {
		return append(b, 0)
	}
	return binary.AppendUvarint(b, uint64(len(field))+1)
}

func parent(left, right *node) node {
	b := [1 + 2*sha256.Size]byte{nodePrefix}
	copy(b[1:], left[:])
	copy(b[1+sha256.Size:], right[:])
	return sha256.Sum256(b[:])
}

// appendMessage appends what the key signs. head is the header's first four fields.
func appendMessage(b, head []byte, root *node) []byte {
	return append(append(append(b, domain...), head...), root[:]...)
}

// hasSibling reports whether the ancestor of leaf index at a level (0 for the leaf itself) is paired
// there. The last node of a level with an odd count is not, and moves up unchanged.
func hasSibling(index, size, level int) bool { return (index>>level)^1 <= (size-1)>>level }
