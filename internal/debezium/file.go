package debezium

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"

	"github.com/postern/postern/internal/textfile"
)

// startsAsJSON looks past comments, which JSON forbids, so that the error is about them.
var startsAsJSON = regexp.MustCompile(`^(?:\s|(?:#|//).*\n)*[{[]`)

// parseFile reads a connector's settings in any of the forms that Kafka Connect takes. Its errors
// quote no text, which may be a password.
func parseFile(text []byte) (map[string]string, error) {
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("it has zero bytes, as UTF-16 with no byte-order mark does; save it as UTF-8")
	case startsAsJSON.Match(text):
		return parseJSON(text)
	}
	return parseProperties(text, properties.ISO_8859_1) // as Connect reads it
}

func parseProperties(text []byte, encoding properties.Encoding) (map[string]string, error) {
	// The library ends a continued line at the LF of a CRLF.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	parsed, err := (&properties.Loader{Encoding: encoding, DisableExpansion: true}).LoadBytes(append(text, '\n'))
	if err != nil {
		return nil, err
	}
	return parsed.Map(), nil
}

func parseJSON(text []byte) (map[string]string, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8; save it as UTF-8")
	}
	var object map[string]json.RawMessage
	err := json.Unmarshal(text, &object)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON, which has no comments and no comma before a closing brace",
			1+bytes.Count(text[:syntax.Offset], []byte("\n")))
	}
	if inner, isBody := object["config"]; isBody {
		name := object["name"]
		object = map[string]json.RawMessage{"name": name}
		err = json.Unmarshal(inner, &object)
	}
	if err != nil {
		return nil, errors.New(`it must be one connector's settings, as a JSON object or under "config" in one`)
	}
	values := map[string]string{}
	for name, raw := range object {
		var value string
		switch {
		case raw == nil || raw[0] == 'n':
			continue
		case raw[0] == '{' || raw[0] == '[':
			return nil, fmt.Errorf("%q must be a string, a number or a boolean", name)
		case json.Unmarshal(raw, &value) != nil:
			value = string(raw)
		}
		values[name] = value
	}
	return values, nil
}

// reference is ${provider:key} or ${provider:path:key}.
var reference = regexp.MustCompile(`\$\{([^}]*?):(?:([^}]*?):)?([^}]*?)\}`)

// resolve replaces the references to config providers in a value.
func (s *settings) resolve(value string) (string, error) {
	var failure error
	resolved := reference.ReplaceAllStringFunc(value, func(text string) string {
		part := reference.FindStringSubmatch(text)
		provided, err := s.provide(part[1], part[2], part[3])
		failure = cmp.Or(failure, err)
		return provided
	})
	return resolved, failure
}

// provide goes by the provider's class where the file repeats it from the worker, and else by its usual name.
func (s *settings) provide(provider, path, key string) (string, error) {
	switch simpleName(cmp.Or(s.raw["config.providers."+provider+".class"], provider)) {
	case "env", "EnvVarConfigProvider":
		if value, set := os.LookupEnv(key); set {
			return value, nil
		}
		return "", fmt.Errorf("the environment has no variable %q", key)
	case "dir", "directory", "DirectoryConfigProvider":
		text, err := textfile.Read(filepath.Join(path, key))
		return string(text), err
	case "file", "FileConfigProvider":
		text, err := textfile.Read(path)
		if err != nil {
			return "", err
		}
		values, err := parseProperties(text, properties.UTF8)
		if value, set := values[key]; set || err != nil {
			return value, err
		}
		return "", fmt.Errorf("%q has no property %q", path, key)
	}
	return "", fmt.Errorf("config provider %q is not one of file, dir and env; use one of those, or copy the worker's "+
		"config.providers.NAME.class into this file", provider)
}

// simpleName drops a Java class's package, as Connect's own aliases do.
func simpleName(class string) string {
	return strings.TrimSpace(class[strings.LastIndexByte(class, '.')+1:])
}
