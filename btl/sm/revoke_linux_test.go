package sm

import (
	"encoding/binary"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

// The test takes a slot in the owner's hazard table, and stays there like a neighbour that is stopped in mid-copy.
func TestRevocationWaitsForACopy(t *testing.T) {
	for name, c := range map[string]struct {
		then func(t *testing.T, slot hazardSlot)
		want error
	}{
		"the copy ends": {func(_ *testing.T, slot hazardSlot) { slot.stamp().Store(0) }, nil},
		"the neighbour dies": {func(t *testing.T, slot hazardSlot) {
			dead := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$")
			require.NoError(t, dead.Run())
			slot.process().Store(uint64(dead.Process.Pid))
		}, nil},
		"the neighbour stays stopped": {func(*testing.T, hazardSlot) {}, btl.ErrMemoryInUse},
	} {
		t.Run(name, func(t *testing.T) {
			woken := make(chan struct{}, 1)
			owner, err := amrdma.Open(btl.Factory{Open: open}, btl.Config{
				Router: new(btl.Router), Fail: func(btl.PeerID, error) {},
				Lookup: func(btl.PeerID) (btl.Peer, bool) { return btl.Peer{}, false },
				Wake: func() {
					select {
					case woken <- struct{}{}:
					default:
					}
				},
			})
			require.NoError(t, err)
			defer owner.Close()
			registration, err := owner.Register(btl.Memory{Bytes: make([]byte, 1)})
			require.NoError(t, err)
			key := registration.Key()[len(registration.Key())-keyFixed:]
			slot, err := owner.Module.(*module).memory.table.takeSlot()
			require.NoError(t, err)
			slot.stamp().Store(binary.LittleEndian.Uint64(key[24:]))
			defer slot.stamp().Store(0)

			var results []error
			registration.(btl.Revoker).Revoke(progress.CompletionFunc(func(err error) { results = append(results, err) }))
			require.Empty(t, results)
			c.then(t, slot)
			for len(results) == 0 {
				<-woken
				owner.Poll()
			}
			assert.Equal(t, []error{c.want}, results)
		})
	}
}
