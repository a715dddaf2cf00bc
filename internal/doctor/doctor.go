// Package doctor checks what a relay or a consumer needs of Postgres, Kafka and the registry, and says
// how to mend what is missing. It changes nothing.
package doctor

import (
	"context"
	"slices"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/debezium"
	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/preflight"
)

// Side is whose needs a database is checked against.
type Side string

// The sides. With none, a database that has only a consumer's tables is a consumer's, and any other a producer's.
const (
	Producer Side = "producer"
	Consumer Side = "consumer"
	Both     Side = "both"
)

// Config repeats the relay's settings that decide what it needs. Empty ones take the relay's defaults.
type Config struct {
	For                        Side
	Table, Slot, Publication   string
	NoRegister, NoCreateTopics bool
	// Connector names the tables in place of Table, for a relay that stands in for Debezium.
	Connector *debezium.Connector
	// The commands in fixes use these addresses, which hold no secret.
	Broker, RegistryURL string
}

// Status is how a check came out.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Warning Status = "warning" // events flow, at a risk
	Failed  Status = "failed"
)

// Check is one condition of one part.
type Check struct {
	Part   string `json:"part"`
	Status Status `json:"status"`
	preflight.Check
}

// Report is the checks of all parts, each part's together.
type Report struct {
	OK     bool    `json:"ok"` // none failed
	Checks []Check `json:"checks"`
}

// exam is one run.
type exam struct {
	Config
	sources *pipeline.Sources
	part    string
	checks  []Check
	show    func(Check)

	// What earlier parts tell the later ones.
	contracts []*contract.Contract
	topics    []string
	positions map[string][]inbox.Position // by consumer
}

// Run checks the parts that sources has, and calls show with each check as it is made.
func Run(ctx context.Context, sources *pipeline.Sources, config Config, show func(Check)) Report {
	e := &exam{Config: config, sources: sources, show: show, positions: map[string][]inbox.Position{}}
	if e.Connector != nil {
		e.part = "connector"
		e.settings()
	}
	for _, pool := range sources.Databases {
		e.part = "database " + pipeline.NameDatabase(pool).Name
		e.database(ctx, pool)
	}
	if sources.ContractsDir != "" {
		e.part = "contracts"
		e.folder()
	}
	if sources.Registry != nil {
		e.part = "registry"
		e.registry(ctx)
	}
	if sources.Kafka != nil {
		e.part = "Kafka"
		e.kafka(ctx)
	}
	return Report{!slices.ContainsFunc(e.checks, func(c Check) bool { return c.Status == Failed }), e.checks}
}

// add records checks, each with the given status unless it holds.
func (e *exam) add(otherwise Status, checks preflight.Checks) {
	for _, check := range checks {
		status := OK
		if check.Problem != "" {
			status = otherwise
		}
		made := Check{e.part, status, check}
		e.checks = append(e.checks, made)
		e.show(made)
	}
}

func (e *exam) expect(otherwise Status, name string, holds bool, problem, fix string) bool {
	var checks preflight.Checks
	checks.Require(name, holds, problem, fix)
	e.add(otherwise, checks)
	return holds
}

// succeed records whether a step could be carried out.
func (e *exam) succeed(name string, err error, fix string) bool {
	if err == nil {
		return e.expect(Failed, name, true, "", "")
	}
	return e.expect(Failed, name, false, err.Error(), fix)
}

// step runs queries that must answer in time. Only their failure is a finding of its own.
func (e *exam) step(ctx context.Context, name string, run func(context.Context) error) {
	if err := e.sources.Within(ctx, run); err != nil {
		e.succeed(name, err, "mend that and any failure above, or give a longer --timeout, and check again")
	}
}
