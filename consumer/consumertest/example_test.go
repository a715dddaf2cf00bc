package consumertest_test

import (
	"testing"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/consumer/consumertest"
	"github.com/postern/postern/schemas/campus"
)

func Example() {
	// The body of a test. c is the service's consumer, on a test database, with its handlers.
	_ = func(t *testing.T, c *consumer.Consumer) {
		in := consumertest.New(t, c)
		event := campus.ReservaCancelada{EventID: "evt-74", ReservaID: "r-73"}
		in.Deliver(event)
		if again := in.Deliver(event); !again[0].Duplicate {
			t.Error("the event was applied twice")
		}
	}
}
