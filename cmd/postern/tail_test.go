package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
	"github.com/postern/postern/internal/seal/sealtest"
	"github.com/postern/postern/internal/subjects"
	"github.com/postern/postern/internal/trust"
)

func TestTailPrintsEveryKindOfRecord(t *testing.T) {
	topic, registryURL, file, key := rig.Topic(t, 2), registrytest.Start(t), filepath.Join(t.TempDir(), "trust.yaml"), keys.New("orders")
	rig.Check(t, trust.Add(file, "orders", []string{"Placed"}, key.Public()))
	registry, err := sr.NewClient(sr.URLs(registryURL))
	rig.Check(t, err)
	schema, err := registry.CreateSchema(t.Context(), topic+"-value", sr.Schema{Schema: `{"type":"record","name":"Placed","fields":[{"name":"n","type":"int"}]}`})
	rig.Check(t, err)
	event := func(eventType string, value []byte) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: []byte("o-1"), Value: value, Headers: []kgo.RecordHeader{
			{Key: envelope.Source, Value: []byte("orders")}, {Key: envelope.Type, Value: []byte(eventType)}, {Key: "tenant", Value: []byte("t1")},
		}}
	}
	records := []*kgo.Record{
		event("Placed", append(subjects.AppendPrefix(nil, schema.ID), 14)), event("Paid", nil), event("Placed", subjects.AppendPrefix(nil, 9999)),
		{Topic: topic, Key: []byte("\x1b[2J\u009b\u202e"), Value: []byte("{\n\"a\": \"<é>\"}")},
	}
	sealtest.Sign(key, time.Now(), records[:3]...)
	records[0].Headers = append(records[0].Headers, kgo.RecordHeader{Key: "tenant", Value: []byte("added by a mirror")})
	records[3].Headers = []kgo.RecordHeader{{Key: envelope.Time, Value: []byte("2026-09-24T08:00:00+24:00")}} // which JSON's encoder refuses
	records[2].Key = []byte("o-2")

	// In a transaction, so that a marker is the last thing in the partition.
	client := rig.Client(t, rig.Brokers(t), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.TransactionalID(topic))
	rig.Check(t, client.BeginTransaction())
	rig.Check(t, client.ProduceSync(t.Context(), records...).FirstErr())
	rig.Check(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	tail := func(args ...string) rig.Result {
		return rig.Run(t, rig.Command{Path: rig.Postern(t), Args: append([]string{"tail", "--brokers", rig.Brokers(t)[0]}, args...)})
	}
	tail(topic, "--follow", "--limit", "4") // until the marker is written

	got := tail(topic, "--registry", registryURL, "--trust", file)
	lines := strings.Split(got.Stdout, "\n")
	if got.Code != 0 || len(lines) != 5 {
		t.Fatalf("got %+v", got)
	}
	for i, parts := range [][]string{
		{fmt.Sprintf(`{"partition":0,"offset":0,"key":"o-1","source":"orders","type":"Placed","verdict":"verified","key_id":%q,"headers":{"tenant":"t1"},"data":{"n":7}}`, key.ID)},
		{`"verdict":"not-permitted"`, `"data":null}`},
		{`"verdict":"bad-signature"`, `"data_base64":"AAAAJw8="`, "no such schema"},
		{`"key":"\u001b[2J\u009b\u202e"`, `"verdict":"unknown-producer"`, `"data":{"a":"<é>"}`},
	} {
		for _, part := range parts {
			if !strings.Contains(lines[i], part) {
				t.Errorf("%s lacks %s", lines[i], part)
			}
		}
	}
	if got := tail(topic, "--key", "o-2"); strings.Count(got.Stdout, "\n") != 1 || !strings.Contains(got.Stdout, `"unchecked"`) {
		t.Errorf("one key, with no trust file: %+v", got)
	}
	if got := tail(topic, "--since", "0s"); got.Code != 0 || got.Stdout != "" {
		t.Errorf("since now: %+v", got)
	}
	if got := tail(topic + "-mistyped"); got.Code != 1 || !strings.Contains(got.Stderr, "check its name") {
		t.Errorf("an unknown topic: %+v", got)
	}
}
