package subjects_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/subjects"
)

func (f *fixture) wantRefusal(c *contract.Contract, topic string, register bool, want string) {
	f.t.Helper()
	_, err := f.Ensure(f.t.Context(), c, topic, register)
	if !errors.As(err, new(*subjects.RefusedError)) || !strings.Contains(err.Error(), want) {
		f.t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

// contractLife is what must hold on every registry.
func contractLife(t *testing.T, f *fixture) {
	t.Helper()
	first := f.register(edited(t), "t")
	if first.Subject != "t-shop.Placed" || !first.New {
		t.Errorf("got %+v", first)
	}
	f.wantLevel(first.Subject, "FULL_TRANSITIVE")
	f.wantRefusal(grown(t), "t", false, "registering is switched off")
	second := f.register(grown(t), "t")
	for id, c := range map[int]*contract.Contract{first.ID: edited(t), second.ID: grown(t)} {
		if stored, err := f.byID(id); err != nil || stored.Text() != c.Text {
			t.Errorf("schema %d is not the contract, with its settings left out: %v", id, err)
		}
	}
	// A relay that still has the older contract starts, also with a corrected doc.
	for _, older := range []*contract.Contract{edited(t), edited(t, `"fields"`, `"doc":"An order.","fields"`)} {
		if again := f.register(older, "t"); again.ID != first.ID || again.New {
			t.Errorf("the older contract: %+v, want id %d", again, first.ID)
		}
	}
	f.wantRefusal(edited(t, "millis", "micros"), "t", true, "at: type changed from timestamp-millis to timestamp-micros")
	f.wantRefusal(edited(t, `"shop"`, `"store"`), "t", true, "namespace changed")
	f.wantRefusal(edited(t, `]}`, `,{"name":"note","type":"int","default":0}]}`), "t", true, "against version 2")

	// A subject that was there before keeps its name and its level.
	f.put("old-value", edited(t).Text)
	f.setLevel("old-value", sr.CompatForward)
	if got := f.register(grown(t), "old"); got.Subject != "old-value" {
		t.Errorf("got %+v", got)
	}
	f.wantLevel("old-value", "FORWARD")
	f.put("other-value", `"string"`)
	if got := f.register(edited(t), "other"); got.Subject != "other-shop.Placed" {
		t.Errorf("got %+v", got)
	}

	catalogue, err := f.Catalogue(t.Context())
	rig.Check(t, err)
	if versions := catalogue[first.Subject]; len(catalogue) != 4 || len(versions) != 2 || versions[1].ID != second.ID {
		t.Errorf("catalogue: %+v", catalogue)
	}
	if _, err := f.byID(9999); !errors.Is(err, subjects.ErrUnknownSchema) {
		t.Errorf("an unknown id: %v", err)
	}
}

func TestEachRegistry(t *testing.T) {
	for name, q := range standIns {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, q)
			contractLife(t, f)
			f.setLevel("ahead-shop.Placed", sr.CompatBackward) // the same as the registry's default
			f.wantLevel(f.register(edited(t), "ahead").Subject, "BACKWARD")

			// Another writer gets in between the client's check and its write.
			f.become(func(r *http.Request, next func(*http.Request) reply) reply {
				if at(r, "POST", "/subjects/") {
					f.put("race-shop.Placed", `"int"`)
				}
				return q(r, next)
			})
			f.wantRefusal(edited(t), "race", true, "the registry refused it")
		})
	}
}

func TestRealApicurio(t *testing.T) {
	f := &fixture{t: t}
	f.Client, f.admin = connect(t, rig.NewApicurio(t))
	contractLife(t, f)
}

func TestStrategies(t *testing.T) {
	f := newFixture(t, plain)
	f.put("t-value", edited(t).Text)
	for strategy, want := range map[string]string{"topic": "t-value", "record": "shop.Placed", "topic-record": "t-shop.Placed"} {
		if got := f.register(edited(t, `"topic":"t"`, `"subject":"`+strategy+`"`), "t"); got.Subject != want {
			t.Errorf("%s: %+v", strategy, got)
		}
	}
	// Two public types may share a short name.
	f.register(edited(t, `"shop"`, `"bets"`, `"topic":"t"`, `"type":"bet.placed"`), "t")
}

