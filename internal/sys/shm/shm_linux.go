package shm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Create returns a segment of size bytes, which must be positive. It has no name in
// any file system, so it cannot leak and /dev/shm does not limit it. Where a sandbox
// forbids such files, the segment is private.
func Create(label string, size int) (*Segment, error) {
	// Pages come on first touch, when a shortage can no longer be an error.
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil && uint64(size)/uint64(machine.Unit) > machine.Totalram+machine.Totalswap {
		return nil, fmt.Errorf("allocate %d bytes: %w: more than this machine has", size, unix.ENOMEM)
	}
	fd, err := unix.MemfdCreate("gorun-"+label, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return private(size)
	}
	if err != nil {
		return nil, fmt.Errorf("create shared memory: %w", err)
	}
	s := &Segment{File: os.NewFile(uintptr(fd), label)}
	err = errors.Join(unix.Fchmod(fd, 0o600), unix.Ftruncate(fd, int64(size)))
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err == nil {
		s.Bytes, err = mmap(fd, size, unix.MAP_SHARED)
	}
	if err != nil {
		s.CloseFile()
		return nil, fmt.Errorf("create shared memory: %w", err)
	}
	return s, nil
}

func preferHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) } // small pages work too

// Map maps the first size bytes of a segment's file. It fails if f is nil, or if another goroutine has closed it.
func Map(f *os.File, size int) ([]byte, error) { return MapAt(f, 0, size) }

// MapAt is Map from an offset, which is a multiple of the page size.
func MapAt(f *os.File, offset int64, size int) (mapped []byte, err error) {
	rc, err := f.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := rc.Control(func(fd uintptr) { mapped, err = mapSealed(int(fd), offset, size) })
	return mapped, errors.Join(controlErr, err)
}

func mapSealed(fd int, offset int64, size int) ([]byte, error) {
	// Touching a page beyond the end of the file would raise SIGBUS.
	var st unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &st) != nil || st.Size < offset+int64(size) {
		return nil, fmt.Errorf("map shared memory: not a sealed segment of at least %d bytes", offset+int64(size))
	}
	return mmapAt(fd, offset, size, unix.MAP_SHARED)
}

// Discard frees whole pages of a segment, in all processes that map them. They then read as zeros, unless the kernel
// refuses, as it does for locked memory.
func Discard(b []byte) { _ = unix.Madvise(b, unix.MADV_REMOVE) }

// RandomPage returns a private page at an address that no other process is likely to have mapped.
func RandomPage() ([]byte, error) {
	// The range lies above the race detector's memory, and below that where Linux puts programs and their mappings.
	// The kernel picks another address if this one is taken or out of reach.
	const start, span = 0x4000_0000_0000, 0x1000_0000_0000
	size := uintptr(os.Getpagesize())
	hint := unsafe.Add(nil, (start+rand.N(uintptr(span)))&^(size-1))
	p, err := unix.MmapPtr(-1, 0, hint, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("map a page: %w", err)
	}
	return unsafe.Slice((*byte)(p), size), nil
}
