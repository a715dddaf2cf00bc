// Package debezium makes a relay stand in for Debezium's Postgres connector and outbox event router.
//
// Load reads the connector's own file, and Connector.Open gives the relay a mapping that sends the same
// topic, partition, key, value and headers. What it cannot reproduce it refuses at the start, and a row
// on which Debezium's task would stop is parked. The reference is Debezium 3.7 on Java 19 or later.
package debezium

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/textfile"
	"github.com/postern/postern/relay"
)

// Flags are those of the relay's that replace a part of the file, where they are given.
type Flags struct {
	Database          connect.Database
	Registry          connect.Registry
	NoRegister        bool
	Slot, Publication string
	Start             relay.Start
	Partitions        int32
}

// Connector is a connector's file, understood.
type Connector struct {
	// Findings has the verdict on each setting, by name.
	Findings []Finding
	// Where it reads.
	Database          connect.Database
	Slot, Publication string

	name, topicPrefix string
	start             relay.Start
	partitions        int32

	schemas, tables, columns, prefixes filter
	noTables                           bool
	types                              typeModes
	router
	key, value, header converter
	revision           string
}

// Load reads a connector's file: the body of a request to Connect, its bare config, or .properties.
// The error lists every setting that Postern refuses.
func Load(path string, flags Flags) (*Connector, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	c, err := parse(text, flags)
	if err != nil {
		return nil, fmt.Errorf("cannot stand in for the connector in %s:\n%w", path, err)
	}
	return c, nil
}

func parse(text []byte, flags Flags) (*Connector, error) {
	raw, err := parseFile(text)
	if err != nil {
		return nil, err
	}
	s := &settings{raw: raw, findings: map[string]Finding{}}
	if !s.has("connector.class") {
		return nil, errors.New("it has no connector.class; give the connector's JSON or .properties, " +
			"such as the answer to GET /connectors/NAME/config, with nothing before the opening brace")
	}
	if !isClass(s.text("connector.class", ""), "io.debezium.connector.postgresql.PostgresConnector", "Connector") {
		s.refuse("connector.class", "Postern replaces only Debezium's PostgresConnector")
	}
	c := &Connector{
		topicPrefix: s.text(s.either("topic.prefix", "database.server.name"), ""),
		Slot:        cmp.Or(flags.Slot, s.text("slot.name", "debezium")),
		Publication: cmp.Or(flags.Publication, s.text("publication.name", "dbz_publication")),
		start:       cmp.Or(flags.Start, readSnapshotMode(s)),
		partitions:  cmp.Or(flags.Partitions, readPartitions(s)),
		noTables:    s.choice("publication.autocreate.mode", "all_tables", "filtered", "disabled", "no_tables") == "no_tables",
		schemas:     readFilter(s, "schema"), tables: readFilter(s, "table"), columns: readFilter(s, "column"),
		types: readTypeModes(s), router: readTransforms(s),
	}
	c.name = cmp.Or(s.text("name", ""), c.topicPrefix, "debezium")
	if c.messages {
		c.prefixes = readFilter(s, "message.prefix")
		if !c.routes("message") {
			s.refuse("predicates", "the router's predicate leaves out logical messages, which Postern cannot send unrouted")
		}
	}
	c.readConverters(s, flags.Registry)
	c.key.noRegister = c.key.noRegister || flags.NoRegister
	s.replace("slot.name", flags.Slot != "")
	s.replace("publication.name", flags.Publication != "")
	s.replace("snapshot.mode", flags.Start != "")
	s.replace("topic.creation.default.partitions", flags.Partitions != 0)
	judgeSwitches(s)
	c.revision = digest(s)
	c.Database = readDatabase(s, flags.Database)
	c.Findings, err = s.report()
	return c, err
}

// isClass accepts a plugin's full name, its simple name, and that without its suffix, as Connect does.
func isClass(given, class, suffix string) bool {
	return given == class || given == simpleName(class) || given+suffix == simpleName(class)
}

// digest covers what has been read, less the logins. The relay retries parked rows when it changes.
func digest(s *settings) string {
	var lines []string
	for name := range s.findings {
		if !strings.Contains(name, "schema.registry") && !strings.Contains(name, "basic.auth") {
			lines = append(lines, name+"="+s.raw[name])
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

func readSnapshotMode(s *settings) relay.Start {
	const name = "snapshot.mode"
	switch s.choice(name, "initial", "when_needed", "exported", "always", "no_data", "never") {
	case "no_data", "never":
		return relay.StartNow
	case "always":
		s.judge(name, NotHonoured, "Postern sends the table's rows only when it creates the slot")
	}
	return relay.StartBeginning
}

func readPartitions(s *settings) int32 {
	const name = "topic.creation.default.partitions"
	count, err := strconv.ParseInt(s.text(name, "-1"), 10, 32)
	if err != nil || count < 1 && count != -1 {
		s.refuse(name, "it must be a positive number, or -1")
	}
	for _, group := range s.list("topic.creation.groups") {
		if own := "topic.creation." + group + ".partitions"; group != "default" && s.has(own) {
			s.refuse(own, "Postern gives all new topics one partition count; create this group's topics, and remove the setting")
		}
	}
	return int32(count)
}

func readDatabase(s *settings, flags connect.Database) connect.Database {
	if s.replace("database.", flags.URL != "") {
		return flags
	}
	query := url.Values{
		"host": {strings.Trim(s.required("database.hostname"), "[]")}, "port": {s.text("database.port", "5432")},
		"user": {s.required("database.user")}, "dbname": {s.required("database.dbname")},
	}
	if name := s.either("database.sslmode", "driver.sslmode"); s.has(name) {
		query.Set("sslmode", s.choice(name, "prefer", "disable", "allow", "require", "verify-ca", "verify-full"))
	}
	if _, err := strconv.ParseUint(query.Get("port"), 10, 16); err != nil {
		s.refuse("database.port", "it must be a whole number up to 65535")
	}
	if !s.replace("database.password", flags.PasswordFile != "") && s.has("database.password") {
		query.Set("password", s.exact("database.password"))
	}
	for _, name := range []string{"sslrootcert", "sslcert", "sslkey", "sslpassword"} {
		if value := s.text(s.either("database."+name, "driver."+name), ""); value != "" {
			query.Set(name, value)
		}
	}
	flags.URL = "postgres:///?" + strings.ReplaceAll(query.Encode(), "+", "%20")
	return flags
}
