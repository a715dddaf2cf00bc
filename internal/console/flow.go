package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pipeline"
)

// maxNodes bounds a column of the picture. The tables below it have everything.
const maxNodes = 10

// tone is how a state is coloured. A word always goes with it.
type tone string

const (
	good    tone = "good"
	caution tone = "caution"
	bad     tone = "bad"
	quiet   tone = "quiet"
)

// node is one box of the picture.
type node struct {
	Name, State, Detail, Link string
	Tone                      tone

	id      string
	sources []string // ids in the column before
	moving  bool
}

// stage is a column of the picture, and the edges that lead to it.
type stage struct {
	Title  string
	Nodes  []node
	Hidden int
	Empty  string // why there may be no nodes
	Edges  []edge
}

type edge struct {
	Path   string
	Moving bool
}

type pipelinePage struct {
	frame
	*pipeline.Snapshot
	Stages  []stage
	Rows    int
	Plots   []plot
	Refresh int64 // milliseconds
}

func (c *Console) servePipeline(w http.ResponseWriter, r *http.Request) {
	snap, samples := c.history.read(r.Context())
	if snap == nil {
		return
	}
	now := samples[len(samples)-1]
	page := pipelinePage{frame: frame{"Pipeline", "pipeline"}, Snapshot: snap, Refresh: c.Interval.Milliseconds()}
	outboxes, relays := producerNodes(snap, now)
	page.Stages = []stage{
		{Title: "Outboxes", Nodes: outboxes, Empty: lacking(len(snap.Databases) > 0, "--database")},
		{Title: "Relays", Nodes: relays, Empty: lacking(len(snap.Databases) > 0, "--database")},
		{Title: "Topics", Nodes: topicNodes(snap, now), Empty: lacking(snap.Kafka != nil, "--brokers")},
		{Title: "Consumer groups", Nodes: groupNodes(snap, now), Empty: lacking(snap.Kafka != nil, "--brokers")},
	}
	page.Rows = connect(page.Stages)
	throughput := func(s sample) map[string]float64 { return s.topicRate }
	if snap.Kafka == nil {
		throughput = func(s sample) map[string]float64 { return s.sent }
	}
	page.Plots = []plot{
		newPlot("Throughput", "events a second", counted, samples, throughput),
		newPlot("Relay lag", "WAL not yet passed", sized, samples, func(s sample) map[string]float64 { return s.relayLag }),
		newPlot("Consumer lag", "records not yet read", counted, samples, func(s sample) map[string]float64 { return s.groupLag }),
	}
	c.render(w, http.StatusOK, "pipeline", page)
}

func lacking(given bool, flag string) string {
	if given {
		return "None found"
	}
	return "Give " + flag
}

var relayTones = map[pipeline.RelayState]tone{
	pipeline.Streaming: good, pipeline.Backfilling: good, pipeline.Starting: caution,
	pipeline.Waiting: bad, pipeline.Halted: bad, pipeline.Stopped: bad,
}

func producerNodes(snap *pipeline.Snapshot, now sample) (outboxes, relays []node) {
	for _, db := range snap.Databases {
		if db.Error != "" {
			outboxes = append(outboxes, node{Name: db.Name, State: "down", Tone: bad, Detail: "cannot be read"})
			continue
		}
		for _, o := range db.Outboxes {
			outboxes = append(outboxes, node{
				id: db.Address + o.Table, Name: db.Name, State: o.Table, Tone: quiet,
				Detail: fmt.Sprintf("about %s · %s", display.Count(o.Rows, "row"), display.Bytes(o.Bytes)),
			})
		}
		for _, r := range db.Relays {
			n := node{
				id: db.Address + r.Slot, Name: r.Slot, State: string(r.State), Tone: relayTones[r.State], moving: now.sent[r.Slot] > 0,
				Detail: fmt.Sprintf("lag %s · %s sent", r.LagText(), display.Number(r.Sent)),
			}
			for _, table := range r.Tables {
				n.sources = append(n.sources, db.Address+table)
			}
			relays = append(relays, n.withParked(parked.Relay(r.Slot), db.Open(parked.Relay(r.Slot))))
		}
	}
	return outboxes, relays
}

