package schemas_test

import (
	"encoding/json"
	"testing"

	"github.com/postern/postern/schemas"
)

func TestParseDecimal(t *testing.T) {
	for text, want := range map[string]string{"0": "0", "-0": "0", "-0.00": "0.00", "007.50": "7.50", "-007": "-7", "-0.05": "-0.05"} {
		if d, err := schemas.ParseDecimal(text); err != nil || d.String() != want {
			t.Errorf("%s: got %s, %v", text, d, err)
		}
	}
	for _, text := range []string{"", "-", ".5", "5.", "1e3", "1,5", "NaN", " 1", "--1", "٣"} {
		if d, err := schemas.ParseDecimal(text); err == nil {
			t.Errorf("%q was read as %s", text, d)
		}
	}
}

func TestValuesSurviveJSON(t *testing.T) {
	var v struct {
		A, B schemas.Decimal
		Day  schemas.Date
	}
	if err := json.Unmarshal([]byte(`{"A":9007199254740993.10,"B":"-1","Day":"2024-02-29"}`), &v); err != nil {
		t.Fatal(err)
	}
	if text, _ := json.Marshal(v); string(text) != `{"A":"9007199254740993.10","B":"-1","Day":"2024-02-29"}` {
		t.Errorf("got %s", text)
	}
}
