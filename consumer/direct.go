package consumer

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/inbox/direct"
)

func init() {
	direct.Open = func(consumer any) direct.Entrance {
		c := consumer.(*Consumer)
		return direct.Entrance{Pool: c.pool, Deliver: c.deliverDirect}
	}
}

func (c *Consumer) deliverDirect(ctx context.Context, given []direct.Event) ([]direct.Result, error) {
	events := make([]*event, len(given))
	for i := range given {
		var err error
		if events[i], err = c.directEvent(ctx, given[i]); err != nil {
			return nil, err
		}
	}
	if err := c.deliver(ctx, events); err != nil {
		return nil, err
	}
	results := make([]direct.Result, len(events))
	for i, e := range events {
		if e.outcome == refused {
			return nil, fmt.Errorf("event %q is refused as %s: %s", e.ID, e.verdict.code, e.verdict.reason)
		}
		results[i] = direct.Result{Duplicate: e.outcome == duplicate, Reply: *e.reply}
	}
	return results, nil
}

// directEvent takes a value through its contract and back, as the way from a producer would.
func (c *Consumer) directEvent(ctx context.Context, given direct.Event) (*event, error) {
	claimed := httpsig.Event{Key: given.Key, Meta: envelope.Meta{
		Source: given.Producer, ID: given.ID, Time: given.Time, Type: envelope.TombstoneType, Version: 1,
	}}
	var body []byte
	if given.Value != nil {
		written, err := contract.Of(given.Value)
		if err != nil {
			return nil, err
		}
		if body, err = written.Binding.AppendJSON(nil, reflect.Indirect(reflect.ValueOf(given.Value))); err != nil {
			return nil, fmt.Errorf("%s breaks its contract: %w", written.Type, err)
		}
		id, _ := fieldText(body, written.IDField) // empty where the contract names no field
		key, _ := fieldText(body, written.KeyField)
		claimed.Type, claimed.Version = written.Type, written.Version
		claimed.ID, claimed.Key = cmp.Or(claimed.ID, id), cmp.Or(claimed.Key, key)
	}
	claimed.ID = cmp.Or(claimed.ID, rand.Text())
	var headers []kgo.RecordHeader
	for name, value := range given.Headers {
		headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	e := callbackEvent(claimed, headers, body, time.Now())
	if e.verified, e.handler = true, c.routes.find("", e.Type, e.Version); e.handler == nil {
		return nil, fmt.Errorf("%s version %d has no handler", e.Type, e.Version)
	}
	if err := cmp.Or(e.validate(), e.handler.decode(ctx, e)); err != nil {
		return nil, fmt.Errorf("%s breaks its contract: %w", e.Type, err)
	}
	return e, nil
}
