package seal

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
)

var (
	testKey  = keys.FromSeed("reservations", [32]byte{1})
	signedAt = time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC)
)

func publicOf(key *keys.Private) ed25519.PublicKey {
	public, _ := key.Public().PublicKey()
	return public
}

// events returns records of the size and shape that the relay writes.
func events(n, valueBytes int) []*kgo.Record {
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]*kgo.Record, n)
	for i := range records {
		id, key := fmt.Sprintf("evt-%d", 1000000+i), fmt.Appendf(nil, "r-%d", random.IntN(1000000))
		value := fmt.Appendf(nil, "\x00\x00\x00\x00\x01AulaReservada\x02%s%s%x", id, key, random.Uint32())
		value = append(value, make([]byte, max(0, valueBytes-len(value)))...)
		r := &kgo.Record{Topic: "campus.reservas.v1", Partition: 3, Key: key, Value: value, Headers: make([]kgo.RecordHeader, 0, 10)}
		for pair := range slices.Chunk([]string{
			envelope.ID, id, envelope.SpecVersion, "1.0", envelope.EventID, id, envelope.Source, "reservations",
			envelope.Type, "AulaReservada", envelope.Time, "2026-09-24T08:00:00.123456Z", envelope.ContentType, envelope.AvroContentType,
			envelope.Version, "1", envelope.Fingerprint, string(envelope.AppendFingerprint(nil, "AulaReservada", 1, key, value)),
		}, 2) {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
		}
		records[i] = r
	}
	return records
}

func signed(records []*kgo.Record) []*kgo.Record {
	var s Signer
	s.Add(records...)
	s.Sign(nil, testKey, signedAt)
	return records
}

func rootOf(records []*kgo.Record) node {
	var t tree
	for _, r := range records {
		t.add(leaf{hash: new(leafHasher).sum(r.Topic, r, r.Headers)})
	}
	return *t.build()
}

func verifies(v *Verifier, key ed25519.PublicKey, r *kgo.Record) bool {
	covered, value, _ := Split(r.Headers)
	proof, err := Parse(value)
	return err == nil && v.Verify(key, &proof, r.Topic, r, covered)
}

func withSignature(r *kgo.Record, value []byte) *kgo.Record {
	changed := *r
	changed.Headers = slices.Clone(r.Headers)
	changed.Headers[len(changed.Headers)-1].Value = value
	return &changed
}

func signatureOf(r *kgo.Record) []byte { return r.Headers[len(r.Headers)-1].Value }

func TestEveryTreeSizeVerifiesInAnyOrder(t *testing.T) {
	random, public := rand.New(rand.NewPCG(3, 4)), publicOf(testKey)
	var shared Verifier
	for n := 1; n <= treeSize+3; n++ {
		records := signed(events(n, 0))
		random.Shuffle(n, func(i, j int) { records[i], records[j] = records[j], records[i] })
		if !verifies(new(Verifier), public, records[n-1]) {
			t.Fatalf("a record of %d does not verify alone", n)
		}
		for _, r := range records {
			if !verifies(&shared, public, r) {
				t.Fatalf("a record of %d does not verify: %s", n, signatureOf(r))
			}
		}
	}
}

// The checksum database's code is an independent implementation of RFC 6962.
func TestPathsAreThoseOfRFC6962(t *testing.T) {
	for _, n := range []int{1, 2, 3, 5, 6, 7, 13, 64, 65, 100, treeSize} {
		records := events(n, 0)
		root := rootOf(records)
		for i, r := range signed(records) {
			covered, value, _ := Split(r.Headers)
			proof, _ := Parse(value)
			var path tlog.RecordProof
			for text := range slices.Chunk(proof.path, nodeChars) {
				var hash tlog.Hash
				decode(hash[:], text)
				path = slices.Insert(path, 0, hash)
			}
			if err := tlog.CheckRecord(path, int64(n), root, int64(i), new(leafHasher).sum(r.Topic, r, covered)); err != nil {
				t.Fatalf("record %d of %d: %v", i, n, err)
			}
		}
	}
}

func TestPartitionsShareATreeAndTopicsDoNot(t *testing.T) {
	records := events(7, 0)
	for i, r := range records {
		r.Partition = int32(2 - i%3)
	}
	records[4].Topic = "another"
	var got []string
	for _, r := range signed(records) {
		proof, _ := Parse(signatureOf(r))
		got = append(got, fmt.Sprint(proof.index, "/", proof.size))
		if !verifies(new(Verifier), publicOf(testKey), r) {
			t.Errorf("%s does not verify", signatureOf(r))
		}
	}
	if want := []string{"3/6", "2/6", "0/6", "4/6", "0/1", "1/6", "5/6"}; !slices.Equal(got, want) {
		t.Errorf("places in trees: got %v, want %v", got, want)
	}
}

