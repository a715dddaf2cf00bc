package main

import (
	"fmt"
	"syscall"
	"time"
)

// upkeep times the relay's other jobs at two sizes, to show that they grow no faster than the job.
func (w *world) upkeep() {
	w.table("The relay's other jobs", "Job", "Rows", "Time", "Rate", "Peak memory")
	for _, size := range []int{100_000, 1_000_000} {
		undo := w.scope()
		c, rows := w.contender(posternSigned), w.scaled(size)
		timed := func(job string, rows int, work func()) {
			began := time.Now()
			work()
			took := time.Since(began)
			w.row(job, fmt.Sprint(rows), fmt.Sprintf("%.2f s", took.Seconds()), rate(float64(rows)/took.Seconds()),
				fmt.Sprintf("%.0f MB", peakMB(c.process.PID())))
		}
		restart := func(flags ...string) {
			c.process.Stop(syscall.SIGTERM, time.Minute)
			c.start(flags...)
		}
		c.newTopic(manyRows.partitions)
		from, _ := c.ends()
		c.write(manyRows, rows)
		timed("First start, sending the table", rows, func() {
			c.launch()
			c.awaitRecords(rows)
		})
		c.verify(from, rows)
		c.awaitSQL(c.pool, "SELECT count(*) = 0 FROM postern.backfills WHERE finished_at IS NULL")

		restart("--retention=1ms")
		timed("Pruning", rows, func() {
			c.awaitSQL(c.pool, "SELECT NOT EXISTS (SELECT FROM postern.outbox WHERE seq = $1)", rows)
		})

		// One bad row per key holds back all that follow.
		restart()
		held, keys := manyRows, 50
		held.keys, rows = keys, rows/10
		c.exec(c.pool, `INSERT INTO postern.outbox (aggregatetype, aggregateid, type, payload)
			SELECT $1, 'r-' || n, 'AulaReservada', '{}' FROM generate_series(0, $2::int - 1) n`, c.aggregateType, keys)
		from, sent := c.ends()
		timed("Parking", rows, func() {
			c.write(held, rows)
			c.awaitSQL(c.pool, "SELECT max(seq) = $1 FROM postern.parked", rows+keys)
		})
		timed("Retrying what was parked", rows, func() {
			c.run("parked", "discard", "--database", c.url, "--code", "bad-payload")
			c.awaitRecords(sent + rows)
		})
		c.verify(from, rows)
		undo()
	}
}
