package contract_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/rig"
)

type files map[string]string

func (f files) load() (*contract.Set, error) {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return contract.LoadFS(fsys)
}

func (f files) write(t testing.TB, dir string) {
	for name, text := range f {
		rig.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

// event is a contract with the string field "id", and a field "x" of the given type.
func event(name, settings, x string) string {
	if settings != "" {
		settings = `"postern":` + settings + ","
	}
	return fmt.Sprintf(`{"type":"record","name":%q,%s"fields":[{"name":"id","type":"string"},{"name":"x","type":%s}]}`, name, settings, x)
}

func wantFiles(t *testing.T, set *contract.Set, err error, want ...string) {
	t.Helper()
	rig.Check(t, err)
	var got []string
	for _, c := range set.All() {
		got = append(got, c.File)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the contracts are %v, want %v", got, want)
	}
}

func TestSettings(t *testing.T) {
	set, err := files{"a.avsc": event("shop.v2.Placed", `{"type":"order.placed","version":2,"topic":"orders.v2","key":"x","id":"id",
		"subject":"TopicNameStrategy","deprecated":"2026-01-02","sunset":"2026-07-01"}`, `"long"`), "b.avsc": event("shop.Paid", "", `"int"`)}.load()
	rig.Check(t, err)
	c, _ := set.Find("order.placed", 2)
	if byName, _ := set.Find("shop.v2.Placed", 2); c == nil || byName != c {
		t.Fatal("the contract is not found by both names")
	}
	if c.TopicFor("order") != "orders.v2" || c.Strategy != contract.TopicStrategy || c.Deprecated.Day() != 2 || c.Sunset.Month() != 7 || strings.Contains(c.Text, "postern") {
		t.Errorf("got %+v", c)
	}
	if _, found := set.Find("order.placed", 1); found {
		t.Error("another version was found")
	}
	if paid, _ := set.Find("Paid", 1); paid.TopicFor("order") != "outbox.event.order" {
		t.Errorf("got %+v", paid)
	}

	for _, row := range [][3]string{{"e-1", "7", "<nil>"}, {"e-2", "7", "field id: it is the contract's id field"}, {"e-1", "8", "field x: it is the contract's key field"}} {
		if _, err := c.Encode(nil, []byte(`{"id":"e-1","x":7}`), []byte(row[0]), []byte(row[1])); !strings.HasPrefix(fmt.Sprint(err), row[2]) {
			t.Errorf("%v: got %v", row, err)
		}
	}
}

func TestFilesShareTypesInAnyOrder(t *testing.T) {
	line := event("Line", "", `"int"`)
	set, err := files{
		"a.avsc":           event("shop.A", "", `"z.Address"`),
		"b/B.AVSC":         event("shop.B", "{}", `["null","C","y.Address"]`),
		"c.avsc":           event("shop.C", "{}", `["null","B"]`),
		"d.avsc":           event("shop.D", "", line),
		"e.avsc":           event("shop.E", "", `["D",`+line+`]`),
		"y/address.avsc":   event("y.Address", "", `"int"`),
		"z/address.avsc":   event("z.Address", "", `"Country"`),
		"z/list.avsc":      `[{"type":"enum","name":"z.Country","symbols":["ES"]}]`,
		"z/not-yet.avsc":   event("z.A", `{"shared":true}`, `"int"`),
		"README.md":        "not a schema",
		".git/old.avsc":    "{",
		"z/._address.avsc": "\x00\x05",
	}.load()
	wantFiles(t, set, err, "a.avsc", "b/B.AVSC", "c.avsc", "e.avsc")
	if _, err := set.All()[0].Encode(nil, []byte(`{"id":"","x":{"id":"","x":"ES"}}`), nil, nil); err != nil {
		t.Error(err)
	}
}

func TestMistakesNameTheirFile(t *testing.T) {
	with := func(settings string) files { return files{"a.avsc": event("A", settings, `["null","string"]`)} }
	for want, folder := range map[string]files{
		`a.avsc: "postern" has the unknown key "Topic"`:                                              with(`{"Topic":"t"}`),
		`a.avsc: "postern" must be an object`:                                                        with(`"t"`),
		`a.avsc: "postern": "version" must be a whole`:                                               with(`{"version":"2"}`),
		`a.avsc: "version" must be a whole number from 1`:                                            with(`{"version":0}`),
		`a.avsc: "my topic" is not a topic name`:                                                     with(`{"topic":"my topic"}`),
		`a.avsc: "key" names the field "nope", which A`:                                              with(`{"key":"nope"}`),
		`a.avsc: "id" names the field "x", which must be`:                                            with(`{"id":"x"}`),
		`a.avsc: "subject" is "other"`:                                                               with(`{"subject":"other"}`),
		`a.avsc: "type" is "postern.tombstone"`:                                                      with(`{"type":"postern.tombstone"}`),
		`a.avsc: "sunset" is "01/02/2027"`:                                                           with(`{"sunset":"01/02/2027"}`),
		`a.avsc: "sunset" is before`:                                                                 with(`{"deprecated":"2027-01-02","sunset":"2027-01-01"}`),
		`a.avsc: write "Postern" as "postern"`:                                                       {"a.avsc": strings.Replace(event("A", "{}", `"int"`), "postern", "Postern", 1)},
		"a.avsc: a contract must be a record":                                                        {"a.avsc": `{"type":"int","postern":{}}`},
		"a.avsc: field A.x: a decimal needs":                                                         {"a.avsc": event("A", "", `["null",{"type":"bytes","logicalType":"decimal"}]`)},
		"a.avsc: field A.x: Avro reads a decimal's default":                                          {"a.avsc": event("A", "", `{"type":"bytes","logicalType":"decimal","precision":9},"default":"0"`)},
		"a.avsc: M has no namespace":                                                                 {"a.avsc": event("x.A", "", `["M",{"type":"array","items":"M"}]`), "m.avsc": event("M", "", `"int"`)},
		`a.avsc:1: unknown type "M": a type of another namespace needs its full name, such as "y.M"`: {"a.avsc": event("x.A", "", `"M"`), "m.avsc": event("y.M", "", `"int"`)},
		`m.avsc:1: invalid name "M-1"`:                                                               {"a.avsc": event("A", "", `"M-1"`), "m.avsc": event("M-1", "", `"int"`)},
		`a.avsc:2: unknown type "Money"`:                                                             {"a.avsc": event("A", "", "\n\"Money\"")},
		"b.avsc: A version 1 is already in a.avsc":                                                   {"a.avsc": event("x.A", "", `"int"`), "b.avsc": event("y.A", "", `"int"`)},
		"b.avsc: the record A is already in a.avsc":                                                  {"a.avsc": event("A", "", `"int"`), "b.avsc": event("A", `{"version":2}`, `"int"`)},
		`c.avsc:1: "M" differs from its definition at b.a`:                                           {"a.avsc": event("A", "", `"M"`), "b.avsc": event("M", "", `"int"`), "c.avsc": event("M", "", `"long"`)},
	} {
		if _, err := folder.load(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := contract.Load(t.TempDir()); !errors.Is(err, contract.ErrEmpty) {
		t.Errorf("an empty folder gave %v", err)
	}
}

func TestDigestFollowsMeaningAndNotEncoding(t *testing.T) {
	digest := func(text string) string {
		set, err := files{"a.avsc": text}.load()
		rig.Check(t, err)
		return set.Digest()
	}
	clean := event("A", `{"topic":"t"}`, `{"type":"int","doc":"año"}`)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, saved := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, ",", ",\r\n\t"), utf16} {
		if digest(saved) != digest(clean) {
			t.Errorf("%q reads differently", saved)
		}
	}
	if digest(strings.Replace(clean, `"t"`, `"u"`, 1)) == digest(clean) {
		t.Error("another topic has the same digest")
	}
}

func TestConfigMapLoadsOnceAndShowsItsUpdate(t *testing.T) {
	dir := t.TempDir()
	link := func(target, name string) { rig.Check(t, os.Symlink(target, filepath.Join(dir, name))) }
	stamp := func() string {
		s, err := contract.Stamp(dir)
		rig.Check(t, err)
		return s
	}
	files{
		"..1/a.avsc": event("A", "", `"int"`), "..1/sub/b.avsc": event("B", "", `"int"`),
		"..2/a.avsc": event("A", "", `"long"`), "..2/sub/b.avsc": event("B", "", `"int"`),
	}.write(t, dir)
	link("..1", "..data")
	link("..data/a.avsc", "a.avsc")
	link("..data/sub", "sub")
	link("a.avsc", "same.avsc")
	link(".", "loop")
	link("nowhere", "broken")
	set, err := contract.Load(dir)
	wantFiles(t, set, err, "a.avsc", "sub/b.avsc")

	before := stamp()
	if stamp() != before {
		t.Error("the stamp changed by itself")
	}
	link("..2", "..new")
	rig.Check(t, os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data")))
	if stamp() == before {
		t.Error("the stamp missed the update")
	}
}

func BenchmarkFolder(b *testing.B) {
	for _, size := range []int{200, 2000} {
		dir, folder := b.TempDir(), files{"money.avsc": event("shop.Money", "", `"long"`)}
		text, err := os.ReadFile(rig.Path(b, "schemas/campus/AulaReservada.avsc"))
		rig.Check(b, err)
		for i := range size {
			folder[fmt.Sprintf("%d/%d.avsc", i%20, i)] = strings.NewReplacer("AulaReservada", fmt.Sprint("Event", i),
				`"aulaId", "type": "string"`, `"price", "type": "shop.Money"`).Replace(string(text))
		}
		folder.write(b, dir)
		b.Run(fmt.Sprint("Load/", size), func(b *testing.B) {
			for b.Loop() {
				_, err := contract.Load(dir)
				rig.Check(b, err)
			}
		})
		b.Run(fmt.Sprint("Stamp/", size), func(b *testing.B) {
			for b.Loop() {
				_, err := contract.Stamp(dir)
				rig.Check(b, err)
			}
		})
	}
}
