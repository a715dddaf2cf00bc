package relay

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/postern/postern/internal/ledger"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pgoutput"
)

const (
	roleStarting int32 = iota
	roleStandby
	roleLeader
)

// metrics is a prometheus.Collector. Only the leader reports the gauges of the slot and the parked store.
type metrics struct {
	role atomic.Int32

	sent, parks, pruned, gaps, readAheads prometheus.Counter
	latency                               prometheus.Histogram
	lag, retained, parkedNow, parkedAge   prometheus.Gauge
	safeWAL                               *prometheus.GaugeVec

	always, leading []prometheus.Collector
}

func newMetrics(slot string, waits *waits) *metrics {
	m := &metrics{}
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Namespace: "postern_relay", Name: name, Help: help, ConstLabels: prometheus.Labels{"slot": slot}}
	}
	counter := func(name, help string) prometheus.Counter {
		c := prometheus.NewCounter(prometheus.CounterOpts(opts(name, help)))
		m.always = append(m.always, c)
		return c
	}
	gauge := func(name, help string) prometheus.Gauge {
		g := prometheus.NewGauge(prometheus.GaugeOpts(opts(name, help)))
		m.leading = append(m.leading, g)
		return g
	}
	flag := func(o prometheus.Opts, holds func() bool) {
		m.always = append(m.always, prometheus.NewGaugeFunc(prometheus.GaugeOpts(o), func() float64 {
			if holds() {
				return 1
			}
			return 0
		}))
	}
	m.sent = counter("sent_total", "Records that Kafka acknowledged.")
	m.parks = counter("parked_total", "Rows that were parked, failed or waiting.")
	m.pruned = counter("pruned_total", "Delivered rows deleted from the outbox.")
	m.gaps = counter("gaps_total", "Gaps found in the slot or in Kafka.")
	m.readAheads = counter("read_aheads_total", "Times that the relay left the stream to catch up through SQL.")
	m.lag = gauge("lag_bytes", "WAL that is written and not yet delivered.")
	m.retained = gauge("retained_wal_bytes", "WAL that the slot keeps on the server's disk.")
	m.parkedNow = gauge("parked", "Rows that are parked now.")
	m.parkedAge = gauge("parked_oldest_seconds", "Age of the oldest parked row.")
	m.safeWAL = prometheus.NewGaugeVec(prometheus.GaugeOpts(
		opts("safe_wal_bytes", "WAL that can be written before Postgres invalidates the slot; absent with no limit.")), nil)
	latency := opts("commit_to_ack_seconds", "From the oldest commit in a batch to Kafka's acknowledgement of it.")
	m.latency = prometheus.NewHistogram(prometheus.HistogramOpts{
		Namespace: latency.Namespace, Name: latency.Name, Help: latency.Help, ConstLabels: latency.ConstLabels,
		Buckets: prometheus.ExponentialBuckets(0.0005, 2.5, 16),
	})
	m.always, m.leading = append(m.always, m.latency), append(m.leading, m.safeWAL)
	flag(opts("leader", "1 for the relay that leads the slot."), func() bool { return m.role.Load() == roleLeader })
	for label, on := range map[string][]string{
		"postgres": {onPostgres}, "kafka": {onKafka, onTopics}, "registry": {onRegistry}, "standby": {onStandby}, "operator": {onOperator},
	} {
		o := opts("waiting", "1 while the relay waits for this.")
		o.ConstLabels["for"] = label
		flag(o, func() bool { return waits.hasAny(on) })
	}
	return m
}

// Describe implements prometheus.Collector. It describes nothing, since the metrics depend on the role.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.always {
		c.Collect(out)
	}
	if m.role.Load() != roleStandby {
		for _, c := range m.leading {
			c.Collect(out)
		}
	}
}

func (m *metrics) observeSlot(slot ledger.Slot, delivered pgoutput.LSN) {
	m.lag.Set(float64(slot.Current.Since(delivered)))
	m.retained.Set(float64(slot.RetainedBytes()))
	if slot.SafeWALBytes == nil {
		m.safeWAL.Reset()
	} else {
		m.safeWAL.WithLabelValues().Set(float64(*slot.SafeWALBytes))
	}
}

func (m *metrics) observeParked(tallies []parked.Tally) {
	count, age := parked.Total(tallies)
	m.parkedNow.Set(float64(count))
	m.parkedAge.Set(age.Seconds())
}
