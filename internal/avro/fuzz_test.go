package avro_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	hamba "github.com/hamba/avro/v2"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/rig"
)

func allCases() cases {
	all := cases{twins: {`{"next":{"next":null,"b":1},"a":1}`: ""}, treeSchema: {`{"name":"a","next":{"name":"b"}}`: ""}}
	for _, c := range []cases{numberCases, decimalCases, timeCases, textCases, containerCases, unionCases} {
		maps.Copy(all, c)
	}
	return all
}

func allSchemas() []string { return slices.Sorted(maps.Keys(allCases())) }

// seed gives the fuzzer every payload of the tables with its schema's number, as JSON or as Avro.
func seed(f *testing.F, asAvro bool) (all []*avro.Schema) {
	for i, text := range allSchemas() {
		all = append(all, parse(f, text))
		for payload := range allCases()[text] {
			if data, _ := all[i].Encode(nil, []byte(payload)); asAvro {
				f.Add(uint8(i), data)
			} else {
				f.Add(uint8(i), []byte(payload))
			}
		}
	}
	return all
}

func FuzzEncode(f *testing.F) {
	all := seed(f, false)
	f.Fuzz(func(t *testing.T, n uint8, payload []byte) {
		s := all[int(n)%len(all)]
		data, err := s.Encode(nil, payload)
		if err != nil {
			return
		}
		printed, err := s.AppendJSON(nil, data)
		if err != nil || !json.Valid(payload) || !bytes.Equal(encode(t, s, string(printed)), data) {
			t.Fatalf("%s took %q as %x, which reads %s, %v", s.Text(), payload, data, printed, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	all, trees := seed(f, true), bind[tree](f, treeSchema)
	f.Fuzz(func(t *testing.T, n uint8, data []byte) {
		s := all[int(n)%len(all)]
		printed, err := s.AppendJSON(nil, data)
		if err == nil && !json.Valid(printed) {
			t.Fatalf("%s printed %x as %s", s.Text(), data, printed)
		}
		if d, unreadable := trees.Decoder(s); unreadable == nil && s.Name == "Tree" && (d.Decode(data, &tree{}) == nil) != (err == nil) {
			t.Fatalf("the decoders disagree on %x", data)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range allSchemas() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := avro.Parse(text)
		if err != nil {
			return
		}
		if again := parse(t, s.Text()).Text(); again != s.Text() {
			t.Fatalf("%s became %s", s.Text(), again)
		}
		_, _ = avro.Example(s)
	})
}

func TestEveryDayAgreesWithPackageTime(t *testing.T) {
	s := parse(t, logical("int", "date"))
	for _, year := range []int{0, 1, 4, 100, 400, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 9999} {
		for month := range 14 {
			for day := range 33 {
				text := fmt.Sprintf("%04d-%02d-%02d", year, month, day)
				want, invalid := time.Parse(time.DateOnly, text)
				data, err := s.Encode(nil, strconv.AppendQuote(nil, text))
				if days, _ := binary.Varint(data); (err == nil) != (invalid == nil) || err == nil && days*86400 != want.Unix() {
					t.Fatalf("%s: day %d, %v", text, days, err)
				}
			}
		}
	}
}

func TestRandomValuesEncodeAsHambaDoes(t *testing.T) {
	text := record("R", field("n", `"long"`), field("f", `"double"`), field("s", `"string"`),
		field("d", decimal(38, 5)), field("t", logical("long", "timestamp-micros")))
	s, random := parse(t, text), rand.New(rand.NewPCG(1, 2))
	reference, err := hamba.ParseWithCache(text, "", &hamba.SchemaCache{})
	rig.Check(t, err)
	for range 2000 {
		whole := func() int64 { return int64(random.Uint64()) >> random.IntN(64) }
		runes := make([]rune, random.IntN(40))
		for i := range runes {
			runes[i] = random.Int32N(1 << (5 + random.IntN(16)))
		}
		amount := new(big.Rat).SetFrac(new(big.Int).Mul(big.NewInt(whole()), big.NewInt(whole())), big.NewInt(1e5))
		at := time.UnixMicro(random.Int64N(3e17) - 6e16).In(time.FixedZone("", 60*(random.IntN(1440)-720)))
		value := map[string]any{"n": whole(), "f": random.NormFloat64() * float64(whole()), "s": string(runes), "d": amount, "t": at}
		want, err := hamba.Marshal(reference, value)
		rig.Check(t, err)

		value["d"] = json.Number(amount.FloatString(5 + random.IntN(3)))
		payload, _ := json.Marshal(value)
		// hamba pads some negative decimals, so it rewrites ours before the comparison.
		var read map[string]any
		rig.Check(t, hamba.Unmarshal(reference, encode(t, s, string(payload)), &read))
		if got, _ := hamba.Marshal(reference, read); !bytes.Equal(got, want) {
			t.Fatalf("%s:\n got %x\nwant %x", payload, got, want)
		}
		if printed, err := s.AppendJSON(nil, want); err != nil || !bytes.Contains(printed, strconv.AppendQuote(nil, amount.FloatString(5))) {
			t.Fatalf("%s reads %s, %v", payload, printed, err)
		}
	}
}
