package gen

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

var (
	// words splits eventId, event_id and EVENT_ID alike.
	words       = regexp.MustCompile(`[A-Z]+[a-z0-9]*|[a-z0-9]+`)
	initialisms = regexp.MustCompile(`^(?i:api|cpu|dns|html|http|https|id|ip|json|sku|sql|tcp|tls|ttl|udp|ui|uid|uri|url|utc|uuid|xml)$`)
)

// exported turns an Avro name into a Go one: eventId is EventID, and NOT_PAID is NotPaid.
func exported(name string) string {
	shouted := name == strings.ToUpper(name)
	var out strings.Builder
	for _, word := range words.FindAllString(name, -1) {
		switch {
		case initialisms.MatchString(word):
			out.WriteString(strings.ToUpper(word))
		case shouted:
			out.WriteString(word[:1] + strings.ToLower(word[1:]))
		default:
			out.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	if out.Len() == 0 || out.String()[0] <= '9' {
		return "X" + out.String()
	}
	return out.String()
}

// scope hands out names that differ. It holds those that are taken, each with the last number that was tried after it.
type scope map[string]int

// claim takes the first free choice, or else the first choice with a number.
func (s scope) claim(choices ...string) string {
	for _, name := range choices {
		if s[name] == 0 {
			s[name] = 1
			return name
		}
	}
	for first := choices[0]; ; {
		s[first]++
		if name := first + strconv.Itoa(s[first]); s[name] == 0 {
			s[name] = 1
			return name
		}
	}
}

// comment wraps text into comment lines. A contract's words stay text: they cannot end the
// comment or start a line that a tool obeys.
func comment(text string) string {
	const width = 100
	out, column := "//", 0
	var lines strings.Builder
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }) {
		if column > 0 && column+len(word) > width && word[0] != '+' {
			lines.WriteString(out + "\n")
			out, column = "//", 0
		}
		out, column = out+" "+word, column+1+len(word)
	}
	return lines.String() + out + "\n"
}
