package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// KafkaVersion is the release of Apache Kafka that tests run.
const KafkaVersion = "4.4.0"

// KafkaJars returns the folder of the jars of Apache Kafka, its tools and Kafka Connect.
func KafkaJars(ctx context.Context) (string, error) {
	return fetchJars(ctx,
		"org.apache.kafka:kafka_2.13:"+KafkaVersion,
		"org.apache.kafka:kafka-tools:"+KafkaVersion,
		"org.apache.kafka:connect-runtime:"+KafkaVersion,
		"org.apache.logging.log4j:log4j-slf4j-impl:2.25.5")
}

// KafkaConfig describes a private Apache Kafka. The zero value is one small broker.
type KafkaConfig struct {
	Brokers    int        // each is a KRaft controller too
	Properties []string   // "name=value"; they override the defaults
	Listeners  []Listener // beside the plain one
	Format     []string   // more arguments of `kafka-storage format`, such as --add-scram
	FullSpeed  bool       // the optimising compiler and a 1 GB heap, for benchmarks
}

// Listener is one more way into every broker.
type Listener struct {
	Name     string // in capitals
	Protocol string // PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL
	Proxied  bool   // clients are led through a Proxy, which Broker.Proxy returns
}

// Kafka is a private Apache Kafka in KRaft mode. It creates no topic unasked.
type Kafka struct {
	Brokers []*Broker
	dir     string
}

// Broker is one node. Kill, Signal and Log come from the Process of its last Start.
type Broker struct {
	*Process
	ID int32

	java       Command // up to the main class
	file       string
	ports      map[string]int    // bound, by listener
	advertised map[string]string // by listener
	proxies    map[string]*Proxy
}

const plainListener, controllerListener = "PLAINTEXT", "CONTROLLER"

// StartKafka makes a cluster and waits until it serves consumer groups. Close removes it.
func StartKafka(ctx context.Context, config KafkaConfig) (*Kafka, error) {
	dir, err := os.MkdirTemp("", "rig-kafka-")
	if err != nil {
		return nil, err
	}
	k := &Kafka{dir: dir}
	if err := k.start(ctx, config); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

// NewKafka starts a cluster that lasts as long as the test.
func NewKafka(t testing.TB, config KafkaConfig) *Kafka {
	t.Helper()
	k, err := StartKafka(t.Context(), config)
	Check(t, err)
	t.Cleanup(func() {
		Check(t, k.Close())
		for _, b := range k.Brokers {
			if t.Failed() {
				t.Logf("log of broker %d:\n%s", b.ID, b.LogTail())
			}
		}
	})
	return k
}

func (k *Kafka) start(ctx context.Context, config KafkaConfig) error {
	java, err := k.javaCommand(ctx, config.FullSpeed)
	if err != nil {
		return err
	}
	config.Listeners = append([]Listener{
		{Name: controllerListener, Protocol: "PLAINTEXT"}, {Name: plainListener, Protocol: "PLAINTEXT"},
	}, config.Listeners...)
	for id := range int32(max(config.Brokers, 1)) {
		b := &Broker{ID: id + 1, java: java, file: filepath.Join(k.dir, fmt.Sprintf("%d.properties", id+1))}
		k.Brokers = append(k.Brokers, b)
		if err := b.reserve(config.Listeners); err != nil {
			return err
		}
	}
	// Together, since no node is ready before a majority is up.
	group, groupCtx := errgroup.WithContext(ctx)
	for _, b := range k.Brokers {
		group.Go(func() error {
			if err := os.WriteFile(b.file, []byte(k.properties(b, config)), 0o600); err != nil {
				return err
			}
			format := []string{"kafka.tools.StorageTool", "format", "--cluster-id", "cG9zdGVybi10ZXN0LXJpZw", "--config", b.file}
			if _, err := Exec(groupCtx, b.command(append(format, config.Format...)...)); err != nil {
				return err
			}
			return b.Start(groupCtx)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// The first question about a group makes the offsets topic, which no test should have to wait for.
	return k.Brokers[0].await(ctx, "groups have a coordinator", func(ctx context.Context, admin *kadm.Client) bool {
		_, err := admin.FetchOffsets(ctx, "rig")
		return err == nil || errors.Is(err, kerr.GroupIDNotFound) || errors.As(err, new(*kadm.AuthError))
	})
}

// Addrs returns every broker's plain address.
func (k *Kafka) Addrs() []string { return k.ListenerAddrs(plainListener) }

// ListenerAddrs returns every broker's address on the named listener.
func (k *Kafka) ListenerAddrs(listener string) []string {
	addrs := make([]string, len(k.Brokers))
	for i, b := range k.Brokers {
		addrs[i] = b.advertised[listener]
	}
	return addrs
}

// Close kills the brokers and removes their files.
func (k *Kafka) Close() error {
	for _, b := range k.Brokers {
		if b.Process != nil {
			b.Kill()
		}
		for _, proxy := range b.proxies {
			proxy.Close()
		}
	}
	return os.RemoveAll(k.dir)
}

// Start runs a broker that has ended, on its old ports and data, and waits until the cluster lists it.
func (b *Broker) Start(ctx context.Context) error {
	process, err := Spawn(b.command("kafka.Kafka", b.file))
	if err != nil {
		return err
	}
	b.Process = process
	return b.await(ctx, fmt.Sprintf("broker %d is up", b.ID), func(ctx context.Context, admin *kadm.Client) bool {
		brokers, err := admin.ListBrokers(ctx)
		return err == nil && slices.Contains(brokers.NodeIDs(), b.ID)
	})
}

// Restart kills the broker and starts it again.
func (b *Broker) Restart(ctx context.Context) error {
	b.Kill()
	return b.Start(ctx)
}

// Proxy returns what stands before a Proxied listener.
func (b *Broker) Proxy(listener string) *Proxy { return b.proxies[listener] }

func (b *Broker) command(args ...string) Command {
	return Command{Path: b.java.Path, Args: slices.Concat(b.java.Args, args)}
}

func (b *Broker) await(ctx context.Context, what string, cond func(context.Context, *kadm.Client) bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*Patience)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.advertised[plainListener]), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	return b.Until(ctx, what, func() bool { return cond(ctx, kadm.NewClient(client)) })
}

// Topic creates a topic with a new name on the shared Kafka.
func Topic(t testing.TB, partitions int32) string {
	t.Helper()
	name, admin := Name(t), kadm.NewClient(Client(t, Brokers(t)))
	_, err := admin.CreateTopic(t.Context(), partitions, -1, nil, name)
	Check(t, err)
	Eventually(t, "topic "+name+" has its leaders", func() bool {
		ends, err := admin.ListEndOffsets(t.Context(), name)
		return err == nil && ends.Error() == nil && len(ends[name]) == int(partitions)
	})
	return name
}

// Client returns a Kafka client that the end of the test closes.
func Client(t testing.TB, brokers []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(50 * time.Millisecond)}
	client, err := kgo.NewClient(append(defaults, options...)...)
	Check(t, err)
	t.Cleanup(client.Close)
	return client
}
