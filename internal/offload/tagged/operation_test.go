package tagged

import (
	"errors"
	"testing"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
)

func TestOnlyTheClientsMemoryIsReportedInUse(t *testing.T) {
	lost := errors.Join(btl.ErrPeerFailed, btl.ErrMemoryInUse)
	for _, c := range []struct {
		name    string
		mapping *mapping
		err     error
		inUse   bool
	}{
		{"no mapping", nil, lost, false},
		{"a buffer of the worker's", &mapping{}, lost, false},
		{"the client's memory", &mapping{Memory: worker.Memory{InUse: true}}, lost, true},
		{"the client's memory, after another error", &mapping{Memory: worker.Memory{InUse: true}}, btl.ErrPeerFailed, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := (&operation{mapping: c.mapping}).forClient(c.err)
			if !errors.Is(err, btl.ErrPeerFailed) || errors.Is(err, btl.ErrMemoryInUse) != c.inUse {
				t.Errorf("got %v; want a failed peer, and memory in use: %t", err, c.inUse)
			}
		})
	}
}
