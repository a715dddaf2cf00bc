package e2e

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestPipelineOnApicurio(t *testing.T) {
	s := newSite(t)
	s.registry = rig.NewApicurio(t)
	s.newKey("key", s.source)
	s.trust("trust.yaml", "key", "AulaReservada")
	s.newConsumer()
	s.consume(s.topic)

	const floor = `,{"name": "planta", "type": "int", "default": 0}`
	for _, moreFields := range []string{"", floor, ""} { // a release, a compatible one, and a rollback
		s.writeContract(moreFields)
		relay := s.startRelay("key")
		s.awaitOnce(t, s.publish(0))
		if code := relay.Terminate(t); code != 0 {
			t.Fatalf("the relay exited with %d", code)
		}
	}
	s.writeContract(floor)
	if got := s.postern("schemas", "register", "contracts"); !strings.HasPrefix(got, "unchanged") {
		t.Errorf("the relay has not registered the second release: %s", got)
	}

	// Avro, and so Apicurio, would let this through.
	s.writeContract(strings.Replace(floor, "0", "1", 1))
	if check := rig.Run(t, s.command("schemas", "check", "contracts", "--against", s.registry)); check.Code != 1 || !strings.Contains(check.Stdout, "default-changed") {
		t.Errorf("check: %+v", check)
	}
	if relay := s.startRelay("key"); relay.Wait(t) != 1 || !strings.Contains(relay.Stderr(), "planta: default changed") {
		t.Errorf("the relay did not refuse the contract: %s", relay.Log())
	}
}
