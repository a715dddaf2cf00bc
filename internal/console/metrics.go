package console

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/postern/postern/internal/pipeline"
)

// These come from Postgres and Kafka, so they are there even while the relay or consumer that they describe is not.
var (
	problemsMetric = prometheus.NewDesc("postern_pipeline_problems", "Problems that `postern status` lists.", []string{"level"}, nil)
	parkedMetric   = prometheus.NewDesc("postern_pipeline_parked", "Events that are parked now.", []string{"database", "owner"}, nil)
	oldestMetric   = prometheus.NewDesc("postern_pipeline_parked_oldest_seconds", "Age of the oldest parked event.", []string{"database", "owner"}, nil)
	lagMetric      = prometheus.NewDesc("postern_pipeline_group_lag_records", "Records past a group's committed offsets.", []string{"group"}, nil)
)

// Ready is nil once the pipeline has been read, whatever was found.
func (c *Console) Ready() error {
	if snap, _ := c.history.now(); snap == nil {
		return errors.New("starting")
	}
	return nil
}

// Describe implements prometheus.Collector.
func (c *Console) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{problemsMetric, parkedMetric, oldestMetric, lagMetric} {
		out <- desc
	}
}

// Collect implements prometheus.Collector, with the last reading.
func (c *Console) Collect(out chan<- prometheus.Metric) {
	snap, _ := c.history.now()
	if snap == nil {
		return
	}
	report := func(desc *prometheus.Desc, value float64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil { // a name may not be UTF-8
			out <- metric
		}
	}
	problems := map[pipeline.Level]float64{pipeline.Down: 0, pipeline.Stuck: 0, pipeline.Warning: 0}
	for _, p := range snap.Problems {
		problems[p.Level]++
	}
	for level, count := range problems {
		report(problemsMetric, count, string(level))
	}
	for _, db := range snap.Databases {
		for _, t := range db.Parked {
			report(parkedMetric, float64(db.Open(t.Owner)), db.Address, string(t.Owner))
			report(oldestMetric, time.Since(t.Oldest).Seconds(), db.Address, string(t.Owner))
		}
	}
	for _, g := range snap.Groups {
		if g.Lag != nil {
			report(lagMetric, float64(*g.Lag), g.Name)
		}
	}
}
