package datatype

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Scalars is a type signature: it identifies the kinds and offsets of the scalars in a long slice of some type. So it
// is the same for float64, [3]float64 and struct{ X, Y float64 }, in any program. It is zero for bytes, which match
// anything.
//
// Its upper half is a digest, which is what Matches compares. The lower half lists the first kinds, in four bits each,
// so that an error can name them. A list that is cut short starts with Opaque, the only number that no scalar has.
type Scalars uint64

const namedKinds = 8

// Matches reports whether a buffer of one can hold data of the other.
func (s Scalars) Matches(other Scalars) bool { return s>>32 == other>>32 || s == 0 || other == 0 }

func (s Scalars) String() string {
	var names []string
	for kinds := uint32(s); kinds != 0; kinds >>= 4 {
		names = append(names, Kind(kinds&15).String())
	}
	if len(names) > 0 && Kind(s&15) == Opaque {
		names = append(names[1:], "...")
	}
	if len(names) == 1 && s == pack(scalarSeries(Kind(s&15)), Kind(s&15)) {
		return names[0]
	}
	return fmt.Sprintf("struct{%s} of layout %08x", strings.Join(names, "; "), uint32(s>>32))
}

func scalarsOf(rt reflect.Type) Scalars {
	digest := series(rt)
	for kind := Bool; kind < kindCount; kind++ {
		switch {
		case digest != scalarSeries(kind):
		case kind == Uint8:
			return 0
		default:
			return pack(digest, kind)
		}
	}
	kinds := appendKinds(nil, rt)
	if len(kinds) > namedKinds {
		kinds = slices.Insert(kinds[:namedKinds-1], 0, Opaque)
	}
	return pack(digest, kinds...)
}

func pack(digest uint64, kinds ...Kind) (s Scalars) {
	for _, kind := range slices.Backward(kinds) {
		s = s<<4 | Scalars(kind)
	}
	return s | Scalars(digest<<32)
}

// appendKinds lists a type's scalars, and those of an array's element once.
func appendKinds(kinds []Kind, rt reflect.Type) []Kind {
	switch rt.Kind() {
	case reflect.Array:
		return appendKinds(kinds, rt.Elem())
	case reflect.Struct:
		for field := range rt.Fields() {
			if holdsData(field) {
				kinds = appendKinds(kinds, field.Type)
			}
		}
		return kinds
	}
	return append(kinds, kindOf(rt))
}

// holdsData is false for a field that is only explicit padding.
func holdsData(field reflect.StructField) bool { return field.Name != "_" && field.Type.Size() > 0 }

// The digests are numbers modulo prime. base is a primitive root, so no element's size makes 1 - base^size zero.
const (
	prime = 1<<32 - 5
	base  = 0x9e3779b9
)

// series returns the sum of kind * base^offset over the scalars of an endless slice of rt. That geometric
// series is the sum over one element divided by 1 - base^size, so no array has to be walked.
func series(rt reflect.Type) uint64 {
	switch rt.Kind() {
	case reflect.Array:
		return series(rt.Elem())
	case reflect.Struct:
		var sum uint64
		for field := range rt.Fields() {
			if holdsData(field) {
				once := series(field.Type) * period(uint64(field.Type.Size())) % prime
				sum = (sum + once*power(base, uint64(field.Offset))) % prime
			}
		}
		return divide(sum, period(uint64(rt.Size())))
	}
	return scalarSeries(kindOf(rt))
}

func scalarSeries(kind Kind) uint64 { return divide(uint64(kind), period(uint64(kind.Size()))) }

func period(size uint64) uint64 { return (prime + 1 - power(base, size)) % prime }

// divide relies on Fermat's little theorem.
func divide(a, b uint64) uint64 { return a * power(b, prime-2) % prime }

func power(x, n uint64) uint64 {
	result := uint64(1)
	for ; n > 0; n, x = n/2, x*x%prime {
		if n%2 == 1 {
			result = result * x % prime
		}
	}
	return result
}
