package seal

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/rig"
)

// TestTheDocumentedVectors holds the format still: other teams' verifiers are written from that page.
func TestTheDocumentedVectors(t *testing.T) {
	var seed [32]byte
	for i := range seed {
		seed[i] = byte(i)
	}
	key := keys.FromSeed("orders", seed)
	id := func(text string) kgo.RecordHeader { return kgo.RecordHeader{Key: "ce_id", Value: []byte(text)} }
	records := []*kgo.Record{
		{Key: []byte("o-1"), Value: []byte("placed"), Headers: []kgo.RecordHeader{id("e1")}},
		{Key: []byte("o-1"), Headers: []kgo.RecordHeader{id("e2"), {Key: "note"}}},
		{Value: []byte{}},
		{Key: []byte("o-1"), Value: []byte("placed"), Headers: []kgo.RecordHeader{id("e1")}},
	}
	public, _ := json.Marshal(key.Public())
	lines := []string{string(public)}
	for i, r := range records {
		r.Topic, r.Partition = "orders.v1", 2
		hasher := new(leafHasher)
		sum := hasher.sum(r.Topic, r, r.Headers)
		lines = append(lines, fmt.Sprintf("names %d  %x", i%3, hasher.frameInput), fmt.Sprintf("input %d  %x", i%3, hasher.buffer), fmt.Sprintf("leaf %d   %x", i%3, sum))
	}
	signer, at := new(Signer), time.UnixMilli(1790236800000)
	lines = append(lines, fmt.Sprintf("root     %x", rootOf(records[:3])))
	signer.Add(records[:3]...)
	signer.Sign(nil, key, at)
	lines = append(lines, fmt.Sprintf("message  %x", signer.tree.message))
	signer.Add(records[3])
	signer.Sign(nil, key, at)
	for _, r := range records {
		lines = append(lines, string(signatureOf(r)))
	}

	page, err := os.ReadFile(rig.Path(t, "docs/signatures.md"))
	rig.Check(t, err)
	for _, line := range lines {
		if !strings.Contains(string(page), "\n"+line+"\n") {
			t.Errorf("the page lacks the line\n%s", line)
		}
	}
}
