// Package datatype describes the element types of buffers, and implements the operations that combine elements, both in
// private memory and atomically in a window. The generic calls of packages mpi and osc turn their type parameter into a
// Type here, so that the layers below them can work on bytes.
package datatype

import (
	"fmt"
	"hash/crc32"
	"math"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Kind is the scalar that a type is made of.
type Kind uint8

// The kinds. Opaque is that of structs, and of arrays of them. The numbers travel in messages, some in four bits.
const (
	Opaque Kind = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	Float16
	BFloat16
	kindCount
)

var kindSizes = [kindCount]int{1, 1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8, 16, 2, 2}

var kindNames = [kindCount]string{
	"struct", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64", "complex64", "complex128",
	"mpi.Float16", "mpi.BFloat16",
}

func (k Kind) String() string {
	if k >= kindCount {
		return "an unknown scalar"
	}
	return kindNames[k]
}

// Size returns the size of one scalar in bytes.
func (k Kind) Size() int { return kindSizes[k] }

// Integer reports whether k is a signed or unsigned integer.
func (k Kind) Integer() bool { return k >= Int8 && k <= Uint64 }

// Signed reports whether k is a signed integer.
func (k Kind) Signed() bool { return k >= Int8 && k <= Int64 }

func (k Kind) isFloat() bool { return k == Float32 || k == Float64 || k == Float16 || k == BFloat16 }

func (k Kind) isComplex() bool { return k == Complex64 || k == Complex128 }

// int, uint and uintptr are 64 bits wide on every supported platform.
var scalarKinds = map[reflect.Kind]Kind{
	reflect.Bool: Bool, reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64, reflect.Int: Int64,
	reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64, reflect.Uint: Uint64, reflect.Uintptr: Uint64,
	reflect.Float32: Float32, reflect.Float64: Float64, reflect.Complex64: Complex64, reflect.Complex128: Complex128,
}

// declared has the scalars that Go lacks. It changes only while packages are initialised.
var declared = map[reflect.Type]Kind{}

// Declare makes T, but no type defined from it, a scalar of a kind that Go lacks. The package that defines T calls it
// from init, so before any other can name T.
func Declare[T ~uint16](kind Kind) { declared[reflect.TypeFor[T]()] = kind }

// kindOf returns Opaque unless rt is a scalar.
func kindOf(rt reflect.Type) Kind {
	if kind, ok := declared[rt]; ok {
		return kind
	}
	return scalarKinds[rt.Kind()]
}

// A Type is a Go type that can be an element: it has a size and no pointers.
type Type struct {
	Name string
	Size int
	Kind Kind
	// Layout is equal, in any program, for types made of the same scalars at the same offsets.
	Layout uint32
	// Scalars is the type signature that a message carries.
	Scalars Scalars

	id  uintptr
	err error
}

var (
	all sync.Map // reflect.Type to *Type
	// recent is a direct-mapped cache in front of all, which saves most calls a lookup in that map.
	recent [256]atomic.Pointer[Type]
)

// Of describes T, or says why it cannot be an element.
func Of[T any]() (*Type, error) { return KeyOf[T]().Type() }

// A Key names a Go type to code that is not generic. Making one takes no call and no allocation.
type Key struct{ nilPointer any }

// KeyOf returns the key of T.
func KeyOf[T any]() Key { return Key{(*T)(nil)} }

// Type describes the key's type, or says why it cannot be an element.
func (k Key) Type() (*Type, error) {
	id := raw.Dynamic(k.nilPointer)
	slot := recentSlot(id)
	t := slot.Load()
	if t == nil || t.id != id {
		t = describe(reflect.TypeOf(k.nilPointer).Elem(), id)
		slot.Store(t)
	}
	return t, t.err
}

// Cached returns what Type has lately returned without an error, and otherwise nil. Unlike Type it is inlined.
func (k Key) Cached() *Type {
	id := raw.Dynamic(k.nilPointer)
	if t := recentSlot(id).Load(); t != nil && t.id == id && t.err == nil {
		return t
	}
	return nil
}

func recentSlot(id uintptr) *atomic.Pointer[Type] { return &recent[id>>5%uintptr(len(recent))] }

func describe(rt reflect.Type, id uintptr) *Type {
	if known, ok := all.Load(rt); ok {
		return known.(*Type)
	}
	t := &Type{Name: rt.String(), Size: int(rt.Size()), id: id}
	layout, bad := appendLayout(nil, rt)
	switch {
	case bad == rt:
		t.err = fmt.Errorf("element type %v holds pointers", rt)
	case bad != nil:
		t.err = fmt.Errorf("element type %v holds pointers, in its %v", rt, bad)
	case t.Size == 0:
		t.err = fmt.Errorf("element type %v has no size", rt)
	case t.Size > math.MaxInt32:
		t.err = fmt.Errorf("element type %v has 2 GiB or more", rt)
	}
	scalar := rt
	for scalar.Kind() == reflect.Array {
		scalar = scalar.Elem()
	}
	t.Kind, t.Layout = kindOf(scalar), crc32.ChecksumIEEE(layout)
	if t.err == nil {
		t.Scalars = scalarsOf(rt)
	}
	all.Store(rt, t)
	return t
}

// appendLayout spells out a type's structure, or returns the first part that holds a pointer.
func appendLayout(b []byte, rt reflect.Type) (_ []byte, bad reflect.Type) {
	switch rt.Kind() {
	case reflect.Array:
		return appendLayout(fmt.Appendf(b, "[%d]", rt.Len()), rt.Elem())
	case reflect.Struct:
		for field := range rt.Fields() {
			b, bad = appendLayout(fmt.Appendf(b, "@%d", field.Offset), field.Type)
			if bad != nil {
				return nil, bad
			}
		}
		return append(b, ';'), nil
	}
	kind := kindOf(rt)
	if kind == Opaque {
		return nil, rt
	}
	return append(b, 'A'+byte(kind)), nil
}
