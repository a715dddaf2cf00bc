package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/inbox"
	"github.com/postern/postern/internal/subjects"
)

// ErrGap is in the error of [Consumer.Run] when Kafka no longer has the records that come next. To
// pass them by is an operator's decision, made with `postern consumer reset`.
var ErrGap = errors.New("events may be missing")

// KafkaConfig says how to reach Kafka and its schema registry.
type KafkaConfig struct {
	Brokers  []string // host:port
	Registry string   // its URL; not needed for raw records that are not Avro
	// Topics, if set, are read instead of those that the handlers and subscriptions name.
	Topics []string

	// Options go to franz-go: TLS, SASL, timeouts, fetch sizes. The group, the topics, the commits and
	// the reset policy are the consumer's own.
	Options         []kgo.Opt
	RegistryOptions []sr.ClientOpt
}

// Run consumes until ctx is done, then finishes its open transactions and returns nil. It waits out
// any outage; see [Stats]. It returns an error only for a wrong configuration or for [ErrGap].
//
// A new consumer starts at the earliest record.
func (c *Consumer) Run(ctx context.Context, kafka KafkaConfig) error {
	check, err := c.connect(&kafka)
	if err != nil {
		return fmt.Errorf("consumer %s: %w", c.config.Name, err)
	}
	if check.registry != nil {
		defer check.registry.Close()
	}
	return c.run(ctx, check, func(ctx context.Context) error {
		for {
			err := runSession(ctx, check, kafka)
			if !errors.Is(err, inbox.ErrMoved) {
				return err
			}
			c.log.Warn("joining the group again, to go on from the offsets in the database", "reason", err)
		}
	})
}

// connect checks kafka, fills in its topics and makes the registry's client.
func (c *Consumer) connect(kafka *KafkaConfig) (check checker, err error) {
	check.Consumer = c
	hasRegistry := kafka.Registry != "" || len(kafka.RegistryOptions) > 0
	switch {
	case len(kafka.Brokers) == 0 && len(kafka.Options) == 0:
		return check, errors.New("KafkaConfig.Brokers is empty; a consumer that takes only callbacks calls Maintain")
	case len(c.routes.typed) > 0 && !hasRegistry:
		return check, errors.New("KafkaConfig.Registry is empty, and typed handlers need the schema registry")
	}
	if len(kafka.Topics) == 0 {
		if kafka.Topics, err = c.routes.subscribed(); err != nil {
			return check, err
		}
	}
	if len(kafka.Topics) == 0 || !c.routes.hasHandler() {
		return check, errors.New("there is nothing to consume; register the handlers before Run")
	}
	if hasRegistry {
		options := kafka.RegistryOptions
		if kafka.Registry != "" {
			options = append(slices.Clip(options), sr.URLs(kafka.Registry))
		}
		check.registry, err = subjects.New(options...)
	}
	return check, err
}

// client returns a client with the defaults, then the user's options, then those that they may not change.
func (k KafkaConfig) client(fixed ...kgo.Opt) (*kgo.Client, error) {
	defaults := []kgo.Opt{
		kgo.FetchMaxBytes(2 << 20), kgo.FetchMaxPartitionBytes(256 << 10),
		kgo.FetchMaxWait(time.Second), kgo.MetadataMinAge(watchEvery / 2),
		// A killed member's partitions move soon. A mistaken eviction is harmless, since the database fences.
		kgo.SessionTimeout(10 * time.Second), kgo.HeartbeatInterval(time.Second),
	}
	if len(k.Brokers) > 0 {
		defaults = append(defaults, kgo.SeedBrokers(k.Brokers...))
	}
	// Markers are kept so that a position reaches the end of a transactional topic.
	always := []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords()}
	client, err := kgo.NewClient(slices.Concat(defaults, k.Options, always, fixed)...)
	if err != nil {
		return nil, fmt.Errorf("KafkaConfig: %w", err)
	}
	return client, nil
}
