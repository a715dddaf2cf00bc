package broker

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

func TestACutConnectionIsNotBlamedOnTLS(t *testing.T) {
	proxy := rig.NewProxy(t, rig.FreeAddr(t))
	client := rig.Client(t, []string{proxy.Addr()})
	var err error
	rig.Eventually(t, "a connection ends with no reset", func() bool {
		err = client.Ping(t.Context())
		return errors.As(err, new(*kgo.ErrFirstReadEOF))
	})
	if got := Explain(fmt.Errorf("reach Kafka: %w", err)); got.Error() != "reach Kafka: "+closedEarly || !errors.Is(got, err) {
		t.Errorf("got %v", got)
	}
	if Explain(nil) != nil || Explain(io.EOF).Error() != "EOF" {
		t.Error("another error was changed")
	}
}
