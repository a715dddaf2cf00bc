package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/evolve"
	"github.com/postern/postern/internal/subjects"
)

func (e *exam) folder() {
	var err error
	if e.contracts, err = e.sources.Contracts(); !e.succeed("contracts load", err, "mend that file, or check --contracts") {
		return
	}
	e.findings("versions", evolve.Only(evolve.Versions(e.contracts), evolve.Breaking))
	for _, c := range e.contracts {
		if c.Topic != "" {
			e.topics = append(e.topics, c.Topic)
		}
	}
}

func (e *exam) findings(name string, breaks []evolve.Finding) {
	if len(breaks) == 0 {
		e.succeed(name, nil, "")
	}
	for _, f := range breaks {
		fix := f.Fix
		f.Fix = ""
		e.expect(Failed, name, false, f.File+": "+f.String(), fix)
	}
}

func (e *exam) registry(ctx context.Context) {
	var topics map[*contract.Contract][]string
	err := e.sources.Within(ctx, func(ctx context.Context) (err error) {
		if _, err = e.sources.Registry.Names(ctx); err == nil {
			topics, err = e.sources.Registry.Topics(ctx, e.contracts...)
		}
		return err
	})
	if !e.succeed("connection", err, "check --registry and its credentials, and that it runs") {
		return
	}
	for _, c := range e.contracts {
		name := fmt.Sprintf("%s version %d", c.Type, c.Version)
		e.step(ctx, name, func(ctx context.Context) error {
			for _, topic := range topics[c] {
				if err := e.subject(ctx, name, c, topic); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func (e *exam) subject(ctx context.Context, name string, c *contract.Contract, topic string) error {
	found, err := e.sources.Registry.Register(ctx, c, topic, false)
	refusal, refused := errors.AsType[*subjects.RefusedError](err)
	switch {
	case refused && len(refusal.Findings) > 0:
		e.findings(name, refusal.Findings)
	case refused && refusal.Schema != c.File: // about what the subject holds
		e.succeed(name, err, `give the contract another topic, or another "subject" strategy`)
	case refused:
		fix := "run postern schemas register " + display.Word(e.sources.ContractsDir)
		if e.NoRegister {
			e.expect(Failed, name, false, "it is not registered", fix)
		} else {
			e.expect(Warning, name, false, "it is not registered yet", "start the relay, which registers it, or "+fix)
		}
	case err != nil:
		return err
	default:
		e.succeed(name, nil, "")
		const wanted = "FULL_TRANSITIVE"
		level, err := e.sources.Registry.Level(ctx, found.Subject)
		if err != nil {
			return err
		}
		e.expect(Warning, name+": level", level == wanted,
			fmt.Sprintf("subject %s is at %s, so another tool could register a change that breaks a reader", found.Subject, level),
			fmt.Sprintf(`run curl -X PUT -H 'Content-Type: application/json' -d '{"compatibility":%q}' %s`,
				wanted, display.Word(e.RegistryURL+"/config/"+url.PathEscape(found.Subject))))
	}
	return nil
}
