package boot

import (
	"context"
	"slices"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A mappedTable is a rank's mapping of the directory that gorun's agent keeps for its host.
type mappedTable struct {
	mu    sync.Mutex
	table directory.Table
}

func (m *mappedTable) open(ctx context.Context, a Addresses) (*directory.Directory, error) {
	if a.Handle == nil {
		return a.Table.Directory(), nil
	}
	table, err := shm.ImportContext(ctx, a.Handle, a.Size)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.table = table
	d := m.table.Directory()
	return &directory.Directory{Layout: d.Layout, Fetch: func(key directory.Key) ([]byte, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.table == nil {
			return nil, btl.ErrClosed
		}
		value, err := d.Fetch(key)
		return slices.Clone(value), err
	}}, nil
}

// close leaves zeros in the table's place, since a call that is about to fail may still read the layout.
func (m *mappedTable) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.table != nil {
		shm.Retire(m.table)
		m.table = nil
	}
}
