package monitor

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/internal/parked"
)

// Consumer reports the statistics of a consumer. It is a prometheus.Collector.
type Consumer struct {
	Name  string
	Stats func() consumer.Stats
	DB    parked.DB // where it parks events
}

// Ready is nil unless the consumer is waiting out an outage.
func (c Consumer) Ready() error {
	if reason := c.Stats().Paused; reason != "" {
		return errors.New(c.Name + ": " + reason)
	}
	return nil
}

// Describe implements prometheus.Collector. It describes nothing, so that several consumers can be registered.
func (Consumer) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Consumer) Collect(out chan<- prometheus.Metric) {
	stats := c.Stats()
	report := func(name, help string, kind prometheus.ValueType, value int64, reason ...string) {
		labels := prometheus.Labels{"consumer": c.Name}
		for _, r := range reason {
			labels["reason"] = r
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("postern_consumer_"+name, help, nil, labels), kind, float64(value))
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	report("applied_total", "Events whose effect was committed.", counter, stats.Applied)
	report("duplicates_total", "Events that the inbox already had.", counter, stats.Duplicates)
	report("skipped_total", "Verified events of a type with no handler.", counter, stats.Skipped)
	report("parked_total", "Events that were parked, failed or waiting.", counter, stats.Parked)
	report("discarded_total", "Parked events that an operator discarded.", counter, stats.Discarded)
	for reason, count := range stats.Refused {
		report("refused_total", "Events that were refused.", counter, count, reason)
	}
	report("lag_records", "Records of this process's partitions that have not reached the database.", gauge, stats.Lag)
	var paused int64
	if stats.Paused != "" {
		paused = 1
	}
	report("paused", "1 while the consumer waits out an outage.", gauge, paused)

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	tallies, err := parked.Count(ctx, c.DB, parked.Consumer(c.Name))
	if err != nil {
		return // absent is truer than zero
	}
	count, age := parked.Total(tallies)
	report("parked", "Events that are parked now.", gauge, count)
	report("parked_oldest_seconds", "Age of the oldest parked event.", gauge, int64(age.Seconds()))
}
