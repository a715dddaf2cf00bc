package pgoutput

import (
	"errors"
	"reflect"
	"testing"
)

var table = &Relation{OID: 7, Schema: "s", Name: "t", Columns: []Column{{"a", 25, -1}, {"é", 1043, 259}, {"c", 25, -1}}}

func TestRowsRoundTrip(t *testing.T) {
	relation, err := ParseRelation(AppendRelation(nil, table))
	if err != nil || !reflect.DeepEqual(relation, table) {
		t.Errorf("got %+v, %v", relation, err)
	}
	want := [][]byte{[]byte("x"), nil, {}}
	values, err := ParseInsert(AppendInsert(nil, 7, want), nil)
	if err != nil || !reflect.DeepEqual(values, want) {
		t.Errorf("got %#v, %v; NULL and empty must stay apart", values, err)
	}
}

func TestCutMessagesAreRefused(t *testing.T) {
	insert, relation := AppendInsert(nil, 7, [][]byte{[]byte("xy"), nil}), AppendRelation(nil, table)
	for n := range insert {
		if _, err := ParseInsert(insert[:n], nil); !errors.Is(err, ErrMalformed) {
			t.Errorf("insert cut at %d: %v", n, err)
		}
	}
	for n := range relation {
		if _, err := ParseRelation(relation[:n]); !errors.Is(err, ErrMalformed) {
			t.Errorf("relation cut at %d: %v", n, err)
		}
	}
}

func TestUnchangedValueInAnInsertIsRefused(t *testing.T) {
	insert := AppendInsert(nil, 7, [][]byte{nil})
	insert[len(insert)-1] = 'u'
	if _, err := ParseInsert(insert, nil); !errors.Is(err, ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

func TestLSNText(t *testing.T) {
	var l LSN
	if err := l.UnmarshalText([]byte("1A/00b3748")); err != nil || l != 0x1A000B3748 || l.String() != "1A/B3748" {
		t.Errorf("got %s, %v", l, err)
	}
	for _, bad := range []string{"", "12", "1/2x", "100000000/0"} {
		if l.UnmarshalText([]byte(bad)) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(AppendRelation(nil, table))
	f.Add(AppendInsert(nil, 7, [][]byte{[]byte("x"), nil}))
	f.Fuzz(func(t *testing.T, message []byte) {
		_, _, _ = ParseBegin(message)
		_, _, _ = ParseCommit(message)
		_, _, _, _ = ParseMessage(message)
		_, _ = ParseFrame(message)
		_, _ = ParseRelation(message)
		if values, err := ParseInsert(message, nil); err == nil {
			again, err := ParseInsert(AppendInsert(nil, 1, values), nil)
			if err != nil || !reflect.DeepEqual(values, again) {
				t.Errorf("%q became %q, %v", values, again, err)
			}
		}
	})
}
