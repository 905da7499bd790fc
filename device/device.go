// Package device lets the buffers of messages, collectives and windows lie in the memory of a GPU or another device.
//
// Such a buffer is an ordinary slice, which the program may cut and pass on but must never index. The library knows it by
// its address, once the device is registered. Package [github.com/gorun-hpc/mpi/device/cuda] has NVIDIA's GPUs.
package device

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Device has memory that the CPU cannot touch. It must be comparable, and its methods safe from any goroutine.
// None of them is called with an empty slice or a size of 0.
type Device interface {
	// String names the device, as in "cuda:0".
	String() string
	// PCIAddress returns its place in the machine as sysfs writes it, such as "0000:3b:00.0", or "" if that is unknown.
	PCIAddress() string
	// KindOf returns the kind of the memory at an address, or btl.HostMemory if that is not the device's. The library asks
	// about every buffer outside Go's heap and stacks, so it should be quick. If the address is that of a sibling, KindOf
	// may register that, which is then asked too.
	KindOf(address uintptr) btl.MemoryKind
	// Allocate returns memory of the device, of any content and aligned for any type. Free takes all of one such slice.
	Allocate(size int) ([]byte, error)
	Free(buf []byte) error
	// Pin prepares whole pages of host memory, outside Go's heap, for fast copies. Unpin takes the same slice.
	Pin(host []byte) error
	Unpin(host []byte) error
	// Copy returns when src has arrived in dst. They are equally long and do not overlap. One or both are the device's, and
	// the other is host memory, pinned or not.
	Copy(dst, src []byte) error
}

var (
	// devices is nil until there is one.
	devices     atomic.Pointer[[]Device]
	registering sync.Mutex
)

// Register has the library recognise the memory of d from now on. It ignores nil, and a device that it has already.
func Register(d Device) {
	registering.Lock()
	defer registering.Unlock()
	if known := registered(); d != nil && !slices.Contains(known, d) {
		devices.Store(new(append(slices.Clip(known), d)))
	}
}

func registered() []Device {
	if known := devices.Load(); known != nil {
		return *known
	}
	return nil
}

// Any reports whether a device is registered.
func Any() bool { return devices.Load() != nil }

// Of returns the registered device that holds buf, and the kind of its memory. The device is nil for host memory, and for
// an empty slice, whose address may lie just past an allocation.
func Of[T any](buf []T) (Device, btl.MemoryKind) {
	if b := raw.Bytes(buf); Any() && len(b) > 0 && !raw.SurelyGos(b) {
		return at(uintptr(raw.Address(b)))
	}
	return nil, btl.HostMemory
}

func at(address uintptr) (Device, btl.MemoryKind) {
	for i := 0; i < len(registered()); i++ { // which KindOf may add to
		d := registered()[i]
		if kind := d.KindOf(address); kind != btl.HostMemory {
			return d, kind
		}
	}
	return nil, btl.HostMemory
}
