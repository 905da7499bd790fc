package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Allocate returns n elements in the memory of d, and registers d. Their content is undefined. T must hold no pointers.
func Allocate[T any](d Device, n int) ([]T, error) {
	t, err := datatype.Of[T]()
	switch {
	case err != nil:
		return nil, fmt.Errorf("device: Allocate: %w", err)
	case d == nil:
		return nil, errors.New("device: Allocate: the device is nil")
	case n < 0 || n > math.MaxInt/t.Size:
		return nil, fmt.Errorf("device: Allocate on %v: %d is no possible length", d, n)
	}
	Register(d)
	if n == 0 {
		return nil, nil
	}
	b, err := d.Allocate(n * t.Size)
	if err != nil {
		return nil, fmt.Errorf("device: Allocate %d bytes on %v: %w", n*t.Size, d, err)
	}
	return raw.Slice[T](b), nil
}

// Wrap returns the n elements at an address in a registered device's memory, such as another library has allocated. The
// memory stays that library's to free.
func Wrap[T any](address uintptr, n int) ([]T, error) {
	t, err := datatype.Of[T]()
	switch {
	case err != nil:
		return nil, fmt.Errorf("device: Wrap: %w", err)
	case n < 0 || n > math.MaxInt/t.Size || uintptr(n*t.Size) > ^address:
		return nil, fmt.Errorf("device: Wrap: %d is no possible length", n)
	case n == 0:
		return nil, nil
	case address%uintptr(reflect.TypeFor[T]().Align()) != 0:
		return nil, fmt.Errorf("device: Wrap: %#x is not aligned for %v", address, reflect.TypeFor[T]())
	}
	d, _ := at(address)
	if d == nil {
		return nil, fmt.Errorf("device: Wrap: no registered device has memory at %#x", address)
	}
	if d.KindOf(address+uintptr(n*t.Size-1)) == btl.HostMemory {
		return nil, fmt.Errorf("device: Wrap: %d bytes at %#x reach beyond the memory of %v", n*t.Size, address, d)
	}
	return raw.Slice[T](raw.Foreign(address, n*t.Size)), nil
}

// Free releases what Allocate has returned. No call or window may still use it.
func Free[T any](buf []T) error {
	if cap(buf) == 0 {
		return nil
	}
	b := raw.Bytes(buf[:cap(buf)])
	d, _ := Of(b)
	if d == nil {
		return errors.New("device: Free: the slice is host memory, or has been freed already")
	}
	if err := d.Free(b); err != nil {
		return fmt.Errorf("device: Free on %v: %w", d, err)
	}
	return nil
}

// betweenDevices bounds the host memory that a copy from one device to another takes.
const betweenDevices = 4 << 20

// Copy copies src to dst, each of which is in host memory or on any device. They must be equally long, and on a device
// must not overlap.
func Copy[T any](dst, src []T) error {
	if len(dst) != len(src) {
		return fmt.Errorf("device: Copy: dst has length %d, and src %d", len(dst), len(src))
	}
	to, _ := Of(dst)
	from, _ := Of(src)
	if to == nil && from == nil {
		copy(dst, src)
		return nil
	}
	_, err := datatype.Of[T]()
	switch out, in := raw.Bytes(dst), raw.Bytes(src); {
	case err != nil:
	case raw.Overlap(out, in):
		err = errors.New("dst and src overlap")
	case to == nil || from == nil || to == from:
		err = cmp.Or(to, from).Copy(out, in)
	default:
		err = copyThroughHost(to, out, from, in)
	}
	if err != nil {
		return fmt.Errorf("device: Copy on %v: %w", cmp.Or(to, from), err)
	}
	return nil
}

func copyThroughHost(to Device, dst []byte, from Device, src []byte) error {
	host := make([]byte, min(len(src), betweenDevices))
	for ; len(src) > 0; dst, src = dst[len(host):], src[len(host):] {
		host = host[:min(len(host), len(src))]
		if err := from.Copy(host, src[:len(host)]); err != nil {
			return err
		}
		if err := to.Copy(dst[:len(host)], host); err != nil {
			return err
		}
	}
	return nil
}
