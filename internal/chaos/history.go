// Package chaos is the fault test. Writers, relays and consumers run on real servers while faults strike
// them. What was written, what reached Kafka and what took effect make a [History], and [Check] holds it
// against each promise. The traffic and the faults are in this package's tests; docs/faults.md describes them.
package chaos

import "github.com/postern/postern/internal/chaos/counter"

// Event is an id and its content.
type Event struct {
	ID string
	counter.Bumped
}

// Outcome is what a writer learnt of its transaction.
type Outcome string

// The outcomes.
const (
	Committed  Outcome = "committed"
	RolledBack Outcome = "rolled back"
	Unknown    Outcome = "unknown" // COMMIT got no answer
)

// Poison is what is wrong with an event on purpose.
type Poison string

// The poisons. The relay parks all but Cursed, which the consumer parks.
const (
	Leaky     Poison = "leaky"     // has a field that the contract lacks; corrected
	Oversized Poison = "oversized" // is too large for the topic; corrected
	Junk      Poison = "junk"      // has no contract; discarded
	Cursed    Poison = "cursed"    // fails in the handler; retried
)

// Write is an event that a writer tried to publish. Its content is that after any correction.
type Write struct {
	Event
	Outcome Outcome
	Stored  bool   // the source database has its transaction in the end
	Poison  Poison `json:",omitempty"`
}

// Record is a record in Kafka.
type Record struct {
	Event
	Topic      string
	Partition  int32
	Offset     int64
	Malformed  string `json:",omitempty"` // why it is not exactly the contract's fields under the contract's key
	Unverified string `json:",omitempty"` // why its signature is refused
}

// Parked is an event in the parked store.
type Parked struct {
	Number  int64
	ID      string
	ByRelay bool // or else by the consumer
	State   string
	Code    string
}

// History is all that the checks know of a run.
type History struct {
	Writes  []Write
	Forged  []string         // ids of the records that were written to Kafka past the relay
	Records []Record         // in order within each partition
	Effects []Event          // in order within each key
	Totals  map[string]int64 // the consumer's counters
	Parked  [][]Parked       // the parked stores before each repair
	Left    []Parked         // and after the last
}
