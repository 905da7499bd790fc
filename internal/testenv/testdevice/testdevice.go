// Package testdevice is a device for tests, whose addresses fault when the CPU or the kernel touches them.
package testdevice

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Device keeps the content of each allocation in Go's heap, where the race detector sees every copy.
type Device struct {
	// Name, PCI and Kind are fixed before its first use.
	Name, PCI string
	Kind      btl.MemoryKind

	mu          sync.RWMutex
	allocations []allocation
	pinned      int
	beforeCopy  func(dst, src []byte) error
}

type allocation struct{ addresses, content []byte }

// New returns a device whose memory counts as ROCm's, so that no transport that was built for CUDA takes its addresses.
// It is not registered.
func New(name string) *Device { return &Device{Name: name, Kind: btl.ROCmMemory} }

func (d *Device) String() string { return d.Name }

// PCIAddress implements device.Device.
func (d *Device) PCIAddress() string { return d.PCI }

// BeforeCopy has f called before each later copy, which it may hold up or fail. nil ends that.
func (d *Device) BeforeCopy(f func(dst, src []byte) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.beforeCopy = f
}

// Pinned returns the bytes of host memory that are pinned.
func (d *Device) Pinned() int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.pinned
}

// content returns what an allocation holds from an address on, or nil.
func (d *Device) content(address uint64) []byte {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, a := range d.allocations {
		if offset := address - raw.Address(a.addresses); offset < uint64(len(a.content)) {
			return a.content[offset:]
		}
	}
	return nil
}

// KindOf implements device.Device.
func (d *Device) KindOf(address uintptr) btl.MemoryKind {
	if d.content(uint64(address)) == nil {
		return btl.HostMemory
	}
	return d.Kind
}

// Allocate implements device.Device. The memory is not zero, as a GPU's need not be.
func (d *Device) Allocate(size int) ([]byte, error) {
	addresses, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.allocations = append(d.allocations, allocation{addresses, slices.Repeat([]byte{0xdd}, size)})
	return addresses, nil
}

// Free implements device.Device.
func (d *Device) Free(buf []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.allocations, func(a allocation) bool { return raw.Address(a.addresses) == raw.Address(buf) })
	if i < 0 {
		return errors.New("the slice does not begin an allocation")
	}
	addresses := d.allocations[i].addresses
	d.allocations = slices.Delete(d.allocations, i, i+1)
	return unix.Munmap(addresses)
}

// Pin implements device.Device.
func (d *Device) Pin(host []byte) error { return d.addPinned(len(host)) }

// Unpin implements device.Device.
func (d *Device) Unpin(host []byte) error { return d.addPinned(-len(host)) }

func (d *Device) addPinned(n int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pinned += n
	return nil
}

// Copy implements device.Device, and checks its caller.
func (d *Device) Copy(dst, src []byte) error {
	d.mu.RLock()
	before := d.beforeCopy
	d.mu.RUnlock()
	if before != nil {
		if err := before(dst, src); err != nil {
			return err
		}
	}
	to, from := d.content(raw.Address(dst)), d.content(raw.Address(src))
	if len(dst) != len(src) || len(src) == 0 || to == nil && from == nil || raw.Overlap(dst, src) {
		panic(fmt.Sprintf("a copy of %d bytes at %#x to %d at %#x is not for %v", len(src), raw.Address(src), len(dst), raw.Address(dst), d))
	}
	if to != nil {
		dst = to[:len(dst):len(to)]
	}
	if from != nil {
		src = from[:len(src):len(from)]
	}
	copy(dst, src)
	return nil
}
