package chaos

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/rig"
)

// finish lets the pipeline come to rest, repairs what is parked, and returns the history. It goes by the
// programs' own positions and not by what has arrived, so a lost event fails a check instead of a wait.
func (w *world) finish() *History {
	w.journal.notef("the faults are over")
	w.start(w.consumers...)
	w.start(w.relays...)
	w.settle()
	// Poison may wait behind poison, and what the relay releases may fail in the consumer.
	for round := 0; round < 10 && w.repair("--wait") > 0; round++ {
		w.settle()
	}
	w.stop(w.relays...)
	w.awaitConsumers()
	w.stop(w.consumers...)

	h := &w.history
	h.Writes = w.traffic.writes(query(w, w.source, pgx.RowTo[int64], "SELECT number FROM transactions ORDER BY number"))
	h.Left = w.parked()
	w.tail.mu.Lock()
	h.Records = w.tail.records
	w.tail.mu.Unlock()
	h.Effects = query(w, w.sink, pgx.RowToStructByPos[Event], "SELECT id, key, n, amount, note, cursed FROM effects ORDER BY seq")
	h.Totals = map[string]int64{}
	type total struct {
		Key string
		N   int64
	}
	for _, t := range query(w, w.sink, pgx.RowToStructByPos[total], "SELECT key, n FROM totals") {
		h.Totals[t.Key] = t.N
	}
	return h
}

func (w *world) settle() {
	position := w.pad(1)
	w.pad(512 << 10) // an idle relay records its position only now and then, or after this much WAL
	w.await("the relay has delivered everything", func() bool { return w.relayPassed(position) })
	w.awaitConsumers()
}

func (w *world) relayPassed(position string) bool {
	return value[bool](w, w.source, `SELECT EXISTS (SELECT FROM postern.relays WHERE progress >= $1::text::pg_lsn)
		AND NOT EXISTS (SELECT FROM postern.backfills WHERE finished_at IS NULL)`, position)
}

func (w *world) awaitConsumers() {
	ends := w.readToEnd()
	type position struct {
		Topic     string
		Partition int32
		Next      int64
	}
	w.await("the consumers have reached the end", func() bool {
		positions := map[place]int64{}
		for _, p := range query(w, w.sink, pgx.RowToStructByPos[position], "SELECT topic, partition, next_offset FROM postern.inbox_offset") {
			positions[place{p.Topic, p.Partition}] = p.Next
		}
		return reached(positions, ends)
	})
}

// applied is the sum of the consumer's counters.
func (w *world) applied() int64 {
	return value[int64](w, w.sink, "SELECT coalesce(sum(n), 0)::bigint FROM totals")
}

func (w *world) parked() (all []Parked) {
	for _, db := range []*pgxpool.Pool{w.source, w.sink} {
		all = append(all, query(w, db, pgx.RowToStructByPos[Parked], `SELECT seq, event_id, owner LIKE 'relay:%', state, code
			FROM postern.parked WHERE state NOT IN ('discarded', 'corrected') ORDER BY seq`)...)
	}
	return all
}

// repair does for each failed event what an operator would, and returns how many events were parked.
func (w *world) repair(flags ...string) int {
	store := w.parked()
	w.mu.Lock()
	w.history.Parked = append(w.history.Parked, store)
	forged := slices.Clone(w.history.Forged)
	w.mu.Unlock()
	for _, p := range store {
		if p.State != "failed" {
			continue
		}
		w.traffic.mu.Lock()
		write, isPoison := w.traffic.poison[p.ID]
		w.traffic.mu.Unlock()
		database, action := "source", []string{"retry"}
		switch {
		case !p.ByRelay && slices.Contains(forged, p.ID):
			database, action = "sink", []string{"discard"}
		case !p.ByRelay:
			database = "sink"
			w.exec(w.sink, "INSERT INTO cured VALUES ($1) ON CONFLICT DO NOTHING", p.ID)
		case write.Poison == Junk:
			action = []string{"discard"}
		case isPoison:
			payload, err := json.Marshal(write.Bumped)
			rig.Check(w.t, err)
			file := filepath.Join(w.dir, p.ID+".json")
			writeFile(w.t, file, payload)
			action = append(action, "--payload", file)
		}
		w.postern(slices.Concat([]string{"parked"}, action, flags, []string{fmt.Sprint(p.Number), "--database", w.url(w.front, database)})...)
	}
	return len(store)
}

// journal is what the test did, and when.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) notef(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintln(&j.text, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// keepEvidence saves the history and the logs of a test that failed.
func (w *world) keepEvidence() {
	if !w.t.Failed() && !*keep {
		return
	}
	dir := rig.Path(w.t, filepath.Join("bin", "chaos", fmt.Sprintf("%s-%d", strings.ReplaceAll(w.t.Name(), "/", "-"), *seed)))
	w.t.Logf("the seed was %d (-seed=%[1]d); the history and the logs are in %s", *seed, dir)
	rig.Check(w.t, os.RemoveAll(dir))
	writeFile(w.t, filepath.Join(dir, "faults.log"), w.journal.text.Bytes())
	for _, programs := range [][]*program{w.relays, w.consumers, {w.registry}} {
		for i, p := range programs {
			if p != nil {
				writeFile(w.t, filepath.Join(dir, fmt.Sprintf("%s-%d.log", p.role, i+1)), []byte(p.log()))
			}
		}
	}
	if w.history.Writes == nil { // it did not get as far as the checks
		w.history.Writes, w.history.Records = w.traffic.writes(nil), w.tail.records
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	rig.Check(w.t, json.NewEncoder(zipper).Encode(&w.history))
	rig.Check(w.t, zipper.Close())
	writeFile(w.t, filepath.Join(dir, "history.json.gz"), packed.Bytes())
}
