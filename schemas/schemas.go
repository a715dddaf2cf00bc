// Package schemas holds what generated events need: the Event interface and the values that Go
// lacks. It imports only the standard library, so a package of events costs its users nothing.
package schemas

// Event is a struct that `postern schemas gen` wrote from a contract.
type Event interface {
	// PosternContract returns the event's contract: the same pointer for every value of the type.
	PosternContract() *Contract
}

// Contract is an event's Avro schema and its "postern" settings.
type Contract struct {
	Type     string // the public type, such as "aviso.entregado"
	Version  int
	Topic    string // empty means outbox.event.<aggregatetype>
	KeyField string // the field that holds the Kafka key, if any
	IDField  string // the field that holds the event's id, if any
	Schema   string // self-contained Avro schema
}

// FieldError says which part of an event breaks its contract. It repeats no field's value, so it
// is safe to log.
type FieldError struct {
	Path   string // such as lines[2].price; empty for the event as a whole
	Reason string
}

func (e *FieldError) Error() string {
	if e.Path == "" {
		return e.Reason
	}
	return "field " + e.Path + ": " + e.Reason
}

// Duration is Avro's duration. Its three parts are independent, since months and days vary in length.
type Duration struct {
	Months       uint32 `json:"months"`
	Days         uint32 `json:"days"`
	Milliseconds uint32 `json:"milliseconds"`
}
