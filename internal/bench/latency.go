package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// readings is what each round measured of one thing, by contender.
type readings struct {
	name, format string
	values       map[string][]float64
}

// latencies has the contenders take turns, each started afresh, since Debezium tuned for latency is never idle.
func (w *world) latencies() {
	w.warmBroker()
	var rows []readings
	kinds := []string{debeziumLatency, posternSigned, noRelay}
	for range w.Runs {
		for _, kind := range kinds {
			if !chosen(w.Relays, kind) {
				continue
			}
			w.latencyRound(kind, func(name, format string, value float64) {
				i := slices.IndexFunc(rows, func(r readings) bool { return r.name == name })
				if i < 0 {
					i, rows = len(rows), append(rows, readings{name, format, map[string][]float64{}})
				}
				rows[i].values[kind] = append(rows[i].values[kind], value)
				w.log.Info("measured", "relay", kind, "what", name, "value", fmt.Sprintf(format, value))
			})
		}
	}
	w.table("Insert to reader, idling and starting", "", debeziumLatency, posternSigned, "Ratio", "limit: "+noRelay)
	for _, r := range rows {
		cell := func(kind string) string {
			if r.values[kind] == nil {
				return ""
			}
			return fmt.Sprintf(r.format, median(r.values[kind]))
		}
		var share string
		if peer, own := r.values[debeziumLatency], r.values[posternSigned]; peer != nil && own != nil {
			share = fmt.Sprintf("%.3f", median(own)/median(peer))
		}
		w.row(r.name, cell(debeziumLatency), cell(posternSigned), share, cell(noRelay))
	}
}

// warmBroker lets the broker compile its path for small requests, which keeps a core busy for most of a minute.
func (w *world) warmBroker() {
	defer w.scope()()
	c := w.contender(noRelay)
	c.newTopic(oneRow.partitions)
	c.steady(2000, w.scaled(120_000))
}

func (w *world) latencyRound(kind string, note func(name, format string, value float64)) {
	defer w.scope()()
	c := w.contender(kind)
	c.newTopic(oneRow.partitions)
	if kind != noRelay {
		c.start()
		c.write(oneRow, w.scaled(100_000)) // these two warm the relay
		c.awaitRecords(c.written)
		c.steady(2000, w.scaled(40_000))
	}
	for _, perSecond := range []int{100, 2000} {
		var delays []float64
		run := func() { delays = c.steady(perSecond, w.scaled(10*perSecond)) }
		if kind == noRelay {
			run()
		} else {
			note(fmt.Sprintf("Relay CPU at %d/s", perSecond), "%.1f%%", c.cpuShare(run))
		}
		note(fmt.Sprintf("p50 at %d/s", perSecond), "%.2f ms", percentile(delays, 0.5))
		note(fmt.Sprintf("p99 at %d/s", perSecond), "%.2f ms", percentile(delays, 0.99))
	}
	if kind != noRelay {
		w.sleep(2 * time.Second)
		note("Idle CPU", "%.2f%%", c.cpuShare(func() { w.sleep(time.Duration(w.scaled(5000)) * time.Millisecond) }))
		note("Process start to first record", "%.2f s", c.restart())
	}
}

// cpuShare is the relay's use of one core while work runs, in percent.
func (c *contender) cpuShare(work func()) float64 {
	cpu, began := cpuTime(c.process.PID()), time.Now()
	work()
	return 100 * float64(cpuTime(c.process.PID())-cpu) / float64(time.Since(began))
}

// steady commits one-row transactions on a schedule. It returns each one's milliseconds from just
// before its INSERT until a reader holds the record.
func (c *contender) steady(perSecond, events int) []float64 {
	defer c.scope()()
	from, _ := c.ends()
	reader := c.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: from}))
	committed := c.afterCommit()
	c.write(oneRow, 1) // once this is read, the reader's connections are open
	committed(c.written)
	check(reader.PollFetches(c.ctx).Err())

	first, began := c.written+1, time.Now()
	c.written += events
	inserted := make([]atomic.Int64, events)
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	writers, writing := errgroup.WithContext(ctx)
	const connections = 4
	sql := oneRow.insert(c.outbox, c.aggregateType, "$1::bigint", "$1")
	for writer := range connections {
		writers.Go(func() error {
			for i := writer; i < events; i += connections {
				time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
				inserted[i].Store(int64(time.Since(began)))
				if _, err := c.pool.Exec(writing, sql, first+i); err != nil {
					cancel()
					return err
				}
				committed(first + i)
			}
			return nil
		})
	}
	var delays []float64
	for len(delays) < events && ctx.Err() == nil {
		fetches := reader.PollFetches(ctx)
		now := time.Since(began)
		fetches.EachRecord(func(record *kgo.Record) {
			delays = append(delays, (now-time.Duration(inserted[number(record)-first].Load())).Seconds()*1000)
		})
	}
	check(writers.Wait())
	check(ctx.Err())
	if achieved := float64(events) / time.Since(began).Seconds(); achieved < 0.95*float64(perSecond) {
		c.log.Warn("the writers fell behind their schedule", "relay", c.kind, "rate", achieved)
	}
	return delays
}

// afterCommit returns what a writer does once event n has committed: with no relay, it sends the record itself.
func (c *contender) afterCommit() func(n int) {
	if c.kind != noRelay {
		return func(int) {}
	}
	client := c.client(kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	return func(n int) {
		id := fmt.Appendf(nil, "%012d", n)
		client.Produce(c.ctx, &kgo.Record{Topic: c.topic, Key: id, Value: make([]byte, 200), Headers: []kgo.RecordHeader{{Key: "id", Value: id}}}, nil)
	}
}

// restart stops the relay cleanly, writes an event, and returns the seconds from the next launch until Kafka has it.
func (c *contender) restart() float64 {
	c.process.Stop(syscall.SIGTERM, time.Minute)
	_, sent := c.ends()
	c.write(oneRow, 1)
	began := time.Now()
	c.launch()
	c.awaitRecords(sent + 1)
	return time.Since(began).Seconds()
}