func (n node) withParked(owner parked.Owner, count int64) node {
	if count > 0 {
		n.State, n.Link = n.State+" · "+display.Number(count)+" parked", link("/parked", "owner", string(owner))
		if n.Tone != bad {
			n.Tone = caution
		}
	}
	return n
}

func topicNodes(snap *pipeline.Snapshot, now sample) (nodes []node) {
	for _, t := range snap.Topics {
		rate := now.topicRate[t.Name]
		n := node{id: t.Name, Name: t.Name, Link: link("/contracts", "q", t.Name), moving: rate > 0}
		switch {
		case t.Missing:
			n.State, n.Tone = "not found", caution
		case t.Error != "" || snap.Kafka != nil && snap.Kafka.Error != "":
			n.State, n.Tone = "cannot be read", bad
		case snap.Kafka == nil:
			n.State, n.Tone = "unknown", quiet
		default:
			n.State, n.Tone = amount(rate)+" a second", good
			n.Detail = display.Count(t.Records, "record") + " · " + display.Count(t.Partitions, "partition")
		}
		if slices.ContainsFunc(snap.Deprecated, func(d pipeline.Deprecated) bool { return slices.Contains(d.Topics, t.Name) }) && n.Tone != bad {
			n.State, n.Tone = n.State+" · deprecated", caution
		}
		for _, db := range snap.Databases {
			for _, r := range db.Relays {
				if slices.Contains(r.Topics, t.Name) {
					n.sources = append(n.sources, db.Address+r.Slot)
				}
			}
		}
		nodes = append(nodes, n)
	}
	return nodes
}

var groupTones = map[string]tone{"running": good, "stopped": caution, "unknown": quiet}

func groupNodes(snap *pipeline.Snapshot, now sample) (nodes []node) {
	for _, g := range snap.Groups {
		n := node{Name: g.Name, State: g.State(), Tone: groupTones[g.State()], sources: g.Topics}
		n.moving = g.Members > 0 && slices.ContainsFunc(g.Topics, func(topic string) bool { return now.topicRate[topic] > 0 })
		if g.Lag != nil {
			n.Detail = "lag " + g.LagText() + " · " + display.Count(g.Members, "member")
		}
		nodes = append(nodes, n.withParked(parked.Consumer(g.Name), g.Parked))
	}
	return nodes
}

// connect orders each stage so that few edges cross, draws them, and returns the number of rows. Every node is one
// row high, and a stage is centred, so an edge's ends follow from the positions alone.
func connect(stages []stage) (rows int) {
	for i := range stages {
		s := &stages[i]
		if i > 0 {
			first := func(n node) uint { // those with no source go last
				return uint(slices.IndexFunc(stages[i-1].Nodes, func(from node) bool { return slices.Contains(n.sources, from.id) }))
			}
			slices.SortStableFunc(s.Nodes, func(a, b node) int { return cmp.Or(cmp.Compare(first(a), first(b)), strings.Compare(a.Name, b.Name)) })
		}
		s.Hidden = max(len(s.Nodes)-maxNodes, 0)
		s.Nodes = s.Nodes[:len(s.Nodes)-s.Hidden]
		rows = max(rows, len(s.Nodes), 1)
	}
	middle := func(s stage, i int) float64 { return float64(rows-len(s.Nodes))/2 + float64(i) + 0.5 }
	for i := 1; i < len(stages); i++ {
		for to, n := range stages[i].Nodes {
			for from, source := range stages[i-1].Nodes {
				if slices.Contains(n.sources, source.id) {
					path := fmt.Sprintf("M0,%[1]g C.6,%[1]g .4,%[2]g 1,%[2]g", middle(stages[i-1], from), middle(stages[i], to))
					stages[i].Edges = append(stages[i].Edges, edge{path, n.moving && (source.moving || i == 1)})
				}
			}
		}
	}
	return rows
}