func TestAKnownContractWritesNothing(t *testing.T) {
	f := newFixture(t, plain)
	// A platform registered the file as it is, with a property for Java.
	id := f.put("t-value", strings.Replace(placed, `"string"`, `{"type":"string","avro.java.string":"String"}`, 1))
	if got, err := f.Ensure(t.Context(), edited(t), "t", false); err != nil || got != id {
		t.Errorf("got %d, %v; want %d", got, err, id)
	}
	f.put("u-value", edited(t).Text)
	f.register(edited(t), "u")
	if writes := slices.DeleteFunc(f.become(plain), func(r string) bool { return strings.HasPrefix(r, "GET") }); len(writes) > 0 {
		t.Errorf("wrote %v", writes)
	}
}

func TestSchemasThatOthersRegistered(t *testing.T) {
	f := newFixture(t, plain)
	f.put("t-value", grown(t).Text)
	id := f.put("t-value", edited(t).Text)
	if got := f.register(edited(t), "t"); got.ID != id {
		t.Errorf("a field was removed under looser rules long ago, and now: %+v", got)
	}
	f.put("t-value", edited(t, "millis", "micros").Text)
	f.wantRefusal(edited(t, "millis", "micros"), "t", false, "timestamp-micros")
	f.register(edited(t), "t")
}

func TestAnIDMustStandForTheContractsBytes(t *testing.T) {
	f := newFixture(t, plain)
	id := f.register(edited(t), "t").ID
	f.become(func(r *http.Request, next func(*http.Request) reply) reply {
		if at(r, "POST", "/subjects/") { // as a registry does that sorts fields before it compares
			return reply{200, fmt.Sprintf(`{"id":%d}`, id)}
		}
		return next(r)
	})
	f.wantRefusal(edited(t, `{"name":"id","type":"string"},`, "", `]}`, `,{"name":"id","type":"string"}]}`), "t", true, "whose bytes differ")
	if got := f.register(edited(t, `"fields"`, `"doc":"An order.","fields"`), "t"); got.ID != id || got.New {
		t.Errorf("a doc that the registry ignores: %+v", got)
	}
}

func TestOutagesAreNotRefusals(t *testing.T) {
	f := newFixture(t, plain)
	id := f.register(edited(t), "t").ID
	for _, down := range []reply{
		failure(50001), failure(429), failure(401), failure(40301), failure(404), failure(42205),
		{404, "<html>"},
		{502, ""},
		{503, `"a bare string"`},
		{200, "<html>"},
	} {
		for _, method := range []string{"GET", "POST"} {
			f.become(func(r *http.Request, next func(*http.Request) reply) reply {
				if r.Method == method {
					return down
				}
				return next(r)
			})
			_, err := f.Ensure(t.Context(), grown(t), "t", true)
			errs := []error{err}
			if method == "GET" {
				_, err := f.byID(id)
				errs = append(errs, err)
			}
			for _, err := range errs {
				if err == nil || errors.As(err, new(*subjects.RefusedError)) || errors.Is(err, subjects.ErrUnknownSchema) {
					t.Errorf("%v to %s: %v", down, method, err)
				}
			}
		}
	}
	for _, refusal := range []reply{failure(42201), failure(422), failure(409), failure(40901), {413, "too large"}} {
		f.become(func(r *http.Request, next func(*http.Request) reply) reply {
			if r.Method == http.MethodPost {
				return refusal
			}
			return next(r)
		})
		f.wantRefusal(grown(t), "t", true, "the registry refused it")
	}
}

func TestCredentialsThatMayNotSetALevel(t *testing.T) {
	f := newFixture(t, func(r *http.Request, next func(*http.Request) reply) reply {
		if at(r, "PUT", "/config") {
			return failure(40301)
		}
		return next(r)
	})
	f.wantLevel(f.register(edited(t), "t").Subject, "BACKWARD")
}

func TestARegistryThatNeedsTheSubjectBeforeItsLevel(t *testing.T) {
	f := newFixture(t, plain)
	f.become(func(r *http.Request, next func(*http.Request) reply) reply {
		if names, _ := f.admin.Subjects(r.Context()); at(r, "PUT", "/config") && len(names) == 0 {
			return failure(40401)
		}
		return next(r)
	})
	f.wantLevel(f.register(edited(t), "t").Subject, "FULL_TRANSITIVE")
}

