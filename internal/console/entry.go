package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/display"
)

const entriesPerPage = 50

// entry is a subject of the registry, or a contract of the folder that has none yet.
type entry struct {
	Subject   string
	Schema    *avro.Schema       // the latest; nil if it is not Avro, or not read yet
	Contract  *contract.Contract // nil unless the folder has it
	Format    string
	Revisions int

	text  string
	words string // folded, for searching
}

func newEntry(subject string, schema *avro.Schema) entry {
	words := []string{subject}
	if schema != nil {
		schema.Walk(func(s *avro.Schema) {
			words = append(words, s.FullName(), s.Doc)
			for _, field := range s.Fields {
				words = append(words, field.Name, field.Doc)
			}
		})
	}
	return entry{Subject: subject, Schema: schema, words: fold(strings.Join(words, "\n"))}
}

// fold drops letter case and accents.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(text))
}

// Name is what addresses the entry.
func (e entry) Name() string {
	if e.Subject == "" {
		return e.Schema.FullName()
	}
	return e.Subject
}

// Heading is the event's type, as far as it is known.
func (e entry) Heading() string {
	switch {
	case e.Contract != nil:
		return e.Contract.Type
	case e.Schema != nil:
		return cmp.Or(e.Schema.Name, e.Subject)
	}
	return e.Subject
}

// Topic undoes the subject strategies that have one.
func (e entry) Topic() string {
	suffixes := []string{"-value", "-key"}
	if e.Schema != nil {
		suffixes = append(suffixes, "-"+e.Schema.FullName())
	}
	for _, suffix := range suffixes {
		if topic, found := strings.CutSuffix(e.Subject, suffix); found {
			return topic
		}
	}
	if e.Contract != nil {
		return e.Contract.Topic
	}
	return ""
}

// Retiring reports whether the contract is deprecated or has a sunset.
func (e entry) Retiring() bool {
	return e.Contract != nil && (!e.Contract.Deprecated.IsZero() || !e.Contract.Sunset.IsZero())
}

// folder is the contracts by their records' full names.
type folder map[string]*contract.Contract

func (c *Console) folder() (folder, error) {
	contracts, err := c.Sources.Contracts()
	byName := folder{}
	for _, each := range contracts {
		byName[each.Schema.FullName()] = each
	}
	return byName, err
}

// claim gives an entry its contract. The same record on another topic is somebody else's.
func (f folder) claim(e entry) entry {
	if e.Schema == nil {
		return e
	}
	if c := f[e.Schema.FullName()]; c != nil && (c.Topic == "" || e.Topic() == "" || c.Topic == e.Topic()) {
		e.Contract = c
	}
	return e
}

// merge returns the registry's entries and the folder's other contracts, by heading.
func (f folder) merge(from listing) []entry {
	entries, claimed := make([]entry, len(from.entries)), map[*contract.Contract]bool{}
	for i, e := range from.entries {
		entries[i] = f.claim(e)
		claimed[entries[i].Contract] = true
	}
	for _, c := range f {
		if !claimed[c] {
			entries = append(entries, f.claim(newEntry("", c.Schema)))
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a.Heading()), strings.ToLower(b.Heading())), cmp.Compare(a.Name(), b.Name()))
	})
	return entries
}

type cataloguePage struct {
	frame
	Query          string
	Entries        []entry
	Matches, Total int
	Previous, Next string
	Partial        bool
	Checked        bool // the registry has said which contracts it lacks
	Errors         []error
}

func (c *Console) serveCatalogue(w http.ResponseWriter, r *http.Request) {
	listed := c.catalogue.read(r.Context())
	contracts, err := c.folder()
	entries := contracts.merge(listed)
	page := cataloguePage{
		frame: frame{"Contracts", "contracts"}, Query: r.FormValue("q"), Total: len(entries),
		Partial: listed.partial && listed.err == nil, Checked: c.Sources.Registry != nil && !listed.partial,
		Errors: slices.DeleteFunc([]error{listed.err, err}, func(err error) bool { return err == nil }),
	}
	terms := strings.Fields(fold(display.Cut(page.Query, 200)))
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		own := fold(e.Heading() + "\n" + e.Topic())
		return slices.ContainsFunc(terms, func(term string) bool { return !strings.Contains(e.words, term) && !strings.Contains(own, term) })
	})
	number, _ := strconv.Atoi(r.FormValue("page")) // anything else is the first page
	pages := (len(entries) + entriesPerPage - 1) / entriesPerPage
	number = max(min(number, pages), 1)
	page.Matches, page.Entries = len(entries), entries[(number-1)*entriesPerPage:min(number*entriesPerPage, len(entries))]
	if number > 1 {
		page.Previous = link("/contracts", "q", page.Query, "page", strconv.Itoa(number-1))
	}
	if number < pages {
		page.Next = link("/contracts", "q", page.Query, "page", strconv.Itoa(number+1))
	}
	c.render(w, http.StatusOK, "catalogue", page)
}
