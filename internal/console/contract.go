package console

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/pipeline"
)

// revision is one text of a contract: a version in the registry, or a file.
type revision struct {
	Key, Label string
	ID         int // in the registry
	Text       string
	Schema     *avro.Schema
	Err        error // why there is no Schema
}

const fileKey = "file"

// dossier is a contract with all its texts.
type dossier struct {
	entry
	History []revision // oldest first; the file comes last, where it says something new
	Others  []*contract.Contract
}

var errUnknown = errors.New("neither the registry nor the contracts folder has it")

// find reads a subject afresh, or else takes the contract whose record has that full name.
func (c *Console) find(ctx context.Context, name string) (dossier, error) {
	contracts, _ := c.folder() // the catalogue reports a broken folder
	var d dossier
	var err error
	if c.Sources.Registry != nil && name != "" {
		if d.History, err = c.registered(ctx, name); err != nil && contracts[name] == nil {
			return d, err
		}
	}
	switch {
	case len(d.History) > 0:
		d.entry = contracts.claim(newEntry(name, d.History[len(d.History)-1].Schema))
	case contracts[name] != nil:
		d.entry = contracts.claim(newEntry("", contracts[name].Schema))
	default:
		return d, errUnknown
	}
	if own := d.Contract; own != nil {
		if d.Subject == "" || len(evolve.Diff(d.Schema, own.Schema)) > 0 {
			d.History = append(d.History, revision{Key: fileKey, Label: "file " + own.File, Text: own.Text, Schema: own.Schema})
		}
		for _, other := range contracts {
			if other.Type == own.Type && other != own {
				d.Others = append(d.Others, other)
			}
		}
		slices.SortFunc(d.Others, func(a, b *contract.Contract) int { return a.Version - b.Version })
	}
	return d, nil
}

func (c *Console) registered(ctx context.Context, subject string) (history []revision, err error) {
	err = c.Sources.Within(ctx, func(ctx context.Context) error {
		versions, err := c.Sources.Registry.Versions(ctx, subject)
		for _, v := range versions {
			r := revision{Key: strconv.Itoa(v.Version), Label: fmt.Sprint("revision ", v.Version), ID: v.ID, Text: v.Schema.Schema}
			r.Schema, r.Err = c.Sources.Registry.Parse(ctx, v)
			history = append(history, r)
		}
		return err
	})
	return history, err
}

// current is the index of the text that records are written with.
func (d dossier) current() int {
	last := len(d.History) - 1
	if d.Subject != "" && d.History[last].Key == fileKey {
		return last - 1
	}
	return last
}

func (c *Console) failToFind(w http.ResponseWriter, name string, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, errUnknown) {
		status = http.StatusNotFound
	}
	c.fail(w, status, fmt.Sprintf("Contract %q cannot be shown: %s.", name, err))
}

type contractPage struct {
	frame
	dossier
	Shown, Against revision
	Choices        []revision // to compare with
	Fields         []field
	Example        string
	Source         string
	Changes        findings
	Versions       []version
	Readers        []pipeline.Group
	ReadersKnown   bool
}

// version is a link to another version of the contract.
type version struct {
	*contract.Contract
	Name string
}

func (c *Console) serveContract(w http.ResponseWriter, r *http.Request) {
	name := r.FormValue("name")
	d, err := c.find(r.Context(), name)
	if err != nil {
		c.failToFind(w, name, err)
		return
	}
	shown := d.current()
	if key := r.FormValue("revision"); key != "" {
		if shown = slices.IndexFunc(d.History, func(r revision) bool { return r.Key == key }); shown < 0 {
			c.fail(w, http.StatusNotFound, fmt.Sprintf("Contract %q has no revision %q.", name, key))
			return
		}
	}
	page := contractPage{frame: frame{d.Heading(), "contracts"}, dossier: d, Shown: d.History[shown]}
	page.Source = indent([]byte(page.Shown.Text))
	if schema := page.Shown.Schema; schema != nil {
		page.Fields = fieldTree(schema, d.Contract)
		if example, err := avro.Example(schema); err == nil { // else the schema has no value of a sensible size
			page.Example = indent(example)
		}
		page.compare(shown, r.FormValue("against"))
	}
	if len(d.Others) > 0 {
		contracts, _ := c.folder()
		entries := contracts.merge(c.catalogue.read(r.Context()))
		for _, other := range d.Others {
			if i := slices.IndexFunc(entries, func(e entry) bool { return e.Contract == other }); i >= 0 {
				page.Versions = append(page.Versions, version{other, entries[i].Name()})
			}
		}
	}
	page.Readers, page.ReadersKnown = c.readers(r.Context(), d.Topic())
	c.render(w, http.StatusOK, "contract", page)
}

// readers asks Kafka itself only about a topic that the snapshot does not cover.
func (c *Console) readers(ctx context.Context, topic string) (groups []pipeline.Group, known bool) {
	snap, _ := c.history.read(ctx)
	if snap == nil || topic == "" {
		return nil, false
	}
	known = snap.Kafka != nil && snap.Kafka.Error == ""
	if !known || slices.ContainsFunc(snap.Topics, func(t pipeline.Topic) bool { return t.Name == topic }) {
		return snap.Readers(topic), known
	}
	groups, err := c.Sources.Readers(ctx, topic)
	return groups, err == nil
}

// compare takes, unless told, the revision before the one shown, or else the contract's version before.
func (p *contractPage) compare(shown int, key string) {
	var earlier, later []revision
	for _, other := range p.Others {
		r := revision{Key: fmt.Sprint("v", other.Version), Label: fmt.Sprint("version ", other.Version), Schema: other.Schema}
		if other.Version < p.Contract.Version {
			earlier = append(earlier, r)
		} else {
			later = append(later, r)
		}
	}
	unreadable := func(r revision) bool { return r.Schema == nil }
	earlier = slices.DeleteFunc(slices.Concat(earlier, p.History[:shown]), unreadable)
	later = slices.DeleteFunc(slices.Concat(p.History[shown+1:], later), unreadable)
	if p.Choices = slices.Concat(earlier, later); len(p.Choices) == 0 {
		return
	}
	i := slices.IndexFunc(p.Choices, func(r revision) bool { return r.Key == key })
	if i < 0 {
		i = max(len(earlier)-1, 0)
	}
	p.Against = p.Choices[i]
	before, after := p.Against, p.Shown
	if i >= len(earlier) {
		before, after = after, before
	}
	diff := evolve.Diff
	if slices.ContainsFunc(p.Others, func(other *contract.Contract) bool { return other.Schema == p.Against.Schema }) {
		diff = evolve.DiffVersions
	}
	p.Changes = newFindings("From "+before.Label+" to "+after.Label, diff(before.Schema, after.Schema))
}

// findings is a list for the page, with what breaks first.
type findings struct {
	Caption  string
	List     []evolve.Finding
	Breaking int
}

func newFindings(caption string, list []evolve.Finding) findings {
	order := []evolve.Severity{evolve.Breaking, evolve.Warning, evolve.Safe}
	slices.SortStableFunc(list, func(a, b evolve.Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return findings{caption, list, len(evolve.Only(list, evolve.Breaking))}
}

// indent leaves alone what is not JSON, or so deep that its indentation would dwarf it.
func indent(text []byte) string {
	const maxBrackets = 2000
	var b bytes.Buffer
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets || json.Indent(&b, text, "", "  ") != nil {
		return string(text)
	}
	return b.String()
}
