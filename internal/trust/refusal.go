package trust

import "fmt"

// A Reason is the stable code of a refusal.
type Reason string

// These reasons mean that nobody trusted is known to have sent the message, so it has no power.
const (
	UnknownProducer    Reason = "unknown-producer"
	NoSignature        Reason = "no-signature"
	MalformedSignature Reason = "malformed-signature"
	UnknownKey         Reason = "unknown-key"
	KeysUnavailable    Reason = "keys-unavailable" // the key is unknown, and the producer's JWKS is down
	RevokedKey         Reason = "revoked-key"
	KeyNotValid        Reason = "key-not-valid" // signed before not_before or after not_after
	BadSignature       Reason = "bad-signature"
)

// These reasons refuse a message that its producer did send.
const (
	Expired      Reason = "expired" // a callback that was signed before the window
	Future       Reason = "future"
	NotPermitted Reason = "not-permitted"
)

// Authentic reports whether the message's producer is known to have sent it.
func (r Reason) Authentic() bool { return r == Expired || r == Future || r == NotPermitted }

// A Refusal says why a message is not believed. Text from the message is quoted and cut short.
type Refusal struct {
	Reason Reason
	Detail string
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Detail }

func refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}
