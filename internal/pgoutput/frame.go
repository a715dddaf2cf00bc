package pgoutput

import (
	"encoding/binary"
	"time"
)

// Frame is what a WAL sender wraps in one CopyData: a message, or else a keepalive.
type Frame struct {
	Message  []byte
	Sent     time.Time // by the server's clock
	Position LSN       // of a keepalive: every transaction that committed before it has been sent
}

// ParseFrame reads a WAL sender's frame.
func ParseFrame(data []byte) (Frame, error) {
	c := cursor{rest: data}
	var f Frame
	switch c.uint8() {
	case 'w':
		c.take(16)
		if f.Sent, f.Message = c.time(), c.rest; len(f.Message) == 0 {
			return f, ErrMalformed
		}
	case 'k':
		f.Position, f.Sent = LSN(c.uint64()), c.time()
	default:
		return f, ErrMalformed
	}
	return f, c.err
}

// AppendStatus writes the frame that confirms a position and asks for a keepalive in return.
func AppendStatus(dst []byte, confirmed LSN, now time.Time) []byte {
	dst = append(dst, 'r')
	for range 3 { // written, flushed and applied
		dst = binary.BigEndian.AppendUint64(dst, uint64(confirmed))
	}
	return append(binary.BigEndian.AppendUint64(dst, uint64(now.UnixMicro()-epochMicros)), 1)
}
