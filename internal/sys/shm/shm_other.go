//go:build !linux

package shm

import (
	"context"
	"errors"
	"os"
)

// Create returns a private segment of size bytes, which must be positive.
func Create(_ string, size int) (*Segment, error) { return private(size) }

func preferHugePages([]byte) {}

// Export returns no handle: segments cannot be shared here.
func Export(*os.File) []byte { return nil }

// ExportInProcess returns no handle either.
func ExportInProcess(*os.File) []byte { return nil }

// Unexport has nothing to do.
func Unexport([]byte) {}

// Import always fails: segments cannot be shared here.
func Import([]byte, int) ([]byte, error) { return nil, errors.ErrUnsupported }

// ImportContext fails like Import.
func ImportContext(context.Context, []byte, int) ([]byte, error) { return nil, errors.ErrUnsupported }

// ImportSegment fails like Import.
func ImportSegment(context.Context, []byte, int) (*Segment, error) { return nil, errors.ErrUnsupported }

// NodesOf knows the node of no page.
func NodesOf([]byte) [3]int32 { return [3]int32{-1, -1, -1} }
