package main

import (
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
