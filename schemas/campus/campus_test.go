package campus_test

import (
	"testing"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/gen"
	"github.com/postern/postern/schemas/campus"
)

func TestGeneratedCodeIsCurrent(t *testing.T) {
	set, err := contract.LoadFS(campus.Contracts)
	if err != nil {
		t.Fatal(err)
	}
	if err := (gen.Output{Dir: "."}).Check(set); err != nil {
		t.Fatal(err)
	}
}
