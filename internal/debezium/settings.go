package debezium

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Verdict is what became of a setting.
type Verdict int

// The verdicts.
const (
	Used        Verdict = iota
	Replaced            // by a flag
	Ignored             // it tunes machinery that Postern does not have
	NotHonoured         // the events are the same, but something beside them is not
	Refused             // the events would differ
)

// Finding is the verdict on one setting. It holds no secret.
type Finding struct {
	Setting string
	Verdict Verdict
	Why     string
}

// settings is a connector's file. Reading a setting marks it as used, so the report cannot drift from the code.
type settings struct {
	raw      map[string]string
	findings map[string]Finding
}

// judge records a verdict, unless a graver one stands.
func (s *settings) judge(name string, verdict Verdict, why string) {
	if was, judged := s.findings[name]; !judged || verdict > was.Verdict {
		s.findings[name] = Finding{Setting: name, Verdict: verdict, Why: why}
	}
}

func (s *settings) refuse(name, format string, args ...any) {
	s.judge(name, Refused, fmt.Sprintf(format, args...))
}

// replace notes that a flag stands in for the settings with a prefix, if it is given.
func (s *settings) replace(prefix string, given bool) bool {
	for name := range s.raw {
		if given && strings.HasPrefix(name, prefix) {
			s.judge(name, Replaced, "")
		}
	}
	return given
}

func (s *settings) has(name string) bool { return strings.TrimSpace(s.raw[name]) != "" }

// either returns the name that the file uses for a setting that was renamed.
func (s *settings) either(name, former string) string {
	if !s.has(name) && s.has(former) {
		return former
	}
	return name
}

// misreadUTF8 matches what a letter past ASCII becomes when its UTF-8 is read as ISO 8859-1.
var misreadUTF8 = regexp.MustCompile(`[\x{C2}-\x{F4}][\x{80}-\x{BF}]`)

// exact returns a value with its spaces, as a password needs.
func (s *settings) exact(name string) string {
	raw, set := s.raw[name]
	if !set {
		return ""
	}
	value, err := s.resolve(raw)
	if err != nil {
		s.refuse(name, "%v", err)
	}
	if s.judge(name, Used, ""); misreadUTF8.MatchString(raw) {
		s.judge(name, NotHonoured, `it looks like UTF-8, but a .properties file is ISO 8859-1, as in Connect; `+
			`if Debezium was given JSON, give that, or write letters as \uXXXX`)
	}
	return value
}

func (s *settings) text(name, fallback string) string {
	if _, set := s.raw[name]; !set {
		return fallback
	}
	return strings.TrimSpace(s.exact(name))
}

func (s *settings) required(name string) string {
	if !s.has(name) {
		s.refuse(name, "it is missing")
	}
	return s.text(name, "")
}

// choice returns one of the options, of which the first is the default.
func (s *settings) choice(name string, options ...string) string {
	value := strings.ToLower(s.text(name, options[0]))
	if !slices.Contains(options, value) {
		s.refuse(name, "it is %q, and Postern can honour only %s", s.raw[name], strings.Join(options, ", "))
		return options[0]
	}
	return value
}

func (s *settings) flag(name string, fallback bool) bool {
	return s.choice(name, strconv.FormatBool(fallback), strconv.FormatBool(!fallback)) == "true"
}

func (s *settings) list(name string) []string {
	var items []string
	for item := range strings.SplitSeq(s.text(name, ""), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// report judges the settings that nothing has read, and returns every finding by name. The error lists the refusals.
func (s *settings) report() ([]Finding, error) {
	for name := range s.raw {
		if _, judged := s.findings[name]; !judged {
			verdict, why := judgeUnread(name)
			if !s.has(name) {
				verdict, why = Ignored, ""
			}
			s.judge(name, verdict, why)
		}
	}
	var findings []Finding
	var refusals []error
	for _, name := range slices.Sorted(maps.Keys(s.findings)) {
		finding := s.findings[name]
		if findings = append(findings, finding); finding.Verdict == Refused {
			refusals = append(refusals, fmt.Errorf("%q: %s", name, finding.Why))
		}
	}
	return findings, errors.Join(refusals...)
}
