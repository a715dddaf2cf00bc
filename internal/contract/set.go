package contract

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/textfile"
)

// ErrEmpty is the error of a folder with no contract, which is usually the wrong folder.
var ErrEmpty = errors.New("no contract found: a contract is an .avsc file that defines a record")

// Set is the contracts of a folder. It is read-only, and safe for concurrent use.
type Set struct {
	all    []*Contract
	byName map[identity]*Contract
	digest string
}

type identity struct {
	name    string
	version int
}

// All returns the contracts by type and then version.
func (s *Set) All() []*Contract { return slices.Clone(s.all) }

// Find looks a contract up by its public type or its record's full name.
func (s *Set) Find(typ string, version int) (*Contract, bool) {
	c, ok := s.byName[identity{typ, version}]
	return c, ok
}

// Digest is a hash of what the contracts say. Moving or reformatting their files keeps it.
func (s *Set) Digest() string { return s.digest }

// Load reads the .avsc files anywhere below dir.
func Load(dir string) (*Set, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil, fmt.Errorf("contracts: %w", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("contracts: %s is a file: give the folder that holds it", dir)
	}
	set, err := LoadFS(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("contracts in %s: %w", dir, err)
	}
	return set, nil
}

// source is a file on its way to becoming a contract.
type source struct {
	path     string
	document *avro.Document
	schema   *avro.Schema
	borrowed []string
	contract *Contract
	err      error
}

// LoadFS is Load for any file system. A record is a contract unless it is marked as shared, or has
// no "postern" object and another file uses it.
func LoadFS(fsys fs.FS) (*Set, error) {
	files, err := list(fsys)
	if err != nil {
		return nil, err
	}
	sources := make([]*source, len(files))
	for i, f := range files {
		sources[i] = &source{path: f.path}
	}
	if err := each(sources, func(s *source) error { return s.read(fsys) }); err != nil {
		return nil, err
	}
	var library avro.Library
	for _, s := range sources {
		library.Add(s.document)
	}
	if err := each(sources, func(s *source) error { return s.parse(&library) }); err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, s := range sources {
		for _, name := range s.borrowed {
			used[name] = true
		}
	}
	if err := each(sources, func(s *source) error { return s.settle(used) }); err != nil {
		return nil, err
	}
	return newSet(sources)
}

// each works on all cores, and reports the first few distinct errors in the order of the files.
func each(sources []*source, do func(*source) error) error {
	var group sync.WaitGroup
	for part := range slices.Chunk(sources, 1+len(sources)/runtime.GOMAXPROCS(0)) {
		group.Go(func() {
			for _, s := range part {
				s.err = do(s)
			}
		})
	}
	group.Wait()
	var errs []error
	for _, s := range sources {
		same := func(err error) bool { return err.Error() == s.err.Error() }
		if s.err != nil && len(errs) < 10 && !slices.ContainsFunc(errs, same) {
			errs = append(errs, s.err)
		}
	}
	return errors.Join(errs...)
}

func (s *source) read(fsys fs.FS) error {
	raw, err := fs.ReadFile(fsys, s.path)
	if err != nil {
		return err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	s.document, err = avro.NewDocument(s.path, text)
	return err
}

func (s *source) parse(library *avro.Library) (err error) {
	s.schema, s.borrowed, err = library.Parse(s.document)
	return err
}

// settle makes the file's contract, unless the file only defines shared types.
func (s *source) settle(used map[string]bool) (err error) {
	var given settings
	if raw := s.schema.Props[avro.SettingsProp]; raw != nil {
		given, err = readSettings(raw)
	} else {
		given.Shared = s.schema.Kind != avro.Record || used[s.schema.FullName()]
		err = checkSpelling(s.schema)
	}
	if err == nil && !given.Shared {
		s.contract, err = newContract(s.schema, given)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return nil
}

func checkSpelling(schema *avro.Schema) error {
	for name := range schema.Props {
		if strings.EqualFold(strings.TrimSpace(name), avro.SettingsProp) {
			return fmt.Errorf("write %q as %q", name, avro.SettingsProp)
		}
	}
	return nil
}

func newSet(sources []*source) (*Set, error) {
	set := &Set{byName: map[identity]*Contract{}}
	records := map[string]*Contract{}
	for _, s := range sources {
		c := s.contract
		if c == nil {
			continue
		}
		c.File = s.path
		full := c.Schema.FullName()
		for _, name := range []string{c.Type, full} {
			if other := set.byName[identity{name, c.Version}]; other != nil && other != c {
				return nil, fmt.Errorf(`%s: %s version %d is already in %s: in "postern", give one another "type" or "version", or mark it "shared": true`,
					c.File, name, c.Version, other.File)
			}
			set.byName[identity{name, c.Version}] = c
		}
		if other := records[full]; other != nil {
			return nil, fmt.Errorf("%s: the record %s is already in %s: each version needs a name or namespace of its own", c.File, full, other.File)
		}
		records[full] = c
		set.all = append(set.all, c)
	}
	if len(set.all) == 0 {
		return nil, ErrEmpty
	}
	slices.SortFunc(set.all, func(a, b *Contract) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Version, b.Version))
	})
	hash := sha256.New()
	for _, c := range set.all {
		_, _ = fmt.Fprintln(hash, c.Type, c.Version, c.Topic, c.keyIndex, c.idIndex, c.Strategy, c.Deprecated.Unix(), c.Sunset.Unix(), c.Text)
	}
	set.digest = hex.EncodeToString(hash.Sum(nil))
	return set, nil
}
