package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/inbox"
)

// unverifiedAmong says where to read again for those of events that trust refused.
func unverifiedAmong(events []*event) (u *inbox.Unverified) {
	var under *trustState
	for _, e := range events {
		if !e.verified && e.refusal != nil && e.trustAt != under {
			u, under = u.Merge(&inbox.Unverified{From: e.Offset, Trust: e.trustAt.sorted}), e.trustAt
		}
	}
	return u
}

// startSidePass reads the refused range again if something is trusted now that was not at every
// refusal, so that a late key loses nothing. The partition flows meanwhile.
func (p *partition) startSidePass(ctx context.Context, state *trustState) {
	refused, end := p.position.Unverified, p.position.Next
	if p.passing || refused == nil || !slices.ContainsFunc(state.sorted, func(grant string) bool { return !refused.Trusted(grant) }) {
		return
	}
	p.passing, p.since = true, nil
	p.spawn(ctx, func(ctx context.Context) error {
		select {
		case p.s.sidePasses <- struct{}{}:
			defer func() { <-p.s.sidePasses }()
		case <-ctx.Done():
			return ctx.Err()
		}
		p.s.log.Info("more is trusted now; reading refused records again", "topic", p.topic, "partition", p.partition, "from", refused.From, "to", end)
		stillRefused, err := p.sidePass(ctx, refused, end)
		if err != nil {
			return err
		}
		return p.send(ctx, batch{stillRefused: stillRefused})
	})
}

// sidePass sends on what is newly trusted among the records from refused.From up to end.
func (p *partition) sidePass(ctx context.Context, refused *inbox.Unverified, end int64) (stillRefused *inbox.Unverified, err error) {
	client, err := p.s.kafka.client(kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: {p.partition: kgo.NewOffset().At(refused.From)}}))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for next := refused.From; next < end; {
		var records []*kgo.Record
		err := p.s.outlast(ctx, func(ctx context.Context) (err error) {
			records, next, err = p.readAgain(ctx, client, next)
			return err
		})
		if err != nil {
			return nil, err
		}
		events, err := p.check(ctx, slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset >= end }))
		if err != nil {
			return nil, err
		}
		stillRefused = stillRefused.Merge(unverifiedAmong(events))
		events = slices.DeleteFunc(events, func(e *event) bool {
			e.sidePass = true
			return !e.verified || refused.Trusted(e.grant)
		})
		if len(events) > 0 {
			if err := p.send(ctx, batch{events: events}); err != nil {
				return nil, err
			}
		}
	}
	return stillRefused, nil
}

// readAgain returns some records from next on, and the offset after them.
func (p *partition) readAgain(ctx context.Context, client *kgo.Client, next int64) ([]*kgo.Record, int64, error) {
	starts, err := kadm.NewClient(client).ListStartOffsets(ctx, p.topic)
	start, _ := starts.Lookup(p.topic, p.partition)
	if err = cmp.Or(err, start.Err); err != nil {
		return nil, next, fmt.Errorf("find the start of %s/%d: %w", p.topic, p.partition, err)
	}
	if start.Offset > next {
		p.s.log.Warn("retention has deleted records that were refused; `postern backfill` at their producer can send them again",
			"topic", p.topic, "partition", p.partition, "from", next, "to", start.Offset)
		return nil, start.Offset, nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTime)
	defer cancel()
	fetches := client.PollRecords(ctx, 1000)
	if records := fetches.Records(); len(records) > 0 {
		return records, records[len(records)-1].Offset + 1, nil
	}
	if err := fetches.Err(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, next, fmt.Errorf("read %s/%d again: %w", p.topic, p.partition, err)
	}
	return nil, next, nil
}

func (p *partition) finishSidePass(ctx context.Context, stillRefused *inbox.Unverified) error {
	to := p.position
	to.Unverified = stillRefused.Merge(p.since)
	_, err := p.pacer.commit(ctx, func(ctx context.Context, tx pgx.Tx, opening *pgx.Batch, _ int) ([]*event, error) {
		p.s.inbox.Advance(opening, to.Next, to)
		return nil, tx.SendBatch(ctx, opening).Close()
	})
	p.position, p.passing = to, false
	return err
}
