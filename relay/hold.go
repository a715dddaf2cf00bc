package relay

import (
	"context"
	"encoding/json"
	"hash/maphash"

	"github.com/postern/postern/internal/parked"
)

// holds is the keys, by topic, whose rows must wait behind one that has just failed (Ordered).
type holds map[parked.Key]bool

func (it *item) holdKey() parked.Key {
	return parked.Key{Topic: it.Record.Topic, Key: string(it.Record.Key)}
}

// admit reports whether the item may be sent now. If not, it holds back its key's later items.
func (h holds) admit(it *item) bool {
	if it.Record.Key == nil || len(h) == 0 && it.failure == nil {
		return it.failure == nil && !it.waiting
	}
	key := it.holdKey()
	if it.failure != nil {
		h[key] = true
		return false
	}
	it.waiting = it.waiting || h[key] || h[parked.Key{Key: key.Key}]
	return !it.waiting
}

// keyFilter is a Bloom filter over the keys in the parked store. It keeps memory flat however much is
// parked, and spares every other key a query.
type keyFilter struct {
	seed maphash.Seed
	bits []uint64 // nil while the store is empty
}

const filterBits = 1 << 23

func (f *keyFilter) load(ctx context.Context, s *session) error {
	f.bits = nil
	return s.owner.EachKey(ctx, s.pool, f.add)
}

func (f *keyFilter) positions(key []byte) [2]uint64 {
	hash := maphash.Bytes(f.seed, key)
	return [2]uint64{hash % filterBits, hash >> 32 % filterBits}
}

func (f *keyFilter) add(key []byte) {
	if f.bits == nil {
		f.seed, f.bits = maphash.MakeSeed(), make([]uint64, filterBits/64)
	}
	for _, p := range f.positions(key) {
		f.bits[p/64] |= 1 << (p % 64)
	}
}

func (f *keyFilter) mayHave(key []byte) bool {
	for _, p := range f.positions(key) {
		if f.bits[p/64]&(1<<(p%64)) == 0 {
			return false
		}
	}
	return true
}

// recall applies to a batch what the parked store knows: which rows it has, and which must wait behind those.
func (s *sender) recall(ctx context.Context, b *batch) error {
	if s.parkedKeys.bits == nil {
		return nil
	}
	var suspects []int
	var refs []parked.Ref
	for i := range b.items {
		if it := &b.items[i]; !it.skip && s.parkedKeys.mayHave(it.Record.Key) {
			suspects, refs = append(suspects, i), append(refs, it.ref())
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	var known map[parked.Ref]parked.Memory
	err := bounded(ctx, func(ctx context.Context) (err error) {
		known, err = s.owner.Recall(ctx, s.pool, refs)
		return err
	})
	if err != nil {
		return err
	}
	var sendable []*item
	for n, i := range suspects {
		it := &b.items[i]
		memory, stored := known[refs[n]]
		it.skip = stored
		if memory.State == parked.Corrected {
			if err := s.encoder.encode(ctx, b, s.encoder.adopt(it), memory.Correction); err != nil {
				return err
			}
		}
		if !it.skip && it.failure == nil && it.Record.Key != nil {
			sendable = append(sendable, it)
		}
	}
	s.encoder.sign(b)
	return bounded(ctx, func(ctx context.Context) error { return s.holdBack(ctx, sendable) })
}

// holdBack marks the items that stand behind a parked row. One that comes before it is a copy of a
// delivered event: it goes now, where behind the other it would end up as its key's last.
func (s *sender) holdBack(ctx context.Context, items []*item) error {
	keys := make([]parked.Key, len(items))
	for i, it := range items {
		keys[i] = it.holdKey()
	}
	stored, err := s.owner.Holders(ctx, s.pool, keys)
	if err != nil {
		return err
	}
	holders := make(map[parked.Key]origin, len(stored))
	for key, text := range stored {
		var holder origin
		_ = json.Unmarshal(text, &holder) // an erased row has none, and then nothing precedes it
		holders[key] = holder
	}
	for i, it := range items {
		if holder, held := holders[keys[i]]; held {
			row, _ := it.origin()
			it.waiting = s.own() == "" || !row.precedes(holder)
		}
	}
	return nil
}
