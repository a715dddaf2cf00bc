package pgoutput

import (
	"bytes"
	"encoding/binary"
	"time"
)

// epochMicros is the start of Postgres's clock, 2000-01-01, in Unix time.
const epochMicros = 946_684_800_000_000

// cursor reads a message's fields. Past the end it yields zeros and keeps an error.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.rest, c.err = nil, ErrMalformed
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) uint8() byte {
	if b := c.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (c *cursor) uint16() uint16 {
	if b := c.take(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (c *cursor) uint32() uint32 {
	if b := c.take(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (c *cursor) uint64() uint64 { return uint64(c.uint32())<<32 | uint64(c.uint32()) }

func (c *cursor) time() time.Time { return time.UnixMicro(int64(c.uint64()) + epochMicros) }

func (c *cursor) cstring() []byte {
	text := c.take(bytes.IndexByte(c.rest, 0))
	c.take(1)
	return text
}
