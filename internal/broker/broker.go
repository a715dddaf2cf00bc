// Package broker words the Kafka client's errors for operators.
package broker

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const closedEarly = "the broker closed the connection before it answered: it may be restarting or cut off; " +
	"if it has never answered this client, check that both agree on TLS and SASL"

// Explain returns err with a fair account of a connection that closed early. franz-go blames TLS or
// SASL for every one, though a broker that stops, or a proxy with nothing behind it, looks the same.
func Explain(err error) error {
	if closed, ok := errors.AsType[*kgo.ErrFirstReadEOF](err); ok {
		return reworded{err, strings.ReplaceAll(err.Error(), closed.Error(), closedEarly)}
	}
	return err
}

type reworded struct {
	cause error
	text  string
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.cause }
