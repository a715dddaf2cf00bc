package consumer_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/schemas/campus"
)

func TestNewNamesWhatIsWrong(t *testing.T) {
	trust := consumer.TrustUnsigned()
	for want, config := range map[string]consumer.Config{
		"Config.Name":  {Name: "two words", Trust: trust},
		"Config.Trust": {Name: "billing"},
		"negative":     {Name: "billing", Trust: trust, Retention: -1},
	} {
		if _, err := consumer.New(new(pgxpool.Pool), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMistakesInRegisteringPanicWithTheirCause(t *testing.T) {
	for want, register := range map[string]func(*consumer.Consumer){
		"has a handler already": func(c *consumer.Consumer) {
			consumer.Handle(c, effect[campus.AulaReservada])
			consumer.HandleBatch(c, effectsOf[campus.AulaReservada])
		},
		"not *campus.AulaReservada": func(c *consumer.Consumer) { consumer.Handle(c, effect[*campus.AulaReservada]) },
		"no spaces":                 func(c *consumer.Consumer) { consumer.HandleRaw(c, "no spaces", effect[consumer.Raw]) },
		"PublicURL":                 func(c *consumer.Consumer) { c.Callbacks(consumer.CallbackConfig{PublicURL: "/events"}) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %s", got)
				}
			}()
			register(exampleConsumer())
		})
	}
}

func TestTheLibraryLinksNoMetricsCloudOrMigrationPackage(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "./consumertest").Output()
	rig.Check(t, err)
	for _, heavy := range []string{"prometheus", "aws-sdk", "goose", "otel/sdk", "otel/exporters", "grpc", "kong"} {
		if strings.Contains(string(deps), heavy) {
			t.Errorf("it links %s", heavy)
		}
	}
}
