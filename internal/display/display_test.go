package display

import (
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestWording(t *testing.T) {
	for _, c := range [][2]string{
		{Text("año\x1b[2J\r\n\u009b\u202e\xff\uFFFD"), `año\x1b[2J\r\n\u009b\u202e\xff` + "\uFFFD"},
		{Cut("añoañoaño", 4), "año…"},
		{Number(-123456), "-123,456"},
		{Number(1234567), "1,234,567"},
		{Count(1, "row") + Count(1000, "row"), "1 row1,000 rows"},
		{Bytes(1023) + Bytes(1536) + Bytes(50<<30), "1023 B1.5 kB50 GB"},
		{Age(time.Now().Add(-90 * time.Minute)), "90 min"},
		{Age(time.Now().Add(time.Hour)), "0 s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAWordReachesAProgramAsItIs(t *testing.T) {
	for _, text := range []string{"", "r-73", "a b", "it's", "$HOME `id` $(id)", `\"*`, "~"} {
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+Word(text)).Output()
		if err != nil || string(got) != "["+text+"]" {
			t.Errorf("%q arrived as %q: %v", text, got, err)
		}
	}
}

func FuzzNothingReachesTheTerminal(f *testing.F) {
	f.Add("\x1b]0;title\a\u009b2J\x7f\U000e0041\xc2")
	hidden := func(r rune) bool { return !strconv.IsGraphic(r) }
	f.Fuzz(func(t *testing.T, text string) {
		document, _ := json.Marshal(text)
		var back string
		if err := json.Unmarshal(JSON(document), &back); err != nil || utf8.ValidString(text) && back != text {
			t.Errorf("%q came back as %q: %v", text, back, err)
		}
		for _, shown := range []string{Text(text), Word(text), string(JSON(document))} {
			if strings.ContainsFunc(shown, hidden) || !utf8.ValidString(shown) {
				t.Errorf("%q is shown as %q", text, shown)
			}
		}
	})
}
