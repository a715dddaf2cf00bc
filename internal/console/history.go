package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/pipeline"
)

// remembered is how far back the plots go.
const remembered = 15 * time.Minute

// sample is what is plotted of one snapshot, by the name of a topic, relay or group. What could not be read is absent.
type sample struct {
	at                 time.Time
	topicRate, sent    map[string]float64 // a second
	relayLag, groupLag map[string]float64
}

// history is the latest snapshot, and samples of the earlier ones.
type history struct {
	begun   chan struct{} // closed by the first snapshot
	mu      sync.Mutex
	latest  *pipeline.Snapshot
	samples []sample
}

func newHistory() *history { return &history{begun: make(chan struct{})} }

func (h *history) add(snap *pipeline.Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := sample{at: snap.At, relayLag: map[string]float64{}, groupLag: map[string]float64{}}
	if h.latest == nil {
		close(h.begun)
	} else {
		elapsed := snap.At.Sub(h.latest.At)
		s.topicRate, s.sent = rates(written(h.latest), written(snap), elapsed), rates(sent(h.latest), sent(snap), elapsed)
	}
	for _, db := range snap.Databases {
		for _, r := range db.Relays {
			if r.SlotFault == "" {
				// Slots of different servers may share a name, and one that keeps up must not hide the other.
				s.relayLag[r.Slot] = max(s.relayLag[r.Slot], float64(r.LagBytes))
			}
		}
	}
	for _, g := range snap.Groups {
		if g.Lag != nil {
			s.groupLag[g.Name] = float64(*g.Lag)
		}
	}
	h.latest, h.samples = snap, append(h.samples, s)
	for snap.At.Sub(h.samples[0].at) > remembered {
		h.samples = h.samples[1:]
	}
}

// read waits for the first snapshot, and returns nil if ctx ends before.
func (h *history) read(ctx context.Context) (*pipeline.Snapshot, []sample) {
	select {
	case <-h.begun:
	case <-ctx.Done():
	}
	return h.now()
}

func (h *history) now() (*pipeline.Snapshot, []sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest, slices.Clone(h.samples)
}

func written(snap *pipeline.Snapshot) map[string]int64 {
	counts := map[string]int64{}
	for _, t := range snap.Topics {
		if t.Partitions > 0 && t.Error == "" {
			counts[t.Name] = t.Written
		}
	}
	return counts
}

func sent(snap *pipeline.Snapshot) map[string]int64 {
	counts := map[string]int64{}
	for _, db := range snap.Databases {
		for _, r := range db.Relays {
			counts[r.Slot] += r.Sent
		}
	}
	return counts
}

// rates leaves out a counter that went back, as that of a topic that was made again does.
func rates(before, after map[string]int64, elapsed time.Duration) map[string]float64 {
	perSecond := map[string]float64{}
	for name, count := range after {
		if earlier, known := before[name]; known && count >= earlier {
			perSecond[name] = float64(count-earlier) / elapsed.Seconds()
		}
	}
	return perSecond
}
