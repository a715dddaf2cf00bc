package envelope

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"
)

// fingerprintBytes suffices because a fingerprint is signed: it tells an honest producer's events apart.
const fingerprintBytes = 16

// AppendFingerprint appends the hash of an event's content: the first 16 bytes, in unpadded base64url,
// of the SHA-256 of type, version in decimal, key and payload text, each after its length in four bytes.
// It uses dst's spare capacity as scratch space.
func AppendFingerprint(dst []byte, eventType string, version int, key, payload []byte) []byte {
	var digits [20]byte
	start := len(dst)
	dst = appendField(dst, eventType)
	dst = appendField(dst, strconv.AppendInt(digits[:0], int64(version), 10))
	dst = appendField(dst, key)
	dst = appendField(dst, payload)
	sum := sha256.Sum256(dst[start:])
	return base64.RawURLEncoding.AppendEncode(dst[:start], sum[:fingerprintBytes])
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(field))), field...)
}
