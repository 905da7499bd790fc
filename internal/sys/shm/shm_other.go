//go:build !linux

package shm

import (
	"errors"
	"os"
)

// Create returns a private segment of size bytes, which must be positive.
func Create(_ string, size int) (*Segment, error) { return private(size) }

// AppendHandle appends nothing: segments cannot be shared here.
func AppendHandle(b []byte, _ *os.File) []byte { return b }

// Import always fails: segments cannot be shared here.
func Import([]byte, int) ([]byte, error) { return nil, errors.ErrUnsupported }
