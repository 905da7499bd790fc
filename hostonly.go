package mpi

import (
	"fmt"
	"reflect"

	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// This file refuses a device's memory in the arguments that only the CPU reads.

// checkOnHost checks the named argument, such as a list of dimensions.
func checkOnHost[T any](name string, list []T) error {
	if err := stage.Refuse(raw.Bytes(list)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// hostCodec is a codec that refuses the values that it would fault on.
type hostCodec struct{ Codec }

func (c hostCodec) Marshal(v any) ([]byte, error) {
	if err := (references{}).check(reflect.ValueOf(v)); err != nil {
		return nil, err
	}
	return c.Codec.Marshal(v)
}

// references holds the pointers, slices and maps that a check has followed, since a value may have cycles.
type references map[reference]bool

type reference struct {
	to      reflect.Type
	address uintptr
	length  int
}

// check looks for a device's memory in all that v refers to. It leaves out unexported fields, which only their type's
// own methods encode.
func (seen references) check(v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return seen.follow(v)
	case reflect.Interface:
		return seen.check(v.Elem())
	case reflect.Array:
		return seen.checkElements(v)
	case reflect.Struct:
		for i := 0; err == nil && i < v.NumField(); i++ {
			if field := v.Type().Field(i); field.IsExported() || field.Anonymous {
				err = seen.check(v.Field(i))
			}
		}
	default:
	}
	return err
}

func (seen references) follow(v reflect.Value) (err error) {
	r := reference{v.Type(), v.Pointer(), 1}
	if v.Kind() != reflect.Pointer {
		r.length = v.Len()
	}
	if v.IsNil() || r.length == 0 || seen[r] {
		return nil
	}
	seen[r] = true
	if v.Kind() == reflect.Map {
		for entry := v.MapRange(); err == nil && entry.Next(); {
			err = first(seen.check(entry.Key()), seen.check(entry.Value()))
		}
		return err
	}
	if v.Type().Elem().Size() == 0 {
		return nil
	}
	if err := stage.Refuse(reflect.SliceAt(reflect.TypeFor[byte](), v.UnsafePointer(), 1).Bytes()); err != nil {
		return err
	}
	if v.Kind() == reflect.Pointer {
		return seen.check(v.Elem())
	}
	return seen.checkElements(v)
}

func (seen references) checkElements(v reflect.Value) (err error) {
	if kind := v.Type().Elem().Kind(); kind <= reflect.Complex128 || kind == reflect.String {
		return nil
	}
	for i := 0; err == nil && i < v.Len(); i++ {
		err = seen.check(v.Index(i))
	}
	return err
}
