package textfile

import "testing"

func TestDecode(t *testing.T) {
	for raw, want := range map[string]string{
		"é":                "é",
		"\xef\xbb\xbfé":    "é",
		"\xff\xfe\xe9\x00": "é",
		"\xfe\xff\x00\xe9": "é",
		"\xe9":             "\xe9",
		"":                 "",
	} {
		if got, err := Decode([]byte(raw)); err != nil || string(got) != want {
			t.Errorf("Decode(%q) = %q, %v; want %q", raw, got, err, want)
		}
	}
}
