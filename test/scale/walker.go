package main

import (
	"cmp"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/rma/direct"
)

// A walker measures the memory that can be reached from some values.
type walker struct {
	segments segments
	// mapped holds the segments that any walk has reached, by index.
	mapped map[int]struct{}
	// leads has the fields of each struct that lead to more memory.
	leads map[reflect.Type][]int

	// These belong to one walk. The extents may overlap. unplaced is the size of what has no address that reflect shows.
	visited  map[visit]struct{}
	extents  []extent
	unplaced int
}

type visit struct {
	address uintptr
	length  int
	typ     reflect.Type
}

func newWalker(s segments) *walker {
	return &walker{segments: s, mapped: map[int]struct{}{}, leads: map[reflect.Type][]int{}, visited: map[visit]struct{}{}}
}

// reachable returns the bytes that the roots lead to, outside shared memory. Nothing may change them meanwhile.
func (w *walker) reachable(roots ...any) int {
	clear(w.visited)
	w.extents, w.unplaced = w.extents[:0], 0
	for _, root := range roots {
		w.walk(reflect.ValueOf(root))
	}
	slices.SortFunc(w.extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	total, covered := w.unplaced, uintptr(0)
	for _, e := range w.extents {
		if e.end > covered {
			total, covered = total+int(e.end-max(e.start, covered)), e.end
		}
	}
	return total
}

// shared returns the resident bytes of the segments that the walks so far have reached.
func (w *walker) shared() (total int) {
	for i := range w.mapped {
		total += w.segments[i].share
	}
	return total
}

// boundaries are the types at which a walk stops: the simulation's own, and those of the standard library that have
// locks of their own or lead to what the whole process shares.
var boundaries = []string{"main.node", "main.endpoint", "main.launcher", "context.", "sync.", "time.", "os.", "reflect.", "abi."}

func isBoundary(t reflect.Type) bool {
	return slices.ContainsFunc(boundaries, func(prefix string) bool { return strings.HasPrefix(t.String(), prefix) })
}

// leadsOn reports whether a value of a type can lead to more memory.
func (w *walker) leadsOn(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.String, reflect.Map, reflect.Chan, reflect.Interface, reflect.UnsafePointer:
		return true
	case reflect.Array:
		return t.Len() > 0 && w.leadsOn(t.Elem())
	case reflect.Struct:
		return len(w.leadingFields(t)) > 0
	default:
		return false
	}
}

func (w *walker) leadingFields(t reflect.Type) []int {
	fields, known := w.leads[t]
	if !known {
		for i := range t.NumField() {
			if !isBoundary(t) && w.leadsOn(t.Field(i).Type) {
				fields = append(fields, i)
			}
		}
		w.leads[t] = fields
	}
	return fields
}

// walk adds what a value leads to, but not the value itself.
func (w *walker) walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && w.isNew(v, 1) && w.add(v.Pointer(), v.Type().Elem().Size()) {
			w.walk(v.Elem())
		}
	case reflect.Slice:
		if v.Type() == reflect.TypeFor[direct.Region]() {
			return // another's memory, which may have been retired
		}
		if v.Cap() > 0 && w.add(v.Pointer(), uintptr(v.Cap())*v.Type().Elem().Size()) && w.leadsOn(v.Type().Elem()) && w.isNew(v, v.Len()) {
			w.walkElements(v)
		}
	case reflect.Array:
		w.walkElements(v)
	case reflect.String:
		if v.Len() > 0 {
			w.add(uintptr(v.UnsafePointer()), uintptr(v.Len()))
		}
	case reflect.Struct:
		w.walkStruct(v)
	case reflect.Interface:
		if e := v.Elem(); e.IsValid() {
			if e.Kind() != reflect.Pointer {
				w.unplaced += int(e.Type().Size())
			}
			w.walk(e)
		}
	case reflect.Map:
		if !v.IsNil() && w.isNew(v, 0) {
			w.walkMap(v)
		}
	case reflect.Chan:
		if !v.IsNil() && w.isNew(v, 0) {
			w.unplaced += chanHeader + v.Cap()*int(v.Type().Elem().Size())
		}
	default:
	}
}

// The sizes of the runtime's structures.
const chanHeader, mapHeader = 112, 48

func (w *walker) walkElements(v reflect.Value) {
	for i := range v.Len() {
		w.walk(v.Index(i))
	}
}

func (w *walker) walkStruct(v reflect.Value) {
	t := v.Type()
	for _, i := range w.leadingFields(t) {
		field := v.Field(i)
		if field.Kind() == reflect.UnsafePointer && t.PkgPath() == "sync/atomic" {
			// An atomic.Pointer[T] starts with a [0]*T.
			field = reflect.NewAt(t.Field(0).Type.Elem().Elem(), field.UnsafePointer())
		}
		w.walk(field)
	}
}

// walkMap takes a map to have the fewest slots that the runtime would keep its entries in: a power of two, at most 7/8
// full, with a control byte each.
func (w *walker) walkMap(v reflect.Value) {
	t := v.Type()
	w.unplaced += mapHeader
	if v.Len() > 0 {
		slots := max(8, 1<<bits.Len(uint((v.Len()*8-1)/7)))
		w.unplaced += slots * int(t.Key().Size()+t.Elem().Size()+1)
	}
	if w.leadsOn(t.Key()) || w.leadsOn(t.Elem()) {
		for entries := v.MapRange(); entries.Next(); {
			w.walk(entries.Key())
			w.walk(entries.Value())
		}
	}
}

func (w *walker) isNew(v reflect.Value, length int) bool {
	key := visit{v.Pointer(), length, v.Type()}
	if _, seen := w.visited[key]; seen {
		return false
	}
	w.visited[key] = struct{}{}
	return true
}

// add counts some memory. It reports false if that is shared.
func (w *walker) add(address, size uintptr) bool {
	if i, shared := w.segments.find(address); shared {
		w.mapped[i] = struct{}{}
		return false
	}
	w.extents = append(w.extents, extent{address, address + size})
	return true
}
