package producertest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
)

func differences(got, want Event) (found []string) {
	check := func(what string, got, want any) {
		if got != want {
			found = append(found, fmt.Sprintf("%s is %#v, want %#v", what, got, want))
		}
	}
	check("the type", got.Type, want.Type)
	check("the version", got.Version, cmp.Or(want.Version, got.Version))
	check("the id", got.ID, cmp.Or(want.ID, got.ID))
	check("the key", got.Key, cmp.Or(want.Key, got.Key))
	for _, name := range slices.Sorted(maps.Keys(want.Headers)) {
		check("header "+name, got.Headers[name], want.Headers[name])
	}
	return append(found, compareObjects("", got.Fields, want.Fields)...)
}

func compareObjects(prefix string, got, want Fields) (found []string) {
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if wanted, ok := want[name]; ok {
			found = append(found, compare(prefix+name, got[name], wanted)...)
		} else {
			found = append(found, fmt.Sprintf("field %s%s is published but not expected", prefix, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if _, ok := got[name]; !ok {
			found = append(found, fmt.Sprintf("field %s%s is missing", prefix, name))
		}
	}
	return found
}

// compare takes got as decoded JSON, and want as any Go value.
func compare(path string, got, want any) (found []string) {
	want, err := asJSON(want)
	if err != nil {
		return []string{fmt.Sprintf("field %s: the expected value is not JSON: %v", path, err)}
	}
	switch want := want.(type) {
	case anything:
		return nil
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			return compareObjects(path+".", got, want)
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range got {
				found = append(found, compare(fmt.Sprintf("%s[%d]", path, i), got[i], want[i])...)
			}
			return found
		}
	case json.Number:
		if got, ok := got.(json.Number); ok && sameNumber(got, want) {
			return nil
		}
	default:
		if got == want {
			return nil
		}
	}
	gotText, _ := json.Marshal(got)
	wantText, _ := json.Marshal(want)
	return []string{fmt.Sprintf("field %s is %s, want %s", path, gotText, wantText)}
}

// asJSON converts one level of a value, so that an Any further down survives.
func asJSON(value any) (converted any, err error) {
	switch v := value.(type) {
	case anything, map[string]any, []any:
		return v, nil
	case Fields:
		return map[string]any(v), nil
	case []Fields:
		items := make([]any, len(v))
		for i := range v {
			items[i] = v[i]
		}
		return items, nil
	}
	text, err := json.Marshal(value)
	if err == nil {
		err = decode(text, &converted)
	}
	return converted, err
}

func sameNumber(a, b json.Number) bool {
	x, okX := new(big.Rat).SetString(a.String())
	y, okY := new(big.Rat).SetString(b.String())
	return okX && okY && x.Cmp(y) == 0
}
