package debezium

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/rig"
)

const (
	option = "transforms.outbox."
	asJSON = "org.apache.kafka.connect.json.JsonConverter"

	usual = `name=orders
connector.class=io.debezium.connector.postgresql.PostgresConnector
plugin.name=pgoutput
database.hostname=db
database.port=5433
database.user=orders
database.password=s3cret p@ss/+&
database.dbname=shop
transforms=outbox
transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
`
)

func parseWith(settings ...string) (*Connector, error) {
	return parse([]byte(usual+strings.Join(settings, "\n")), Flags{})
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	rig.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func password(t *testing.T, c *Connector) string {
	config, err := c.Database.Config()
	rig.Check(t, err)
	if got := fmt.Sprint(config.ConnConfig.Host, config.ConnConfig.Port, config.ConnConfig.User, config.ConnConfig.Database); got != "db5433ordersshop" {
		t.Errorf("the database is %s", got)
	}
	return config.ConnConfig.Password
}

func TestEveryFormOfTheFileReadsAlike(t *testing.T) {
	want, err := parseWith()
	rig.Check(t, err)
	values, _ := parseFile([]byte(usual))
	bare, _ := json.MarshalIndent(values, "", "  ")
	delete(values, "name")
	config, _ := json.Marshal(values)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(string(bare))
	for form, text := range map[string]string{
		"bare JSON":         string(bare),
		"a request's body":  `{"name": "orders", "tasks": [], "config": ` + strings.Replace(string(config), `"5433"`, `5433, "unset": null`, 1) + "}",
		"UTF-16":            utf16,
		"Windows' newlines": "\ufeff# a comment\r\n" + strings.NewReplacer("\n", "\r\n", "transforms=", "transforms : \\\r\n   ").Replace(usual),
	} {
		got, err := Load(writeFile(t, "connector", text), Flags{})
		rig.Check(t, err)
		if diff := cmp.Diff(want.Findings, got.Findings); diff != "" || got.revision != want.revision || password(t, got) != "s3cret p@ss/+&" {
			t.Errorf("%s reads otherwise:\n%s", form, diff)
		}
	}
}

func TestTheTLSModeMayHaveCapitals(t *testing.T) {
	c, err := parseWith("database.sslmode=Verify-Full")
	rig.Check(t, err)
	config, err := c.Database.Config()
	if rig.Check(t, err); config.ConnConfig.TLSConfig.InsecureSkipVerify || len(config.ConnConfig.Fallbacks) > 0 {
		t.Error("the server is not verified")
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"a\": \"s3cret\"\n\"b\": 1}": "line 3 is not valid JSON", `{"a": "s3cret`: "line 1", `[{"config": {}}]`: "one connector's settings",
		`{"config": "s3cret"}`: "one connector's settings", `{"config": null}`: "no connector.class", `{"a": ["s3cret"]}`: `"a" must be a string`,
		"{\"a\": \"\xe9\"}": "not UTF-8", "a\x00=\x00": "UTF-16", "": "no connector.class", "kind: KafkaConnector": "no connector.class",
		"a=s3cret\\uZZ": "line 1", "# ours\n{\"a\": \"s3cret\"}": "line 1 is not valid JSON",
	} {
		if _, err := parse([]byte(text), Flags{}); err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(want)) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gives %v, want %q and no secret", text, err, want)
		}
	}
}

func TestConfigProviders(t *testing.T) {
	t.Setenv("DB_PASSWORD", "from env")
	file, secret := writeFile(t, "db.properties", "password = from fíle\n"), writeFile(t, "password", "from dir")
	for value, want := range map[string]string{
		"${env:DB_PASSWORD}!": "from env!", "${file:" + file + ":password}": "from fíle", "${dir:" + filepath.Dir(secret) + ":password}": "from dir",
		"${mine:DB_PASSWORD}": "from env", "${no provider}": "${no provider}",
	} {
		c, err := parseWith("database.password="+value, "config.providers.mine.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider")
		rig.Check(t, err)
		if got := password(t, c); got != want {
			t.Errorf("%s gives %q, want %q", value, got, want)
		}
	}
	if _, err := parse([]byte(usual+"database.password=${vault:a:b}"), Flags{Database: connect.Database{URL: "postgres://db/shop"}}); err != nil {
		t.Errorf("a provider that a flag replaces is refused: %v", err)
	}
}

