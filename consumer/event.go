package consumer

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/parked"
)

// refusal is why an event is not applied.
type refusal struct {
	code   string
	reason string
	holds  bool // later events of its key must wait
}

var (
	refusalStale    = &refusal{code: parked.CodeStale, reason: "it is unknown, but as old as events that the inbox has pruned, so it may have been applied; retry it if it was not"}
	refusalConflict = &refusal{code: parked.CodeConflict, reason: "its producer has used this id for other content"}
	refusalHeld     = &refusal{code: parked.CodeHeld, reason: "an earlier event of its key is parked", holds: true}
)

type outcome int

const (
	ignored outcome = iota // not an event: a transaction's marker
	skipped
	applied
	duplicate
	discarded
	refused
	waiting
)

// event is one delivery on its way through the checks and the inbox.
type event struct {
	Meta
	received *kgo.Record   // whole; a callback's has no topic, and JSON for its value
	raw      Raw           // what of it may be believed
	row      *parked.Event // set if it comes from the parked store

	// What the checks found.
	trustAt  *trustState // under which they ran
	verified bool
	grant    string // the digest of the trust entry that let it in
	handler  *handler
	value    any // a pointer to the handler's type
	refusal  *refusal

	tries    int
	sidePass bool
	sampled  bool

	// What the last transaction made of it.
	outcome outcome
	verdict *refusal // if refused or waiting
}

func (e *event) fromKafka() bool { return e.received.Topic != "" }

func (e *event) isDiscard() bool { return e.row != nil && e.row.State == parked.Discard }

// claimsID reports whether the event goes to the inbox. One that is unverified has no power (Authentic).
func (e *event) claimsID() bool {
	return e.verified && e.ID != "" && (e.handler != nil || e.refusal != nil || e.isDiscard())
}

func (e *event) claim() inbox.Claim {
	return inbox.Claim{Key: inbox.Key{Producer: e.Producer, ID: e.ID}, Version: e.Version, Fingerprint: e.Fingerprint, Time: e.Time}
}

// key returns what the event waits for or holds back. A record without a key does neither, and a
// callback's order is kept by its sender.
func (e *event) key() (parked.Key, bool) {
	return parked.Key{Topic: e.Topic, Key: e.Key}, e.fromKafka() && e.received.Key != nil
}

func (e *event) failsKey() bool { return e.outcome == refused && e.verdict.holds }

// stored reports whether a verified event belongs in the parked store. A callback that could
// succeed later stays with its sender instead.
func (e *event) stored() bool {
	return (e.outcome == refused || e.outcome == waiting) && (e.fromKafka() || !e.verdict.holds)
}
