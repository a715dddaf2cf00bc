// This program is compiled with generated packages, which fill events. For each line of cases it
// takes every way from fastavro's bytes and JSON back to Avro.
package main

import (
	"encoding/json"
	"log"
	"os"
	"reflect"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/schemas"
)

var events = map[string]schemas.Event{}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	log.SetFlags(0)
	for in := json.NewDecoder(os.Stdin); in.More(); {
		var test struct {
			Name, JSON string
			Avro       []byte
		}
		check(in.Decode(&test))
		log.SetPrefix(test.Name + ": ")
		c := must(contract.Of(events[test.Name]))
		encode := func(payload []byte) []byte { return must(c.Schema.Encode([]byte{}, payload)) }
		fromAvro, fromJSON := reflect.New(reflect.TypeOf(events[test.Name])), reflect.New(reflect.TypeOf(events[test.Name]))
		check(must(c.Binding.Decoder(c.Schema)).Decode(test.Avro, fromAvro.Interface()))
		printed := must(c.Schema.AppendJSON(nil, test.Avro))
		check(c.Binding.DecodeJSON(printed, fromJSON.Interface()))
		check(json.NewEncoder(os.Stdout).Encode(map[string][]byte{
			"JSON":               encode([]byte(test.JSON)),
			"Avro, JSON":         encode(printed),
			"Avro, struct":       encode(must(c.Binding.AppendJSON(nil, fromAvro.Elem()))),
			"Avro, JSON, struct": encode(must(c.Binding.AppendJSON(nil, fromJSON.Elem()))),
		}))
	}
}
