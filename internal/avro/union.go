package avro

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
)

// token is a set of the kinds of JSON value.
type token uint8

const (
	tokenNull token = 1 << iota
	tokenBoolean
	tokenNumber
	tokenString
	tokenArray
	tokenObject
	tokenKinds = iota
)

// tokens gives the kind of value that a byte starts.
var tokens = [256]token{
	'n': tokenNull, 't': tokenBoolean, 'f': tokenBoolean, '"': tokenString, '[': tokenArray, '{': tokenObject,
	'-': tokenNumber, '0': tokenNumber, '1': tokenNumber, '2': tokenNumber, '3': tokenNumber, '4': tokenNumber,
	'5': tokenNumber, '6': tokenNumber, '7': tokenNumber, '8': tokenNumber, '9': tokenNumber,
}

var formTokens = [...]token{
	formNull: tokenNull, formBoolean: tokenBoolean, formArray: tokenArray, formDecimal: tokenNumber | tokenString,
	formInt: tokenNumber, formLong: tokenNumber, formFloat: tokenNumber, formDouble: tokenNumber, formUint32: tokenNumber,
	formRecord: tokenObject, formMap: tokenObject, formDuration: tokenObject,
	formBytes: tokenString, formString: tokenString, formEnum: tokenString, formFixed: tokenString, formUUID: tokenString,
	formDate: tokenString, formTime: tokenString, formTimestamp: tokenString, formLocalTimestamp: tokenString,
}

func (s *Schema) takes() token { return formTokens[s.form] }

// unionPlan sorts a union's branches by the JSON that they take.
type unionPlan struct {
	candidates [tokenKinds][]int
	// tags finds a branch by "$" and its label. {"$bytes": "abcd"} names its branch where a bare
	// value would fit several. Only a union of several types besides null has tags.
	tags map[string]int
}

func planUnion(s *Schema) *unionPlan {
	plan := &unionPlan{}
	if len(s.NonNull()) > 1 {
		plan.tags = map[string]int{}
	}
	for i, b := range s.Branches {
		for kind := range plan.candidates {
			if b.takes()&(1<<kind) != 0 {
				plan.candidates[kind] = append(plan.candidates[kind], i)
			}
		}
		if plan.tags != nil {
			plan.tags["$"+b.Label()] = i
		}
	}
	slices.SortStableFunc(plan.taking(tokenNumber), func(a, b int) int {
		return cmp.Compare(numberRank(s.Branches[a]), numberRank(s.Branches[b]))
	})
	return plan
}

func (p *unionPlan) taking(t token) []int {
	if t == 0 {
		return nil
	}
	return p.candidates[bits.TrailingZeros8(uint8(t))]
}

// numberRank orders the plain number types, and is -1 for any other. A number is the same in each
// that holds it exactly, so taking the first is no guess.
func numberRank(s *Schema) int {
	return slices.Index([]form{formInt, formLong, formDouble, formFloat}, s.form)
}

// place is a union at a position in the payload.
type place struct {
	union   *Schema
	pos     int
	lenient bool
}

// choice is the verdict on a place. Keeping it means that nested unions try each place once, and
// not once for every combination of the branches around it.
type choice struct {
	branch int // the one that fits, or else the one that got furthest
	rival  int // another that fits, or -1
	end    int
	fits   bool
}

func (e *encoder) union(s *Schema) error {
	kind := tokens[e.peek()]
	candidates := s.union.taking(kind)
	if start := e.pos; kind == tokenObject && s.union.tags != nil {
		key := e.firstKey()
		if i, ok := s.union.tags[string(key)]; ok {
			return e.tagged(s, i)
		}
		if e.pos = start; key != nil && !e.lenient {
			candidates = narrow(s, candidates, key)
		}
	}
	switch {
	case kind == 0:
		return errSyntax
	case len(candidates) == 1:
		return e.branch(s, candidates[0])
	case len(candidates) == 0 && !e.trying && len(s.NonNull()) == 1:
		return unexpected{s.NonNull()[0]}
	case len(candidates) == 0:
		return unexpected{s}
	}
	c := e.choose(s, candidates)
	switch {
	case e.trying:
		if e.pos = c.end; !c.fits {
			return unexpected{s}
		}
		return nil
	case c.rival >= 0:
		first := s.Branches[c.branch].Label()
		return fmt.Errorf(`the value fits both %s and %s: name one, as in {"$%s": ...}`, first, s.Branches[c.rival].Label(), first)
	case !c.fits && kind < tokenArray:
		return unexpected{s}
	}
	return e.branch(s, c.branch)
}

func (e *encoder) branch(s *Schema, i int) error {
	e.out = binary.AppendVarint(e.out, int64(i))
	return e.value(s.Branches[i])
}

// firstKey reads past an object's first key, or returns nil if it has none.
func (e *encoder) firstKey() []byte {
	e.pos++
	if key, err := e.key(); err == nil {
		return key
	}
	return nil
}

// narrow spares the trials where all candidates but one are records that would refuse an object's first key.
func narrow(s *Schema, candidates []int, key []byte) []int {
	var only []int
	for n, i := range candidates {
		b := s.Branches[i]
		if _, known := b.index[string(key)]; known || b.form != formRecord {
			if only != nil {
				return candidates
			}
			only = candidates[n : n+1]
		}
	}
	if only == nil {
		return candidates
	}
	return only
}

func (e *encoder) tagged(s *Schema, i int) error {
	if err := e.branch(s, i); err != nil {
		return err
	}
	if !e.take('}') {
		return reason("an object that names a union's branch has no other key")
	}
	return nil
}

func (e *encoder) choose(s *Schema, candidates []int) choice {
	at := place{s, e.pos, e.lenient}
	c, known := e.choices[at]
	if known {
		return c
	}
	if e.lenient { // a reader prefers a branch that fits with no field skipped
		e.lenient = false
		c = e.choose(s, candidates)
		e.lenient = true
	}
	if !c.fits {
		c = e.try(s, candidates)
	}
	if e.trying && tokens[e.data[e.pos]] >= tokenArray { // only a trial comes back to a place
		e.choices[at] = c
	}
	return c
}

// try runs every candidate over the value, and leaves the encoder as it found it.
func (e *encoder) try(s *Schema, candidates []int) choice {
	pos, out, spans, depth, trying := e.pos, len(e.out), len(e.spans), e.depth, e.trying
	c := choice{branch: candidates[0], rival: -1, end: pos}
	e.trying = true
	for _, i := range candidates {
		b := s.Branches[i]
		fits := e.value(b) == nil
		switch {
		case !fits:
			if !c.fits && e.pos > c.end {
				c.branch, c.end = i, e.pos
			}
		case !c.fits:
			c.branch, c.end, c.fits = i, e.pos, true
		case numberRank(b) < 0 || numberRank(s.Branches[c.branch]) < 0:
			c.rival = i
		case b.Kind >= Float && s.Branches[c.branch].Kind < Float && bytes.ContainsAny(e.data[pos:e.pos], ".eE"):
			c.branch = i // 5.0 is written as a floating-point number
		}
		e.pos, e.out, e.spans, e.depth = pos, e.out[:out], e.spans[:spans], depth
	}
	e.trying = trying
	return c
}
