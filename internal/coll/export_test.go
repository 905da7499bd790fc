package coll

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// FailFirstImport gives the first member that maps a table a handle that names nothing.
func FailFirstImport(t *testing.T) {
	var failed atomic.Bool
	importTable = func(ctx context.Context, handle []byte, size int) ([]byte, error) {
		if !failed.Swap(true) {
			handle = make([]byte, shm.HandleSize)
		}
		return shm.ImportContext(ctx, handle, size)
	}
	t.Cleanup(func() { importTable = shm.ImportContext })
}