func TestWhatWouldChangeTheBytesIsRefused(t *testing.T) {
	t.Setenv("SECRET", "s3cret")
	tablesOnly := strings.Join(messages, "\n") + "\n" + option + "predicate=p\npredicates.p.type=TopicNameMatches\npredicates.p.pattern=.*outbox"
	for setting, want := range map[string]string{
		tablesOnly:       "leaves out logical messages",
		"key.converter=": "Copy the worker's key.converter",
		"value.converter=io.confluent.connect.avro.AvroConverter":    "only for string keys",
		"key.converter=io.confluent.connect.avro.AvroConverter":      "schema.registry.url",
		"header.converter=com.example.Mine":                          "com.example.Mine",
		"value.converter.converter.encoding=UTF-16":                  "utf-8",
		"connector.class=io.debezium.connector.mysql.MySqlConnector": "only Debezium's PostgresConnector",
		"transforms=": "it has no io.debezium.transforms.outbox.EventRouter",
		"transforms=outbox,after\ntransforms.after.type=RegexRouter":       "nothing after it",
		option + "predicate=p\npredicates.p.type=HasHeaderKey":             "TopicNameMatches",
		option + "table.fields.additional.placement=type":                  "column:placement",
		option + "table.fields.additional.placement=type:body":             "header, envelope or partition",
		option + "table.fields.additional.placement=type:envelope:payload": "two fields",
		option + "table.field.event.key=":                                  "name a column",
		option + "table.expand.json.payload=yes":                           "false, true",
		option + "route.topic.replacement=${topic}":                        "no group ${topic}",
		option + "route.topic.regex=(?<routedByValue>a(?!b))":              "look-around",
		"snapshot.mode=initial_only":                                       "no_data",
		"snapshot.mode=${env:SECRET}":                                      "${env:SECRET}",
		"column.mask.with.5.chars=public.outbox.payload":                   "changes values",
		"producer.override.partitioner.class=com.example.Mine":             "partitions",
		"skipped.operations=u, c":                                          "skips inserts",
		"database.port=5432.0":                                             "whole number",
		"database.sslmode=on":                                              "verify-full",
		"database.hostname=":                                               "missing",
		"database.password=${vault:db:password}":                           `"vault"`,
		"database.password=${env:POSTERN_TEST_UNSET}":                      "no variable",
		"topic.creation.groups=big\ntopic.creation.big.partitions=9":       "one partition count",
		"topic.creation.default.partitions=0":                              "positive",
	} {
		if _, err := parseWith(setting); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gives %v, want %q and no secret", setting, err, want)
		}
	}
}

func TestEverySettingGetsAVerdict(t *testing.T) {
	want := map[string]Verdict{
		"slot.name=orders": Used, "table.whitelist=public.outbox": Used, option + "table.field.event.id=uid": Used,
		"max.batch.size=10": Ignored, "producer.override.linger.ms=1": Ignored, "converters=": Ignored,
		"heartbeat.interval.ms=1000": NotHonoured, "exactly.once.support=required": NotHonoured, "snapshot.mode=always": NotHonoured,
		"plugin.name=decoderbufs": NotHonoured, option + "route.by.feild=x": NotHonoured, "producer.override.sasl.jaas.config=s3cret": NotHonoured,
		"database.password=s3cretñ": NotHonoured, "database.password=s3cret\xf1": Used, `database.password=s3cret\u00f1`: Used,
	}
	for setting, verdict := range want {
		c, err := parseWith(setting)
		rig.Check(t, err)
		got := map[string]Verdict{}
		for _, finding := range c.Findings {
			got[finding.Setting] = finding.Verdict
		}
		name, _, _ := strings.Cut(setting, "=")
		if found, judged := got[name]; !judged || found != verdict || strings.Contains(fmt.Sprint(c.Findings), "s3cret") {
			t.Errorf("%s is judged %v, want %v and no secret", setting, found, verdict)
		}
	}
}

func TestJavaExpressions(t *testing.T) {
	for _, pattern := range []string{`[a-z&&[^b]]`, `[a[b]]`, `[[:alpha:]]`, `\p{Lower}`, `\v`, `\ba`, `(a)\1`, `\012`, `(?U)a+`, `(?m)a`, `a*+`, `(a*)*`, `(?i)é`, `(`} {
		if _, err := compileJava(pattern); err == nil {
			t.Errorf("%s is accepted", pattern)
		}
	}
	for _, each := range [][4]string{
		{`(?<routedByValue>.*)`, `a.${routedByValue}`, "Order", "a.Order"},
		{`(.*)`, `$1x$10\$\\`, "a", `axa0$\`},
		{`a|ab`, `x`, "ab", "xb"},
		{`(.*?)`, `[$1]`, "ab", "[]ab"},
		{`a`, `x`, "ab", "ab"},
		{`(a)(b)?`, `$0$2`, "a", "a"},
		{`\Q[&&\E[]a]\[&&`, `x`, "[&&][&&", "x"},
	} {
		s := &settings{raw: map[string]string{"regex": each[0], "replacement": each[1]}, findings: map[string]Finding{}}
		r := readRenamer(s, "regex", "replacement")
		_, err := s.report()
		rig.Check(t, err)
		if got := r.rename(each[2]); got != each[3] {
			t.Errorf("%q gives %q", each, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(option + `route.topic.regex=(?<routedByValue>[a-z]+)\\Q.`)
	f.Add(option + "table.fields.additional.placement=a:header:b\ntable.include.list=a\\\\,b,c")
	f.Add(option + `route.topic.replacement=$12\\x${a}`)
	f.Fuzz(func(t *testing.T, settings string) {
		if strings.Contains(settings, "\\u") || reference.MatchString(strings.ReplaceAll(settings, `\`, "")) {
			t.Skip("it could name any file")
		}
		if c, err := parseWith(settings); err == nil {
			c.renamer.rename("Order")
		}
	})
}
