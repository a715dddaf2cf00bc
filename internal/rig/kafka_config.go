package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Log4j is a log4j2.properties that prints warnings to standard output.
const Log4j = `rootLogger=WARN, console
appender.console.type=Console
appender.console.name=console
appender.console.layout.type=PatternLayout
appender.console.layout.pattern=%d{ISO8601} %level %logger{1}: %message%n
`

func (k *Kafka) javaCommand(ctx context.Context, fullSpeed bool) (Command, error) {
	java, err := lookPath("java")
	if err != nil {
		return Command{}, err
	}
	jars, err := KafkaJars(ctx)
	if err != nil {
		return Command{}, err
	}
	logging := filepath.Join(k.dir, "log4j2.properties")
	args := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}
	if fullSpeed {
		args = []string{"-Xms1g", "-Xmx1g"}
	}
	args = append(args, "-Dlog4j2.configurationFile="+logging, "-cp", filepath.Join(jars, "*"))
	return Command{Path: java, Args: args}, os.WriteFile(logging, []byte(Log4j), 0o600)
}

// reserve gives each listener a port, and a proxy if it wants one.
func (b *Broker) reserve(listeners []Listener) error {
	b.ports, b.advertised, b.proxies = map[string]int{}, map[string]string{}, map[string]*Proxy{}
	for _, l := range listeners {
		port, err := Port()
		if err != nil {
			return err
		}
		b.ports[l.Name], b.advertised[l.Name] = port, loopback(port)
		if l.Proxied {
			proxy, err := startProxy(loopback(port))
			if err != nil {
				return err
			}
			b.proxies[l.Name], b.advertised[l.Name] = proxy, proxy.Addr()
		}
	}
	return nil
}

func (k *Kafka) properties(b *Broker, config KafkaConfig) string {
	var voters, bound, advertised, protocols []string
	for _, voter := range k.Brokers {
		voters = append(voters, fmt.Sprintf("%d@%s", voter.ID, voter.advertised[controllerListener]))
	}
	for _, l := range config.Listeners {
		bound = append(bound, l.Name+"://"+loopback(b.ports[l.Name]))
		advertised = append(advertised, l.Name+"://"+b.advertised[l.Name])
		protocols = append(protocols, l.Name+":"+l.Protocol)
	}
	copies := min(len(k.Brokers), 3)
	return strings.Join(append([]string{
		"process.roles=broker,controller",
		fmt.Sprint("node.id=", b.ID),
		"log.dirs=" + strings.TrimSuffix(b.file, ".properties"),
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"controller.listener.names=" + controllerListener,
		"inter.broker.listener.name=" + plainListener,
		"listeners=" + strings.Join(bound, ","),
		"advertised.listeners=" + strings.Join(advertised, ","),
		"listener.security.protocol.map=" + strings.Join(protocols, ","),
		"auto.create.topics.enable=false",
		fmt.Sprint("default.replication.factor=", copies),
		fmt.Sprint("offsets.topic.replication.factor=", copies),
		fmt.Sprint("transaction.state.log.replication.factor=", copies),
		fmt.Sprint("transaction.state.log.min.isr=", copies/2+1),
		"offsets.topic.num.partitions=2",
		"transaction.state.log.num.partitions=2",
		"group.initial.rebalance.delay.ms=0",
		"group.min.session.timeout.ms=500",
		"log.cleaner.dedupe.buffer.size=8388608",
	}, config.Properties...), "\n") + "\n"
}
