package relay

import (
	"context"
	"hash/maphash"

	"github.com/postern/postern/internal/parked"
)

// holds is the keys, by topic, whose rows must wait behind a parked one (Ordered).
type holds map[parked.Key]bool

func (it *item) holdKey() parked.Key {
	return parked.Key{Topic: it.Record.Topic, Key: string(it.Record.Key)}
}

// admit reports whether the item may be sent now. If not, it holds back its key's later items.
func (h holds) admit(it *item) bool {
	if it.Record.Key == nil || len(h) == 0 && it.failure == nil {
		return it.failure == nil
	}
	key := it.holdKey()
	if it.failure != nil {
		h[key] = true
		return false
	}
	it.waiting = h[key] || h[parked.Key{Key: key.Key}]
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

// recall applies to a batch what the parked store knows of its rows, and returns the keys that are held.
func (s *sender) recall(ctx context.Context, b *batch) (holds, error) {
	if s.parkedKeys.bits == nil {
		return holds{}, nil
	}
	var suspects []int
	var refs []parked.Ref
	var keys []parked.Key
	asked := holds{}
	for i := range b.items {
		if it := &b.items[i]; !it.skip && s.parkedKeys.mayHave(it.Record.Key) {
			suspects, refs = append(suspects, i), append(refs, it.ref())
		}
	}
	if len(suspects) == 0 {
		return holds{}, nil
	}
	var known map[parked.Ref]parked.Memory
	err := bounded(ctx, func(ctx context.Context) (err error) {
		known, err = s.owner.Recall(ctx, s.pool, refs)
		return err
	})
	if err != nil {
		return nil, err
	}
	for n, i := range suspects {
		it := &b.items[i]
		memory, stored := known[refs[n]]
		it.skip = stored
		if memory.State == parked.Corrected {
			if err := s.encoder.encode(ctx, b, s.encoder.adopt(it), memory.Correction); err != nil {
				return nil, err
			}
			s.encoder.sign(b, b.items[i:i+1])
		}
		if key := it.holdKey(); !it.skip && !asked[key] {
			asked[key], keys = true, append(keys, key)
		}
	}
	var held holds
	err = bounded(ctx, func(ctx context.Context) (err error) {
		held, err = s.owner.Held(ctx, s.pool, keys)
		return err
	})
	return held, err
}
