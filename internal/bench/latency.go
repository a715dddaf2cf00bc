package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// latencies runs each contender by itself, since Debezium tuned for latency is never idle.
func (w *world) latencies() {
	type row struct {
		name   string
		format string
		values [2]float64
	}
	var rows []row
	for i, kind := range []string{debeziumLatency, posternSigned} {
		if !chosen(w.Relays, kind) {
			continue
		}
		n := 0
		note := func(name, format string, value float64) {
			if n == len(rows) {
				rows = append(rows, row{name: name, format: format})
			}
			rows[n].values[i] = value
			n++
		}
		undo := w.scope()
		c := w.contender(kind)
		c.start()
		c.newTopic(oneRow.partitions)
		c.write(oneRow, w.scaled(100_000)) // these two warm the relay and the broker
		c.awaitRecords(c.written)
		c.steady(2000, w.scaled(40_000))
		for _, perSecond := range []int{100, 2000} {
			var delays []float64
			load := c.cpuShare(func() { delays = c.steady(perSecond, w.scaled(20*perSecond)) })
			note(fmt.Sprintf("p50 at %d/s", perSecond), "%.2f ms", percentile(delays, 0.5))
			note(fmt.Sprintf("p99 at %d/s", perSecond), "%.2f ms", percentile(delays, 0.99))
			note(fmt.Sprintf("Relay CPU at %d/s", perSecond), "%.1f%%", load)
		}
		w.sleep(2 * time.Second)
		note("Idle CPU", "%.2f%%", c.cpuShare(func() { w.sleep(time.Duration(w.scaled(10_000)) * time.Millisecond) }))
		note("Process start to first record", "%.2f s", median([]float64{c.restart(), c.restart(), c.restart()}))
		undo()
	}
	w.table("Insert to reader, idling and starting", "", debeziumLatency, posternSigned, "Ratio")
	for _, r := range rows {
		w.row(r.name, fmt.Sprintf(r.format, r.values[0]), fmt.Sprintf(r.format, r.values[1]), fmt.Sprintf("%.3f", r.values[1]/r.values[0]))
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
	c.write(oneRow, 1) // once this is read, the reader's connections are open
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

// restart stops the relay cleanly, writes an event, and returns the seconds from the next launch until Kafka has it.
func (c *contender) restart() float64 {
	c.process.Stop(syscall.SIGTERM, time.Minute)
	_, sent := c.ends()
	c.write(oneRow, 1)
	began := time.Now()
	c.launch()
	c.awaitRecords(sent + 1)
	took := time.Since(began)
	c.sleep(time.Second)
	return took.Seconds()
}
