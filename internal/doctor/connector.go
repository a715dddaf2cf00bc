package doctor

import "github.com/postern/postern/internal/debezium"

// settings reports on a connector that has loaded, and so has no setting that would change the bytes.
func (e *exam) settings() {
	e.succeed("settings give the same bytes", nil, "")
	for _, finding := range e.Connector.Findings {
		if finding.Verdict == debezium.NotHonoured {
			e.expect(Warning, finding.Setting, false, finding.Why, "make sure that nothing relies on it")
		}
	}
	e.expect(Warning, "Postern's tables left out", !e.Connector.Captures("postern", "relays"),
		"a running Debezium would capture the tables that the relay makes, and fail",
		"stop the connector before the relay starts, or give it a table.include.list")
}
