package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

const loadKeys = 4

const partitionedOutbox = `
	CREATE TABLE outbox (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb, PRIMARY KEY (id, aggregateid))
		PARTITION BY LIST (aggregateid);
	CREATE TABLE outbox_1 PARTITION OF outbox FOR VALUES IN ('0', '1');
	CREATE TABLE outbox_2 PARTITION OF outbox FOR VALUES IN ('2', '3');`

// load is writers that each count upwards under one key. They delete each row as they insert it, so
// that only the slot can deliver it.
type load struct {
	stop      func()
	committed [loadKeys]int
}

func startLoad(l *legacy) *load {
	ctx, cancel := context.WithCancel(context.Background())
	var writers sync.WaitGroup
	ld := &load{stop: func() { cancel(); writers.Wait() }}
	l.t.Cleanup(ld.stop)
	for key := range loadKeys {
		writers.Go(func() {
			for pace := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-pace {
				sql := fmt.Sprintf(`INSERT INTO outbox VALUES (gen_random_uuid(), '%s', '%d', 'Counted', '%d');
					DELETE FROM outbox WHERE aggregateid = '%[2]d'`, l.tag, key, ld.committed[key]+1)
				if _, err := l.db.Exec(context.WithoutCancel(ctx), sql); err != nil {
					l.t.Error(err)
					return
				}
				ld.committed[key]++
			}
		})
	}
	return ld
}

// reached returns how far each key has counted with no gap, in the order of the partitions. Repeats are allowed.
func reached(records []*kgo.Record) (counts [loadKeys]int, problem string) {
	slices.SortFunc(records, func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) })
	partitions := map[int]int32{}
	for _, record := range records {
		key, _ := strconv.Atoi(string(record.Key))
		n, _ := strconv.Atoi(string(record.Value))
		if was, seen := partitions[key]; seen && was != record.Partition {
			return counts, fmt.Sprintf("key %d moved from partition %d to %d", key, was, record.Partition)
		}
		if partitions[key] = record.Partition; n > counts[key]+1 {
			return counts, fmt.Sprintf("key %d jumps from %d to %d", key, counts[key], n)
		}
		counts[key] = max(counts[key], n)
	}
	return counts, ""
}

// TestDebeziumHandsOverUnderLoad starts Postern beside a running Debezium, and then stops Debezium (No loss, Ordered).
func TestDebeziumHandsOverUnderLoad(t *testing.T) {
	run := rig.Name(t)
	services := map[string]*legacy{
		"a publication of all tables": newLegacy(t, run+"_all", defaultOutbox),
		"a publication of partitions": newLegacy(t, run+"_parts", partitionedOutbox,
			"table.include.list=public.outbox_.*", "publication.autocreate.mode=filtered"),
	}
	connect, topics := startConnect(t, slices.Collect(maps.Values(services))...), newTap(t, run)
	loads, relays := map[string]*load{}, map[string]*rig.Process{}
	for name, service := range services {
		awaitWhile(t, connect, "Debezium streams", service.streaming)
		loads[name], relays[name] = startLoad(service), rig.Start(t, service.relay())
	}
	for name, service := range services {
		relays[name].WaitFor(t, "the slot is in use")
		awaitWhile(t, connect, "Debezium has sent some", func() bool {
			theirs, _ := topics.records(service.tag)
			return len(theirs) > 500
		})
	}
	connect.Terminate(t)
	for name, service := range services {
		t.Run(name, func(t *testing.T) {
			awaitWhile(t, relays[name], "Postern has sent some", func() bool {
				_, ours := topics.records(service.tag)
				return len(ours) > 1000
			})
			loads[name].stop()
			awaitWhile(t, relays[name], "every committed event has arrived", func() bool {
				theirs, ours := topics.records(service.tag)
				counts, problem := reached(append(theirs, ours...))
				if problem != "" {
					t.Fatal(problem)
				}
				return counts == loads[name].committed
			})
			theirs, ours := topics.records(service.tag)
			t.Logf("committed %v; Debezium sent %d and Postern %d", loads[name].committed, len(theirs), len(ours))
			if code := relays[name].Terminate(t); code != 0 || !strings.Contains(relays[name].Log(), "taking over the slot") {
				t.Errorf("the relay exited with %d, or did not take the slot over", code)
			}
		})
	}
}
