//go:build !linux

package shm

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Create returns a private segment of size bytes, which must be positive.
func Create(_ string, size int) (*Segment, error) {
	b, err := mmap(-1, size, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	return &Segment{Bytes: b}, nil
}

// AppendHandle appends nothing: segments cannot be shared here.
func AppendHandle(b []byte, _ *os.File) []byte { return b }

// Import always fails: segments cannot be shared here.
func Import([]byte, int) ([]byte, error) { return nil, errors.ErrUnsupported }
