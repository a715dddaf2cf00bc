package debezium

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	// regexToken splits a pattern so that nothing escaped is taken for syntax.
	regexToken = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.|\(\?[A-Za-z-]+|&&|\[\^?\]?|.`)
	// misread matches the tokens that both languages accept, with different meanings.
	misread = regexp.MustCompile(`^(?:\\[0-9bBpPvC]|\(\?.*[^is-].*)$`)
)

// compileJava compiles the part of Java's regular expressions that means the same in Go. The result
// matches whole strings.
func compileJava(pattern string) (*regexp.Regexp, error) {
	inClass := false
	for _, token := range regexToken.FindAllString(pattern, -1) {
		folds := strings.HasPrefix(token, "(?") && strings.Contains(token, "i")
		switch {
		case misread.MatchString(token), inClass && (token == "&&" || token[0] == '['):
			return nil, fmt.Errorf("Java and Go read %q differently here; write the expression without it", token) //nolint:staticcheck // a name
		case folds && utf8.RuneCountInString(pattern) != len(pattern):
			return nil, errors.New("(?i) covers only ASCII letters in Java; write out both cases")
		case token[0] == '[' || token == "]":
			inClass = token != "]"
		}
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if failure, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("%s; Postern's expressions have no look-around, back-references or possessive repeats", failure.Code)
	}
	if repeatsEmptyGroup(tree) {
		return nil, errors.New("it repeats a group that can be empty, for which Java and Go capture different text; simplify it")
	}
	return regexp.Compile(`^(?:` + tree.String() + `)$`)
}

func repeatsEmptyGroup(tree *syntax.Regexp) bool {
	if (tree.Op == syntax.OpStar || tree.Op == syntax.OpPlus || tree.Op == syntax.OpRepeat) && tree.MaxCap() > 0 {
		if empty, _ := regexp.MatchString(tree.Sub[0].String(), ""); empty {
			return true
		}
	}
	return slices.ContainsFunc(tree.Sub, repeatsEmptyGroup)
}

// renamer turns a routing value into a topic, as Connect's RegexRouter does.
type renamer struct {
	whole, first *regexp.Regexp
	template     string // in Go's syntax
}

var replacementToken = regexp.MustCompile(`(?s)\\.|\$\{[A-Za-z][A-Za-z0-9]*\}|\$[0-9]+|.`)

func readRenamer(s *settings, regex, replacement string) (r renamer) {
	pattern := s.text(regex, "(?<routedByValue>.*)")
	var err error
	if r.whole, err = compileJava(pattern); err != nil {
		s.refuse(regex, "%v", err)
		return r
	}
	r.first = regexp.MustCompile(pattern)
	if r.template, err = translateReplacement(s.text(replacement, "outbox.event.${routedByValue}"), r.first); err != nil {
		s.refuse(replacement, "%v", err)
	}
	return r
}

func translateReplacement(java string, pattern *regexp.Regexp) (string, error) {
	var template strings.Builder
	for _, token := range replacementToken.FindAllString(java, -1) {
		if token == "$" || token == `\` {
			return "", fmt.Errorf("a %s has nothing after it that Java would accept", token)
		}
		if token[0] != '$' {
			template.WriteString(strings.ReplaceAll(strings.TrimPrefix(token, `\`), "$", "$$"))
			continue
		}
		group, digits := pattern.SubexpIndex(strings.Trim(token, "${}")), ""
		if token[1] != '{' {
			// Java takes digits for as long as they name a group.
			group, digits = int(token[1]-'0'), token[2:]
			for digits != "" && group*10+int(digits[0]-'0') <= pattern.NumSubexp() {
				group, digits = group*10+int(digits[0]-'0'), digits[1:]
			}
		}
		if group < 0 || group > pattern.NumSubexp() {
			return "", fmt.Errorf("route.topic.regex has no group %s", token)
		}
		fmt.Fprintf(&template, "${%d}%s", group, digits)
	}
	return template.String(), nil
}

// rename leaves a value that does not match as it is. Of one that does, it replaces the first match, which need not be the whole.
func (r renamer) rename(value string) string {
	if !r.whole.MatchString(value) {
		return value
	}
	match := r.first.FindStringSubmatchIndex(value)
	return value[:match[0]] + string(r.first.ExpandString(nil, r.template, value, match)) + value[match[1]:]
}

// filter is a pair of Debezium's include and exclude lists, whose expressions ignore case.
type filter struct{ include, exclude []*regexp.Regexp }

func readFilter(s *settings, subject string) filter {
	return filter{
		include: readExpressions(s, s.either(subject+".include.list", subject+".whitelist")),
		exclude: readExpressions(s, s.either(subject+".exclude.list", subject+".blacklist")),
	}
}

// listItem ends at a comma that is not escaped.
var listItem = regexp.MustCompile(`(?:\\.|[^,])+`)

func readExpressions(s *settings, name string) (expressions []*regexp.Regexp) {
	for _, pattern := range listItem.FindAllString(s.text(name, ""), -1) {
		expression, err := compileJava(strings.ReplaceAll(strings.TrimSpace(pattern), `\,`, ","))
		if err != nil {
			s.refuse(name, "%v", err)
			continue
		}
		expressions = append(expressions, regexp.MustCompile("(?i)"+expression.String()))
	}
	return expressions
}

func (f filter) takes(name []byte) bool {
	matches := func(expression *regexp.Regexp) bool { return expression.Match(name) }
	if f.include != nil {
		return slices.ContainsFunc(f.include, matches)
	}
	return !slices.ContainsFunc(f.exclude, matches)
}
