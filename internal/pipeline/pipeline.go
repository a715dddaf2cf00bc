// Package pipeline reads the state of outboxes, relays, topics and consumers, for `postern status` and the console.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/postern/postern/internal/broker"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/subjects"
)

// Sources are the parts to read. Each is optional. It is safe for concurrent use.
type Sources struct {
	Databases    []*pgxpool.Pool
	Kafka        *kadm.Client
	Registry     *subjects.Client
	ContractsDir string
	Timeout      time.Duration // how long a part may take to answer before it counts as down
	// Flags has for each database the flags that suggested commands reach it by. Without it they name only its address.
	Flags []string

	mu    sync.Mutex
	stamp string
	set   *contract.Set
}

// Close closes every part.
func (s *Sources) Close() {
	for _, pool := range s.Databases {
		go pool.Close() // it waits for each connection, which a dead network puts off
	}
	if s.Kafka != nil {
		s.Kafka.Close()
	}
	if s.Registry != nil {
		s.Registry.Close()
	}
}

// Contracts returns the folder's contracts as they are now. Beside an error, it returns the last that loaded.
func (s *Sources) Contracts() ([]*contract.Contract, error) {
	if s.ContractsDir == "" {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stamp, err := contract.Stamp(s.ContractsDir)
	if err != nil || s.set == nil || stamp != s.stamp {
		var set *contract.Set
		if set, err = contract.Load(s.ContractsDir); err == nil {
			s.stamp, s.set = stamp, set
		}
	}
	if s.set == nil {
		return nil, err
	}
	return s.set.All(), err
}

// Within runs read against one part, and words a silence or a cut connection.
func (s *Sources) Within(ctx context.Context, read func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	err := read(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s", s.Timeout)
	}
	return broker.Explain(err)
}

// Snapshot is the pipeline at one moment. A part that was not given is nil.
type Snapshot struct {
	At         time.Time    `json:"at"`
	Databases  []Database   `json:"databases"`
	Kafka      *Part        `json:"kafka,omitempty"`     // counts brokers
	Registry   *Part        `json:"registry,omitempty"`  // counts subjects
	Contracts  *Part        `json:"contracts,omitempty"` // counts contracts
	Topics     []Topic      `json:"topics"`
	Groups     []Group      `json:"groups"`
	Deprecated []Deprecated `json:"deprecated"`
	Problems   []Problem    `json:"problems"`
}

// Part is how a source answered.
type Part struct {
	Count int    `json:"count"`
	Error string `json:"error,omitempty"`
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return strings.Join(strings.Fields(err.Error()), " ")
}

// Deprecated is a contract that is on its way out, and the groups that still read its topic.
type Deprecated struct {
	Type    string    `json:"type"`
	Version int       `json:"version"`
	Topics  []string  `json:"topics"`
	Since   time.Time `json:"since,omitzero"`
	Sunset  time.Time `json:"sunset,omitzero"`
	Readers []string  `json:"readers"`
}

// Take reads every part. One that fails is marked, and leaves the others whole.
func (s *Sources) Take(ctx context.Context) *Snapshot {
	snap := &Snapshot{Databases: make([]Database, len(s.Databases)), Deprecated: []Deprecated{}}
	var reading sync.WaitGroup
	for i, pool := range s.Databases {
		reading.Go(func() {
			if snap.Databases[i] = NameDatabase(pool); s.Flags != nil {
				snap.Databases[i].flags = s.Flags[i]
			}
			snap.Databases[i].Error = errorText(s.Within(ctx, func(ctx context.Context) error { return snap.Databases[i].read(ctx, pool) }))
		})
	}
	contracts, err := s.Contracts()
	if s.ContractsDir != "" {
		snap.Contracts = &Part{len(contracts), errorText(err)}
	}
	var topics []string
	for _, c := range contracts {
		if c.Topic != "" {
			topics = append(topics, c.Topic)
		}
	}
	reading.Go(func() { s.readRegistry(ctx, snap, contracts) })
	reading.Wait()

	for _, db := range snap.Databases {
		topics = append(topics, db.topics()...)
	}
	for _, d := range snap.Deprecated {
		topics = append(topics, d.Topics...)
	}
	s.readKafka(ctx, snap, sorted(topics))
	snap.addConsumers()
	snap.narrowTopics(contracts)
	for i, d := range snap.Deprecated {
		snap.Deprecated[i].Readers = []string{}
		for _, g := range snap.Readers(d.Topics...) {
			snap.Deprecated[i].Readers = append(snap.Deprecated[i].Readers, g.Name)
		}
	}
	snap.At, snap.Problems = time.Now(), snap.findProblems()
	return snap
}

func (s *Sources) readRegistry(ctx context.Context, snap *Snapshot, contracts []*contract.Contract) {
	var unplaced []func(context.Context) error
	for _, c := range contracts {
		if c.Deprecated.IsZero() && c.Sunset.IsZero() {
			continue
		}
		d := Deprecated{Type: c.Type, Version: c.Version, Topics: []string{}, Since: c.Deprecated, Sunset: c.Sunset}
		if i := len(snap.Deprecated); c.Topic != "" {
			d.Topics = []string{c.Topic}
		} else { // its rows choose their topics, which only the registry remembers
			unplaced = append(unplaced, func(ctx context.Context) error {
				topics, err := s.Registry.Topics(ctx, c)
				snap.Deprecated[i].Topics = topics[c]
				return err
			})
		}
		snap.Deprecated = append(snap.Deprecated, d)
	}
	if s.Registry == nil {
		return
	}
	snap.Registry = &Part{}
	snap.Registry.Error = errorText(s.Within(ctx, func(ctx context.Context) error {
		names, err := s.Registry.Names(ctx)
		snap.Registry.Count = len(names)
		for i := 0; err == nil && i < len(unplaced); i++ {
			err = unplaced[i](ctx)
		}
		return err
	}))
}

// Readers returns the groups that read any of the topics.
func (s *Snapshot) Readers(topics ...string) []Group {
	return slices.DeleteFunc(slices.Clone(s.Groups), func(g Group) bool {
		return !slices.ContainsFunc(g.Topics, func(topic string) bool { return slices.Contains(topics, topic) })
	})
}

func sorted(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
