package envelope

import (
	"testing"
	"time"
)

func TestFingerprintIsStable(t *testing.T) {
	// Inboxes store fingerprints, so this value can never change. It was computed with Python's hashlib.
	got := string(AppendFingerprint([]byte("kept:"), "Placed", 1, []byte("o-1"), []byte(`{"a": 1}`)))
	if want := "kept:dFPTD_F7oOaC5W5oAiq3_w"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReserved(t *testing.T) {
	for name, want := range map[string]bool{
		"id": true, "CE_Type": true, "Postern-Anything": true, "__value_schema_id": true,
		"traceparent": false, "ce_subject": false, "postern": false, "": false,
	} {
		if Reserved(name) != want {
			t.Errorf("Reserved(%q) = %v", name, !want)
		}
	}
}

func TestMetaSet(t *testing.T) {
	var m Meta
	for name, value := range map[string]string{
		EventID: "e", Source: "s", Type: "T", Version: "2", Fingerprint: "f", Time: "2026-09-24T08:00:00.5Z", "other": "x",
	} {
		if err := m.Set(name, []byte(value)); err != nil {
			t.Fatal(err)
		}
	}
	want := Meta{ID: "e", Source: "s", Type: "T", Version: 2, Fingerprint: "f", Time: time.Date(2026, 9, 24, 8, 0, 0, 5e8, time.UTC)}
	if m != want {
		t.Errorf("got %+v, want %+v", m, want)
	}
	if m.Set(Version, []byte("two")) == nil || m.Set(Time, []byte("today")) == nil {
		t.Error("a malformed version or time was accepted")
	}
}
