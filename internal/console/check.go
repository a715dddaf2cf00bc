package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing/fstest"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/evolve"
)

// maxPasted bounds a form, in which most signs of JSON take three bytes.
const maxPasted = 3 << 20

// verdict is the answer to what was pasted.
type verdict struct {
	Tone             tone
	Headline, Detail string
	Findings         findings
	Received         string // what a reader gets of a payload
}

type checkPage struct {
	frame
	Name, Text string
	Names      []string
	Verdict    *verdict
}

func (c *Console) serveCheck(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxPasted)
	if err := r.ParseForm(); err != nil {
		c.fail(w, http.StatusBadRequest, "The form cannot be read: "+err.Error()+". Paste at most 1 MB.")
		return
	}
	page := checkPage{frame: frame{"Check", "check"}, Name: strings.TrimSpace(r.FormValue("name")), Text: r.PostFormValue("text")}
	contracts, _ := c.folder() // the catalogue reports a broken folder
	for _, e := range contracts.merge(c.catalogue.read(r.Context())) {
		page.Names = append(page.Names, e.Name())
	}
	if r.Method == http.MethodPost {
		page.Verdict = new(c.judge(r.Context(), page.Name, r.PostFormValue("as"), strings.TrimPrefix(page.Text, "\uFEFF")))
	}
	c.render(w, http.StatusOK, "check", page)
}

func unjudged(detail string) verdict {
	return verdict{Tone: caution, Headline: "No verdict", Detail: detail}
}

func (c *Console) judge(ctx context.Context, name, as, text string) verdict {
	switch {
	case strings.TrimSpace(text) == "":
		return unjudged("Paste a payload or a schema.")
	case name == "" && as == "schema":
		return judgeSchema(dossier{}, text)
	case name == "":
		return unjudged("Choose the contract that the payload should meet.")
	}
	d, err := c.find(ctx, name)
	if err != nil {
		return unjudged(fmt.Sprintf("Contract %q cannot be used: %s.", name, err))
	}
	if as == "schema" {
		return judgeSchema(d, text)
	}
	return judgePayload(d.History[d.current()], text)
}

func judgePayload(by revision, text string) verdict {
	if by.Err != nil {
		return unjudged(by.Err.Error())
	}
	encoded, err := by.Schema.Encode(nil, []byte(text))
	if err != nil {
		return verdict{Tone: bad, Headline: "Refused", Detail: err.Error()}
	}
	received, err := by.Schema.AppendJSON(nil, encoded)
	if err != nil {
		return verdict{Tone: bad, Headline: "Refused", Detail: "A reader could not decode it: " + err.Error()}
	}
	return verdict{
		Tone: good, Headline: "Accepted", Received: indent(received),
		Detail: fmt.Sprintf("It meets %s, in %s of Avro.", by.Label, display.Count(len(encoded), "byte")),
	}
}

// judgeSchema compares with every live revision, as registering would. The dossier may be empty.
func judgeSchema(d dossier, text string) verdict {
	var known []string // a file may use the named types of others
	if d.Schema != nil {
		known = append(known, d.Schema.Text())
	}
	schema, err := avro.Parse(text, known...)
	if err != nil {
		return verdict{Tone: bad, Headline: "Not a valid schema", Detail: err.Error()}
	}
	pasted, err := settingsOf(schema)
	if err != nil {
		return verdict{Tone: bad, Headline: "Not a valid contract", Detail: err.Error()}
	}
	list := evolve.Lint(schema)
	if len(d.History) == 0 {
		return verdict{Tone: good, Headline: "A valid schema", Detail: "Choose a contract to see whether it could replace it.", Findings: newFindings("Advice", list)}
	}
	own := d.Contract
	if own != nil && pasted != nil && pasted.Version != own.Version {
		return verdict{
			Tone: caution, Headline: fmt.Sprint("Another version: ", pasted.Version),
			Findings: newFindings("What a reader that moves must know", append(list, evolve.DiffVersions(own.Schema, schema)...)),
			Detail:   "A version may break with the one before, on a topic of its own. `postern schemas check` judges that for the whole folder.",
		}
	}
	seen := map[evolve.Finding]bool{}
	add := func(changes []evolve.Finding, against string) {
		for _, f := range changes {
			if !seen[f] {
				seen[f] = true
				f.Change += against
				list = append(list, f)
			}
		}
	}
	for i := d.current(); i >= 0; i-- {
		switch old := d.History[i]; {
		case old.Err != nil:
			return unjudged(old.Err.Error())
		case i == d.current():
			add(evolve.Diff(old.Schema, schema), "")
		default:
			add(evolve.Only(evolve.Diff(old.Schema, schema), evolve.Breaking), " (against "+old.Label+")")
		}
	}
	v := verdict{Tone: good, Headline: "Safe", Detail: "No reader of any live revision would break."}
	if own != nil && pasted != nil {
		add(evolve.Only(evolve.InFile("", evolve.DiffContracts(own, pasted)), evolve.Breaking), "")
	}
	if v.Findings = newFindings("Changes and advice", list); v.Findings.Breaking > 0 {
		v.Tone, v.Headline, v.Detail = bad, "Breaking", display.Count(v.Findings.Breaking, "change")+" would break or mislead a reader."
	}
	return v
}

// settingsOf reads a schema's "postern" object. It returns nil if there is none.
func settingsOf(schema *avro.Schema) (*contract.Contract, error) {
	if schema.Props[avro.SettingsProp] == nil {
		return nil, nil
	}
	set, err := contract.LoadFS(fstest.MapFS{"pasted.avsc": {Data: []byte(schema.Text())}})
	if err != nil {
		return nil, err
	}
	return set.All()[0], nil
}
