package seal

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const benchRecords = 2048

func perRecord(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*benchRecords), "ns/record")
}

func BenchmarkSign(b *testing.B) {
	for _, valueBytes := range []int{60, 2000, 100_000} {
		b.Run(fmt.Sprint(valueBytes), func(b *testing.B) {
			records, signer := events(benchRecords, valueBytes), new(Signer)
			arena := make([]byte, 0, benchRecords*MaxHeaderBytes)
			b.ReportAllocs()
			for b.Loop() {
				signer.Add(unsign(records)...)
				signer.Sign(arena, testKey, signedAt)
			}
			perRecord(b)
		})
	}
}

func BenchmarkVerify(b *testing.B) {
	records, public := signed(events(benchRecords, 60)), publicOf(testKey)
	var v Verifier
	b.ReportAllocs()
	for b.Loop() {
		for i := range v.slots {
			v.slots[i].key = v.slots[i].key[:0] // each tree is new, as in a stream
		}
		for _, r := range records {
			if !verifies(&v, public, r) {
				b.Fatal("refused")
			}
		}
	}
	perRecord(b)
}

// BenchmarkAddedBytes reports what signing adds to each record of a batch, and times its compression.
func BenchmarkAddedBytes(b *testing.B) {
	flatten := func(records []*kgo.Record) (batch []byte) {
		for _, r := range records {
			batch = append(append(batch, r.Key...), r.Value...)
			for _, h := range r.Headers {
				batch = append(append(append(batch, byte(len(h.Key))), h.Key...), byte(len(h.Value)))
				batch = append(batch, h.Value...)
			}
		}
		return batch
	}
	without, with := flatten(events(benchRecords, 60)), flatten(signed(events(benchRecords, 60)))
	for name, codec := range map[string]kgo.CompressionCodec{"snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()} {
		b.Run(name, func(b *testing.B) {
			compressor, err := kgo.DefaultCompressor(codec)
			if err != nil {
				b.Fatal(err)
			}
			var buffer bytes.Buffer
			size := func(batch []byte) int {
				buffer.Reset()
				out, _ := compressor.Compress(&buffer, batch)
				return len(out)
			}
			for b.Loop() {
				size(with)
			}
			perRecord(b)
			b.ReportMetric(float64(len(with)-len(without))/benchRecords, "raw-B/record")
			b.ReportMetric(float64(size(with)-size(without))/benchRecords, "compressed-B/record")
		})
	}
}
