package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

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

// Map maps the first size bytes of a segment's descriptor.
func Map(fd, size int) ([]byte, error) {
	// Touching a page beyond the end of the file would raise SIGBUS.
	var st unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &st) != nil || st.Size < int64(size) {
		return nil, fmt.Errorf("map shared memory: not a sealed segment of at least %d bytes", size)
	}
	return mmap(fd, size, unix.MAP_SHARED)
}

// HandleSize is the size of a handle: a process id and descriptor (32 bits each), then the file's device and inode.
const HandleSize = 24

// AppendHandle appends the bytes by which another process of this user on this host
// can Import the segment, for as long as f stays open. For a nil f it appends nothing.
func AppendHandle(b []byte, f *os.File) []byte {
	var st unix.Stat_t
	if f == nil || unix.Fstat(int(f.Fd()), &st) != nil {
		return b
	}
	le := binary.LittleEndian
	b = le.AppendUint32(le.AppendUint32(b, uint32(os.Getpid())), uint32(f.Fd()))
	return le.AppendUint64(le.AppendUint64(b, st.Dev), st.Ino)
}

// Import maps the first size bytes of the segment that a handle names.
func Import(handle []byte, size int) ([]byte, error) {
	if len(handle) != HandleSize {
		return nil, errors.New("import shared memory: no handle")
	}
	le := binary.LittleEndian
	// In another PID namespace the path may name any file, so it is identified before it is opened for real.
	found, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", le.Uint32(handle), le.Uint32(handle[4:])), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("import shared memory: %w", err)
	}
	defer unix.Close(found)
	var st unix.Stat_t
	if unix.Fstat(found, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Dev != le.Uint64(handle[8:]) || st.Ino != le.Uint64(handle[16:]) {
		return nil, errors.New("import shared memory: the handle names another file")
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", found), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("import shared memory: %w", err)
	}
	defer unix.Close(fd)
	return Map(fd, size)
}
