package main

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// drained is one contender's timed runs of one shape.
type drained struct {
	rates, cpu, brokerCPU []float64 // events per second; microseconds per event
}

func (w *world) drains() {
	w.compare("Backlog drain", w.DrainRuns, []shape{manyRows, oneRow},
		debeziumThroughput, debeziumSmallHeap, posternSigned, posternUnsigned, posternCopying)
}

func (w *world) shapeDrains() {
	w.compare("Other shapes", w.Runs, others, debeziumThroughput, posternSigned)
}

// compare has the contenders take turns. All but the one whose turn it is are paused.
func (w *world) compare(title string, runs int, shapes []shape, kinds ...string) {
	defer w.scope()()
	var contenders []*contender
	for _, kind := range kinds {
		if chosen(w.Relays, kind) {
			c := w.contender(kind)
			c.start()
			// The compilers of Debezium and of the broker take about a million events to settle.
			c.newTopic(manyRows.partitions)
			c.write(manyRows, w.scaled(900_000))
			c.awaitRecords(c.written)
			c.process.Signal(syscall.SIGSTOP)
			contenders = append(contenders, c)
		}
	}
	w.table(title, "Shape", "Relay", "Events", "Range", "Beside Debezium", "Relay CPU per event", "Kafka CPU per event", "Peak memory", "Stored per record")
	for _, s := range shapes {
		if !chosen(w.Shapes, s.name) {
			continue
		}
		undo := w.scope()
		results := make([]drained, len(contenders))
		for _, c := range contenders {
			c.newTopic(s.partitions)
			c.drain(s, min(w.scaled(s.events), w.scaled(manyRows.events))/3+1, &drained{})
		}
		for run := range runs {
			for i, c := range contenders {
				if run == 0 || c.kind != debeziumSmallHeap { // which is here only for its memory
					c.drain(s, w.scaled(s.events), &results[i])
				}
			}
		}
		var peer float64
		for i, c := range contenders {
			r := results[i]
			if c.kind == debeziumThroughput {
				peer = median(r.rates)
			}
			w.row(s.name, c.kind, rate(median(r.rates)), rate(slices.Min(r.rates))+" to "+rate(slices.Max(r.rates)), ratio(median(r.rates), peer),
				fmt.Sprintf("%.1f µs", median(r.cpu)), fmt.Sprintf("%.1f µs", median(r.brokerCPU)), fmt.Sprintf("%.0f MB", peakMB(c.process.PID())),
				fmt.Sprint(c.storedBytes(), " B"))
			if c.kind == posternSigned && peer > 0 {
				w.bars = append(w.bars, bar{s.name, peer, median(r.rates)})
			}
		}
		limit := w.decodingLimit(s)
		w.row(s.name, "limit: Postgres decoding", rate(limit), "", ratio(limit, peer), "", "", "", "")
		undo()
	}
}

// drain writes a backlog while the relay is paused, and times it from waking to the last record.
func (c *contender) drain(s shape, events int, result *drained) {
	c.process.Signal(syscall.SIGCONT)
	// The relay first passes the others' WAL. A slot's restart point follows only at a checkpoint after that.
	for range 3 {
		c.exec(c.pool, "CHECKPOINT")
		c.roundTrip(s)
		c.sleep(300 * time.Millisecond)
	}
	from, sent := c.ends()
	c.process.Signal(syscall.SIGSTOP)
	c.write(s, events)

	pid, broker := c.process.PID(), c.kafka.Brokers[0].PID()
	cpu, brokerCPU, began := cpuTime(pid), cpuTime(broker), time.Now()
	c.process.Signal(syscall.SIGCONT)
	c.awaitRecords(sent + events)
	took := time.Since(began)
	perEvent := func(d time.Duration) float64 { return float64(d.Microseconds()) / float64(events) }
	result.rates = append(result.rates, float64(events)/took.Seconds())
	result.cpu = append(result.cpu, perEvent(cpuTime(pid)-cpu))
	result.brokerCPU = append(result.brokerCPU, perEvent(cpuTime(broker)-brokerCPU))
	c.log.Info("drained", "shape", s.name, "relay", c.kind, "rate", rate(float64(events)/took.Seconds()),
		"relayMicros", result.cpu[len(result.cpu)-1], "kafkaMicros", result.brokerCPU[len(result.cpu)-1])

	c.verify(from, events)
	c.process.Signal(syscall.SIGSTOP)
	c.log.Debug(c.process.LogTail())
}

// decodingLimit is how fast Postgres decodes a backlog in Postern's table with nobody reading.
func (w *world) decodingLimit(s shape) float64 {
	defer w.scope()()
	c, events := w.contender(posternUnsigned), min(w.scaled(s.events), w.scaled(manyRows.events))
	w.exec(c.pool, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", c.slot)
	c.write(s, events)
	began := time.Now()
	w.exec(c.pool, `SELECT count(*) FROM pg_logical_slot_get_binary_changes($1, NULL, NULL, 'proto_version', '1', 'publication_names', 'postern')`, c.slot)
	return float64(events) / time.Since(began).Seconds()
}
