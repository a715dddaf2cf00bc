package asyncapi_test

import (
	"encoding/json"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/postern/postern/internal/asyncapi"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/rig"
)

func TestOfficialParserAcceptsTheDocument(t *testing.T) {
	set, err := contract.LoadFS(fstest.MapFS{
		"money.avsc": {Data: []byte(`{"type":"record","name":"shop.Money","fields":[
			{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}}]}`)},
		"placed.avsc": {Data: []byte(`{"type":"record","name":"shop.Placed","doc":"An order.",
			"postern":{"topic":"shop-orders.v1","type":"order/placed","key":"id","deprecated":"2026-01-01","sunset":"2027-01-01"},"fields":[
			{"name":"id","type":"string"},{"name":"total","type":"Money"},{"name":"tax","type":["null","Money"],"default":null}]}`)},
		"paid.avsc": {Data: []byte(`{"type":"record","name":"shop.Paid","postern":{"topic":"shop-orders.v1"},"fields":[
			{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
			{"name":"how","type":{"type":"enum","name":"How","symbols":["CARD","CASH"]}}]}`)},
		"tree.avsc": {Data: []byte(`{"type":"record","name":"Tree","fields":[{"name":"kids","type":{"type":"array","items":"Tree"}}]}`)},
	})
	rig.Check(t, err)
	document, err := json.Marshal(asyncapi.New(asyncapi.Info{Title: "Shop", Version: "1"}, []string{"kafka:9092"}, set.All()))
	rig.Check(t, err)
	got := rig.Output(t, rig.Command{
		Path: rig.Program(t, "node"), Args: []string{"testdata/parse.js"}, Stdin: string(document),
		Env: []string{"NODE_PATH=" + rig.NodeModules(t, "@asyncapi/parser@3.6.6", "@asyncapi/avro-schema-parser@3.1.0")},
	})
	const want = `send outbox.event.{aggregatetype} Tree version 1 kids
send shop-orders.v1 Paid version 1 at,how
send shop-orders.v1 order/placed version 1 id,total,tax
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
