package agent

import (
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// shareDirectory puts the job's directory in memory that this host's ranks map. It lasts as long as the agent.
func shareDirectory(packed []byte) (boot.Addresses, error) {
	table, err := directory.Expand(packed)
	if err != nil {
		return boot.Addresses{}, fmt.Errorf("read the job's addresses: %w", err)
	}
	segment, err := shm.Create("directory", len(table))
	if err != nil {
		return boot.Addresses{}, fmt.Errorf("share the job's addresses: %w", err)
	}
	defer shm.Unmap(segment.Bytes)
	copy(segment.Bytes, table)
	if handle := shm.Export(segment.File); handle != nil {
		return boot.Addresses{Handle: handle, Size: len(table)}, nil
	}
	return boot.Addresses{Table: table}, nil
}
