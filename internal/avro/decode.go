package avro

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/schemas"
)

// Decoder reads the bytes of one writer's schema into one reader's Go type. It is safe for
// concurrent use.
type Decoder struct {
	typ  reflect.Type
	read step
}

// step reads one value into v, which is zero and addressable.
type step func(r *reader, v reflect.Value)

// Decoder resolves a writer's schema against the bound one, once per writer. It fails if no value
// of that writer could be read.
func (b *Binding) Decoder(writer *Schema) (*Decoder, error) {
	if d, ok := b.decoders.Load(writer); ok {
		return d.(*Decoder), nil
	}
	read, err := resolver{}.resolve(writer, b.root)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read as %s: %w", writer.Label(), b.root.Label(), asFieldError(err))
	}
	d := &Decoder{b.root.typ, read}
	b.decoders.Store(writer, d)
	return d, nil
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// Decode overwrites *into, which keeps no reference to data. Work and memory are bounded by the
// length of data. Bad data gives a *schemas.FieldError.
func (d *Decoder) Decode(data []byte, into any) error {
	v := reflect.ValueOf(into)
	if v.Kind() != reflect.Pointer || v.IsNil() || v.Type().Elem() != d.typ {
		return fmt.Errorf("decoding needs a *%s, not a %T", d.typ, into)
	}
	v = v.Elem()
	v.SetZero()
	r := readers.Get().(*reader)
	*r = newReader(data)
	d.read(r, v)
	err := r.finish()
	*r = reader{}
	readers.Put(r)
	return err
}

// DecodeJSON overwrites *into with a plain JSON payload, as a reader: it skips the fields that the
// schema lacks, and reads an unknown symbol as its enum's default.
func (b *Binding) DecodeJSON(payload []byte, into any) error {
	d, err := b.Decoder(b.root.Schema)
	if err != nil {
		return err
	}
	e := newEncoder(make([]byte, 0, len(payload)), payload)
	defer e.release()
	e.lenient = true
	if err := e.payload(b.root.Schema, nil); err != nil {
		return err
	}
	return d.Decode(e.out, into)
}

// scalarStep reads a value that holds no other. A time or a decimal
// is read by the writer's unit or scale, so it keeps its meaning.
func scalarStep(w *Schema, to *bound) step {
	switch to.form {
	case formBoolean:
		return func(r *reader, v reflect.Value) { v.SetBool(r.boolean()) }
	case formInt, formLong:
		return func(r *reader, v reflect.Value) { v.SetInt(r.integer(w)) }
	case formUint32:
		return func(r *reader, v reflect.Value) { v.SetUint(uint64(r.integer(w))) }
	case formFloat, formDouble:
		return floatStep(w)
	case formString, formUUID:
		if w.Kind == Fixed {
			return func(r *reader, v reflect.Value) { v.SetString(r.uuid(w)) }
		}
		return func(r *reader, v reflect.Value) { v.SetString(r.text()) }
	case formBytes:
		return func(r *reader, v reflect.Value) { v.SetBytes(append([]byte{}, r.content(w)...)) }
	case formFixed:
		return func(r *reader, v reflect.Value) { copy(v.Bytes(), r.content(w)) }
	case formEnum:
		return enumStep(w, to.Schema)
	case formDecimal:
		return func(r *reader, v reflect.Value) {
			var scratch [48]byte
			*as[schemas.Decimal](v), _ = schemas.ParseDecimal(string(r.appendDecimal(scratch[:0], w))) // plain unless r failed
		}
	case formDate:
		return func(r *reader, v reflect.Value) { *as[schemas.Date](v) = schemas.DateOf(r.instant(w)) }
	case formTime:
		return func(r *reader, v reflect.Value) { v.SetInt(int64(r.timeOfDay(w))) }
	case formTimestamp, formLocalTimestamp:
		return func(r *reader, v reflect.Value) { *as[time.Time](v) = r.instant(w) }
	default:
		return func(*reader, reflect.Value) {}
	}
}

// promotions lists the other forms as which a reader may take a writer's.
var promotions = map[form][]form{
	formInt:    {formLong, formDouble, formFloat},
	formLong:   {formDouble, formFloat},
	formFloat:  {formDouble},
	formString: {formBytes, formUUID},
	formBytes:  {formString},
	formUUID:   {formString},
}

func convertible(w, to *Schema) bool {
	if w.form != to.form {
		return slices.Contains(promotions[w.form], to.form)
	}
	switch w.form {
	case formRecord, formEnum, formFixed:
		return w.Size == to.Size && (w.Name == to.Name || slices.Contains(to.Aliases, w.FullName()))
	default:
		return true
	}
}

func floatStep(w *Schema) step {
	if w.Kind >= Float {
		return func(r *reader, v reflect.Value) { v.SetFloat(r.float(w)) }
	}
	return func(r *reader, v reflect.Value) {
		whole := r.integer(w)
		if v.SetFloat(float64(whole)); v.Float() >= math.MaxInt64 || int64(v.Float()) != whole {
			r.fail(reason("the reader's floating-point type cannot hold the writer's whole number exactly"))
		}
	}
}

func enumStep(w, to *Schema) step {
	symbols := slices.Clone(w.Symbols)
	for i, symbol := range symbols {
		if _, known := to.index[symbol]; !known {
			symbols[i] = to.EnumDefault
		}
	}
	return func(r *reader, v reflect.Value) {
		if i, ok := r.index(len(symbols)); ok {
			if v.SetString(symbols[i]); symbols[i] == "" {
				r.fail(fmt.Errorf("the reader's enum has neither the symbol %s nor a default", quote(w.Symbols[i])))
			}
		}
	}
}
