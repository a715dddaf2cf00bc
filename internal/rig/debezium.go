package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// DebeziumVersion is the release of Debezium that Postern is compared with.
const DebeziumVersion = "3.7.1.Final"

// quietRouter drops the warning for each payload that is not expanded, which would bury an error.
const quietRouter = "logger.router=ERROR\nlogger.router.name=io.debezium.transforms.outbox\n"

// DebeziumConfig describes one standalone Kafka Connect worker with Debezium's Postgres connector.
// Properties are lines of a .properties file, and the last value of a name wins.
type DebeziumConfig struct {
	Dir        string // holds the worker's files and offsets, so a second start there goes on from the first
	Brokers    []string
	Connectors [][]string // each one's properties
	Worker     []string   // over the defaults, in which keys and values go through StringConverter
	JVM        []string   // flags; by default those that start quickest, which are not for benchmarks
}

// StartDebezium starts the worker and returns at once. A connector streams when its slot is active.
// Brokers of StartKafka create no topic unasked: create them, or set topic.creation.default.*.
func StartDebezium(ctx context.Context, config DebeziumConfig) (*Process, error) {
	java, err := lookPath("java")
	if err != nil {
		return nil, err
	}
	kafka, err := KafkaJars(ctx)
	if err != nil {
		return nil, err
	}
	plugin, err := fetchJars(ctx, "io.debezium:debezium-connector-postgres:"+DebeziumVersion,
		"io.debezium:debezium-connect-plugins:"+DebeziumVersion, "!org.apache.kafka", "!org.slf4j")
	if err != nil {
		return nil, err
	}
	// Connect takes each folder on its plugin path as one plugin.
	plugins := filepath.Join(config.Dir, "plugins")
	if err := os.RemoveAll(plugins); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(plugins, 0o755); err != nil {
		return nil, err
	}
	if err := os.Symlink(plugin, filepath.Join(plugins, "debezium")); err != nil {
		return nil, err
	}
	logging := filepath.Join(config.Dir, "log4j2.properties")
	if err := os.WriteFile(logging, []byte(Log4j+quietRouter), 0o600); err != nil {
		return nil, err
	}
	if config.JVM == nil {
		config.JVM = []string{"-Xmx768m", "-Dfile.encoding=UTF-8", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}
	}
	args := append(slices.Clone(config.JVM), "-Dlog4j2.configurationFile="+logging, "-cp", filepath.Join(kafka, "*"),
		"org.apache.kafka.connect.cli.ConnectStandalone")
	worker := append([]string{
		"bootstrap.servers=" + strings.Join(config.Brokers, ","),
		"listeners=http://127.0.0.1:0",
		"plugin.path=" + plugins,
		"plugin.discovery=service_load",
		"offset.storage.file.filename=" + filepath.Join(config.Dir, "offsets"),
		"key.converter=org.apache.kafka.connect.storage.StringConverter",
		"value.converter=org.apache.kafka.connect.storage.StringConverter",
	}, config.Worker...)
	for i, lines := range append([][]string{worker}, config.Connectors...) {
		file := filepath.Join(config.Dir, fmt.Sprintf("%d.properties", i))
		if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
			return nil, err
		}
		args = append(args, file)
	}
	return Spawn(Command{Path: java, Args: args})
}
