// Package tail reads a topic for a person: each record as one line of JSON, with its signature's verdict.
package tail

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/broker"
)

const listTimeout = 15 * time.Second

// A Range is the part of a topic to read.
type Range struct {
	Topic  string
	Since  time.Time // zero for the start of the log
	Follow bool      // go on past what is there now
}

// Read gives the committed records of a range to visit, each partition's in order, until visit returns
// false or ctx ends. It joins no group and stores no offset.
func Read(ctx context.Context, options []kgo.Opt, span Range, visit func(*kgo.Record) (bool, error)) error {
	// A transaction's marker may be the last thing in a partition.
	client, err := kgo.NewClient(append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxBytes(4<<20))...)
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := assign(ctx, client, span)
	if err != nil {
		return fmt.Errorf("find topic %q (check its name and --brokers): %w", span.Topic, broker.Explain(err))
	}
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", span.Topic, broker.Explain(err))
		}
		for r := range fetches.RecordsAll() {
			end, wanted := ends[r.Partition]
			if !span.Follow && r.Offset+1 >= end {
				delete(ends, r.Partition)
			}
			if !wanted || r.Attrs.IsControl() {
				continue
			}
			if more, err := visit(r); !more || err != nil {
				return err
			}
		}
	}
	return nil
}

// assign starts reading the partitions that have something to give, and returns where each ends now.
func assign(ctx context.Context, client *kgo.Client, span Range) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	last, err := checked(admin.ListCommittedOffsets(ctx, span.Topic))
	if err != nil {
		return nil, err
	}
	var first kadm.ListedOffsets
	if span.Since.IsZero() {
		first, err = checked(admin.ListStartOffsets(ctx, span.Topic))
	} else {
		first, err = checked(admin.ListOffsetsAfterMilli(ctx, max(0, span.Since.UnixMilli()), span.Topic))
	}
	if err != nil {
		return nil, err
	}
	starts, ends := map[int32]kgo.Offset{}, map[int32]int64{}
	for partition, start := range first[span.Topic] {
		if end := last[span.Topic][partition].Offset; span.Follow || start.Offset < end {
			starts[partition], ends[partition] = kgo.NewOffset().At(start.Offset), end
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{span.Topic: starts})
	return ends, nil
}

func checked(offsets kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	if err != nil {
		return nil, err
	}
	return offsets, offsets.Error()
}