func TestAnyChangeIsRefused(t *testing.T) {
	changes := map[string]func(r *kgo.Record){
		"topic":           func(r *kgo.Record) { r.Topic += "x" },
		"partition":       func(r *kgo.Record) { r.Partition++ },
		"key":             func(r *kgo.Record) { r.Key[0]++ },
		"value":           func(r *kgo.Record) { r.Value[len(r.Value)-1]++ },
		"header value":    func(r *kgo.Record) { r.Headers[2].Value[0]++ },
		"header name":     func(r *kgo.Record) { r.Headers[2].Key = "ce_iD" },
		"header boundary": func(r *kgo.Record) { r.Headers[1] = kgo.RecordHeader{Key: "ce_specversion1", Value: []byte(".0")} },
		"header order":    func(r *kgo.Record) { r.Headers[0], r.Headers[1] = r.Headers[1], r.Headers[0] },
		"header removed":  func(r *kgo.Record) { r.Headers = r.Headers[1:] },
		"header added":    func(r *kgo.Record) { r.Headers = slices.Insert(r.Headers, 0, kgo.RecordHeader{}) },
	}
	for name, change := range changes {
		for _, valueBytes := range []int{0, copyLimit} {
			records := signed(events(5, valueBytes))
			change(records[2])
			var v Verifier
			for i, r := range slices.Concat(records[2:3], records) { // first with nothing cached, then in a known tree
				if got := verifies(&v, publicOf(testKey), r); got != (r != records[2]) {
					t.Errorf("%s, %d bytes: check %d gave %v", name, valueBytes, i, got)
				}
			}
		}
	}
}

func TestNullIsNotEmpty(t *testing.T) {
	for name, r := range map[string]kgo.Record{
		"key": {Key: []byte{}}, "value": {Value: []byte{}}, "header": {Headers: []kgo.RecordHeader{{Value: []byte{}}}},
	} {
		null := kgo.Record{Headers: make([]kgo.RecordHeader, len(r.Headers))}
		if h := new(leafHasher); h.sum("t", &r, r.Headers) == h.sum("t", &null, null.Headers) {
			t.Errorf("an empty %s hashes like a null one", name)
		}
	}
}

func TestALeafDoesNotDependOnTheOneBefore(t *testing.T) {
	var used leafHasher
	for _, names := range []string{"t a b", "t a b", "t ab", "u ab", "u", "t a b", "t a c"} {
		topic, rest, _ := strings.Cut(names, " ")
		var r kgo.Record
		for name := range strings.FieldsSeq(rest) {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: name})
		}
		if used.sum(topic, &r, r.Headers) != new(leafHasher).sum(topic, &r, r.Headers) {
			t.Errorf("%q was hashed with the last record's frame", names)
		}
	}
}

func TestLargeValuesHashLikeSmallOnes(t *testing.T) {
	value := bytes.Repeat([]byte{7}, 0x1000)
	frame := sha256.Sum256([]byte("\x02\x02t"))
	want := sha256.Sum256(slices.Concat([]byte{0}, frame[:], []byte("\x00\x00\x00\x00\x00\x81\x20"), value))
	if got := new(leafHasher).sum("t", &kgo.Record{Value: value}, nil); got != want {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestAKnownTreeStillChecksEveryByteAndTheKey(t *testing.T) {
	records, public := signed(events(11, 0)), publicOf(testKey)
	var v Verifier
	for _, r := range records[8:10] {
		for i := range signatureOf(r) {
			if !verifies(&v, public, records[8]) {
				t.Fatal("a forgery spoiled the cache")
			}
			changed := slices.Clone(signatureOf(r))
			changed[i] ^= 1
			if verifies(&v, public, withSignature(r, changed)) {
				t.Fatalf("accepted with byte %d changed: %s", i, changed)
			}
		}
	}
	if verifies(&v, publicOf(keys.New("other")), records[8]) {
		t.Error("another key verified a cached tree")
	}
}

func TestHeadersAfterTheSignatureAreNotCovered(t *testing.T) {
	r := signed(events(1, 0))[0]
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: envelope.EventID}, kgo.RecordHeader{Key: envelope.Signature})
	if covered, _, _ := Split(r.Headers); len(covered) != 9 || cap(covered) != 9 || !verifies(new(Verifier), publicOf(testKey), r) {
		t.Errorf("%d headers are covered, want the first 9 and a valid record", len(covered))
	}
}

func TestConcurrentVerification(t *testing.T) {
	records := signed(events(4*treeSize, 0))
	var v Verifier
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for _, r := range records {
				if !verifies(&v, publicOf(testKey), r) {
					t.Error("an honest record was refused")
				}
			}
		})
	}
	wg.Wait()
}

func TestSignAllocatesNothingAndKeepsItsBound(t *testing.T) {
	key := keys.New("longest")
	key.ID = strings.Repeat("k", keys.MaxIDBytes)
	records, signer := append(events(treeSize, 0), events(2, 100_000)...), new(Signer)
	arena := make([]byte, 0, len(records)*MaxHeaderBytes)
	if n := testing.AllocsPerRun(10, func() {
		signer.Add(unsign(records)...)
		signer.Sign(arena, key, signedAt)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
	if n := len(envelope.Signature) + len(signatureOf(records[treeSize-1])); n > MaxHeaderBytes {
		t.Errorf("a header of %d bytes exceeds %d", n, MaxHeaderBytes)
	}
}

func unsign(records []*kgo.Record) []*kgo.Record {
	for _, r := range records {
		r.Headers = r.Headers[:9]
	}
	return records
}

// Only the header that the signer wrote may verify, whatever the cache holds.
func FuzzHeader(f *testing.F) {
	records, public := signed(events(6, 0)), publicOf(testKey)
	for _, r := range records {
		f.Add(signatureOf(r))
	}
	f.Add([]byte("v1......"))
	var v Verifier
	f.Fuzz(func(t *testing.T, value []byte) {
		verifies(&v, public, records[len(value)%6])
		if got := verifies(&v, public, withSignature(records[4], value)); got != bytes.Equal(value, signatureOf(records[4])) {
			t.Fatalf("%q gave %v", value, got)
		}
	})
}
