package avro

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
)

// resolver compiles Avro's schema resolution into steps. It holds the pairs of records that it has
// met, which ends recursion.
type resolver map[recordPair]*recordPlan

type recordPair struct {
	writer *Schema
	reader *bound
}

type recordPlan struct {
	written  []fieldStep // in the writer's order
	defaults []fieldStep
	err      error
}

type fieldStep struct {
	*Field
	at   int  // in the struct
	read step // nil for a field to skip
}

func (res resolver) resolve(w *Schema, to *bound) (step, error) {
	if w.form == formDuration {
		w = durationParts
	}
	switch {
	case w.form == formUnion:
		return res.fromUnion(w, to)
	case to.form == formUnion:
		return res.intoUnion(w, to)
	case !convertible(w, to.Schema):
		return nil, mismatch(w, to)
	case w.form == formRecord:
		return res.record(w, to)
	case w.form == formArray || w.form == formMap:
		element, err := res.resolve(w.element(), to.element)
		if w.form == formMap {
			return mapStep(element), err
		}
		return arrayStep(element), err
	}
	return scalarStep(w, to), nil
}

func mismatch(w *Schema, to *bound) error {
	return fmt.Errorf("the writer's %s is not the reader's %s", cmp.Or(w.Logical, w.Label()), cmp.Or(to.Logical, to.Label()))
}

// fromUnion refuses only the values of the branches that the reader cannot take.
func (res resolver) fromUnion(w *Schema, to *bound) (step, error) {
	steps := make([]step, len(w.Branches))
	for i, branch := range w.Branches {
		var err error
		if steps[i], err = res.resolve(branch, to); err != nil {
			steps[i] = func(r *reader, _ reflect.Value) { r.fail(err) }
		}
	}
	return func(r *reader, v reflect.Value) {
		if i, ok := r.index(len(steps)); ok {
			steps[i](r, v)
		}
	}, nil
}

// intoUnion takes the reader's branch of the same type, and only without one a promotion.
func (res resolver) intoUnion(w *Schema, to *bound) (step, error) {
	best, closest := -1, 0
	for i, m := range to.members {
		if !convertible(w, m.Schema) {
			continue
		}
		distance := 2 + slices.Index(promotions[w.form], m.form)
		if w.form == m.form && w.Label() == m.Label() {
			distance = 0
		}
		if best < 0 || distance < closest {
			best, closest = i, distance
		}
	}
	if best < 0 {
		return nil, mismatch(w, to)
	}
	m := &to.members[best]
	read, err := res.resolve(w, m.bound)
	return func(r *reader, v reflect.Value) {
		if v = m.in(v); m.pointer {
			v.Set(reflect.New(m.typ))
			v = v.Elem()
		}
		read(r, v)
	}, err
}

func (res resolver) record(w *Schema, to *bound) (step, error) {
	plan := res[recordPair{w, to}]
	if plan == nil {
		plan = &recordPlan{}
		res[recordPair{w, to}] = plan
		plan.err = res.planFields(plan, w, to)
	}
	return plan.read, plan.err
}

func (res resolver) planFields(plan *recordPlan, w *Schema, to *bound) (err error) {
	for _, f := range w.Fields {
		plan.written = append(plan.written, fieldStep{Field: f})
	}
	for i, f := range to.Fields {
		from := w.FieldIndex(f.Name)
		for _, alias := range f.Aliases {
			if at := w.FieldIndex(alias); from < 0 && at >= 0 && to.FieldIndex(alias) < 0 && plan.written[at].read == nil {
				from = at
			}
		}
		m := to.members[i]
		field := fieldStep{Field: f, at: m.field}
		switch {
		case from >= 0:
			field.read, err = res.resolve(w.Fields[from].Type, m.bound)
			plan.written[from] = field
		case f.Default != nil:
			field.read, err = res.resolve(f.Type, m.bound)
			plan.defaults = append(plan.defaults, field)
		default:
			err = reason("the writer lacks it, and the reader gives it no default")
		}
		if err != nil {
			return within(f.Name, err)
		}
	}
	return nil
}

func (p *recordPlan) read(r *reader, v reflect.Value) {
	if p.err != nil { // a recursive use, compiled before the record turned out to be unreadable
		r.fail(p.err)
	}
	if !r.enter(len(p.written)) {
		return
	}
	for i := range p.written {
		f := &p.written[i]
		if f.read == nil {
			r.skip(f.Type)
		} else {
			f.read(r, v.Field(f.at))
		}
		if r.err != nil {
			r.locate(f.Name)
			return
		}
	}
	r.depth--
	if len(p.defaults) == 0 {
		return
	}
	// Each event decodes the defaults anew, so that none shares a slice or a map with another.
	outer := *r
	for i := range p.defaults {
		f := &p.defaults[i]
		*r = newReader(f.fallback)
		if f.read(r, v.Field(f.at)); r.err != nil {
			outer.fail(within(f.Name, r.err))
		}
	}
	*r = outer
}

// arrayStep grows the slice as items arrive, since a count is only a claim.
func arrayStep(item step) step {
	return func(r *reader, v reflect.Value) {
		r.items(func(i int) {
			v.Grow(max(1, 4-i))
			v.SetLen(i + 1)
			if item(r, v.Index(i)); r.err != nil {
				r.locate(indexStep(i))
			}
		})
		if v.IsNil() { // in a union, nil would mean null
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
	}
}

func mapStep(value step) step {
	return func(r *reader, v reflect.Value) {
		v.Set(reflect.MakeMap(v.Type()))
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		r.items(func(i int) {
			key.SetString(r.text())
			element.SetZero()
			value(r, element)
			if v.SetMapIndex(key, element); v.Len() != i+1 {
				r.fail(errDuplicateKey)
			}
			if r.err != nil {
				r.locate(keyStep(key.String()))
			}
		})
	}
}
