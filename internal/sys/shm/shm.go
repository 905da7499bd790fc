// Package shm allocates memory outside the Go heap that, on Linux, other processes can map. The messages of the sm
// transport and the memory of windows are made of it.
package shm

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ImportTimeout bounds Import's wait for an owner that is stopped. One that computes on every P answers as soon as Go
// has preempted a goroutine, which takes tens of milliseconds.
const ImportTimeout = time.Second

// A handle is the random name of its owner's socket, and then a random ticket that stands for one file there.
const (
	nameSize   = 12
	ticketSize = 16
	// HandleSize is the size of a handle.
	HandleSize = nameSize + ticketSize
)

// A Segment is zeroed, page-aligned memory.
type Segment struct {
	Bytes []byte
	// File backs Bytes, or is nil where memory cannot be shared.
	File *os.File
	// inHeap says that Bytes is mapped over a block of Go's heap.
	inHeap, retired bool
}

// CloseFile lets go of the descriptor. The mapping stays.
func (s *Segment) CloseFile() {
	if s.File != nil {
		_ = s.File.Close() // nothing is buffered
		s.File = nil
	}
}

// Private returns size zeroed bytes, at least one, that only this process has. They are for a table that is used at
// random, so they get huge pages where the system has any. Unmap frees them.
func Private(size int) ([]byte, error) {
	b, err := mmap(-1, size, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		preferHugePages(b)
	}
	return b, err
}

func private(size int) (*Segment, error) {
	b, err := mmap(-1, size, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	return &Segment{Bytes: b}, nil
}

func mmap(fd, size, flags int) ([]byte, error) { return mmapAt(fd, 0, size, flags) }

func mmapAt(fd int, offset int64, size, flags int) ([]byte, error) {
	p, err := unix.MmapPtr(fd, offset, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	if errors.Is(err, unix.ENOMEM) && collectAny() {
		p, err = unix.MmapPtr(fd, offset, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	}
	if err != nil {
		return nil, fmt.Errorf("map %d bytes: %w", size, err)
	}
	return unsafe.Slice((*byte)(p), size), nil
}

// Unmap frees a mapping that nothing refers to any more.
func Unmap(b []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(b)), uintptr(len(b))) // fails only for a bad address
}

// Retire frees a mapping's memory but keeps its addresses, as private zero pages,
// because slices of it may still be in the application's hands.
func Retire(b []byte) {
	_ = mapOver(b, -1, zeroPages) // on failure the old pages stay, which is safe too
}

const zeroPages = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE

// mapOver replaces the pages of b.
func mapOver(b []byte, fd, flags int) error {
	_, err := unix.MmapPtr(fd, 0, unsafe.Pointer(unsafe.SliceData(b)), uintptr(len(b)), unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_FIXED)
	return err
}
