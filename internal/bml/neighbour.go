package bml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// sharer returns the transport over shared memory. A process must have one if its Neighbourhood has other ranks.
func (proc *Process) sharer() (*Transport, optional.MemorySharer) {
	for _, t := range proc.transports {
		if m, ok := t.Module.Module.(optional.MemorySharer); ok {
			return t, m
		}
	}
	return nil, nil
}

// Expose registers memory for ReadExposed. The result is a btl.Revoker.
func (proc *Process) Expose(buf []byte) (btl.Registration, error) {
	_, m := proc.sharer()
	return m.Register(btl.Memory{Bytes: buf})
}

// ReadExposed reads from what a rank of this Neighbourhood has exposed. It needs no connection, and does not wait.
func (proc *Process) ReadExposed(owner btl.PeerID, key, dst []byte, offset int) error {
	t, m := proc.sharer()
	peer, known := proc.neighbours[owner]
	if !known {
		peer, _ = proc.lookup(owner, t.Name)
		proc.neighbours[owner] = peer
	}
	return m.Read(peer, key, dst, offset)
}
