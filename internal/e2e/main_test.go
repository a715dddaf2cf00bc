// Package e2e tests the promises through the built programs and the public libraries, on real servers.
package e2e

import (
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