func TestTheLoserOfARaceThatAvroAllowsIsRefused(t *testing.T) {
	f, rival := newFixture(t, plain), edited(t, "millis", "micros").Text
	f.become(func(r *http.Request, next func(*http.Request) reply) reply {
		if at(r, "POST", "/subjects/") {
			f.put("t-shop.Placed", rival)
		}
		return next(r)
	})
	f.wantRefusal(edited(t), "t", true, "from timestamp-micros to timestamp-millis")
}

func TestCheck(t *testing.T) {
	f := newFixture(t, plain)
	f.register(edited(t), "t")
	f.register(grown(t), "t")
	topicless := []string{"Placed", "Paid", `"topic":"t"`, ""}
	f.register(edited(t, topicless...), "outbox.event.order")
	for want, c := range map[string]*contract.Contract{
		"":                         grown(t),
		"warning contract-behind":  edited(t),
		"safe field-added":         edited(t, `]}`, `,{"name":"note","type":"string","default":""},{"name":"n","type":"int","default":0}]}`),
		"breaking topic-changed":   edited(t, `"topic":"t"`, `"topic":"u"`),
		"breaking meaning-changed": edited(t, append(topicless, "millis", "micros")...),
		"safe contract-added, warning contract-deleted":        edited(t, "Placed", "Sent"),
		"breaking namespace-changed, warning contract-deleted": edited(t, append(topicless, `"shop"`, `"store"`)...),
	} {
		findings, err := f.Check(t.Context(), []*contract.Contract{c})
		rig.Check(t, err)
		if got := rules(findings); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTopicsOfManyContractsTakeOneReading(t *testing.T) {
	f := newFixture(t, plain)
	topicless := func(name string) *contract.Contract { return edited(t, "Placed", name, `"topic":"t"`, "") }
	paid, sent, unknown, placed := topicless("Paid"), topicless("Sent"), topicless("Lost"), edited(t)
	f.register(paid, "outbox.event.order")
	f.register(paid, "outbox.event.refund")
	f.put("outbox.event.parcel-value", sent.Text)
	f.put("outbox.event.other-store.Paid", `"int"`)
	read := func(contracts ...*contract.Contract) (map[*contract.Contract][]string, int) {
		f.become(plain)
		topics, err := f.Topics(t.Context(), contracts...)
		rig.Check(t, err)
		return topics, len(f.become(plain))
	}
	topics, many := read(paid, sent, unknown, placed)
	if got := fmt.Sprint(topics[paid], topics[sent], topics[unknown], topics[placed]); got != "[outbox.event.order outbox.event.refund] [outbox.event.parcel] [] [t]" {
		t.Errorf("got %s", got)
	}
	_, one := read(paid)
	if _, none := read(placed); many != one || none != 0 {
		t.Errorf("%d requests for four contracts, %d for one, and %d for one with a topic", many, one, none)
	}
}

func TestCheckSeesPastAListThatIsCut(t *testing.T) {
	var names, versions []string
	for i := range 1000 {
		names = append(names, fmt.Sprintf(`"s%d"`, i))
		versions = append(versions, fmt.Sprintf(`{"subject":"s%d","version":1}`, i))
	}
	f := newFixture(t, func(r *http.Request, next func(*http.Request) reply) reply {
		if list := map[string][]string{"/subjects": names, "/schemas": versions}[r.URL.Path]; list != nil {
			return reply{200, "[" + strings.Join(list, ",") + "]"}
		}
		return next(r)
	})
	f.register(edited(t), "t")
	findings, err := f.Check(t.Context(), []*contract.Contract{edited(t, "millis", "micros")})
	if got := rules(findings); err != nil || got != "breaking meaning-changed" {
		t.Errorf("got %q, %v", got, err)
	}
}

func rules(findings []evolve.Finding) string {
	var parts []string
	for _, f := range findings {
		parts = append(parts, fmt.Sprint(f.Severity, " ", f.Rule))
	}
	return strings.Join(parts, ", ")
}
