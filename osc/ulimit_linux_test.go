package osc_test

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Each window's slice is handed out, and together they take several times the room that the limit leaves.
func TestDroppedSlicesMakeRoomUnderAnAddressLimit(t *testing.T) {
	const windows, size, room, child = 120, 16 << 20, 3 << 29, "TEST_ADDRESS_LIMIT"
	if raw.RaceEnabled {
		t.Skip("the race detector needs more addresses than any limit leaves: run without -race")
	}
	if os.Getenv(child) == "" {
		self := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		// With cgo, each new thread would reserve a heap of its own.
		self.Env = append(os.Environ(), child+"=1", "MALLOC_ARENA_MAX=1", "GOMAXPROCS=4")
		output, err := self.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	each(t, placements()[4:5], 2, func(r member) {
		if limit := uint64(r.measure().addresses + room); r.me == 0 {
			r.must(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
		}
		var kept [][]byte
		for i := range windows {
			w := open[byte](r, size)
			local := w.Local()
			require.Zero(r, local[size-1])
			r.barrier()
			r.must(errors.Join(w.Put(r.ctx, []byte{1}, r.next(), size-1), w.Append(r.ctx, []byte{2}, r.next()), w.Fence(r.ctx)))
			require.Equal(r, []byte{2, 1}, []byte{local[0], local[size-1]})
			r.must(w.Close(r.ctx))
			if i%40 == 20 {
				local[size-1] = 3
				kept = append(kept, local[size-1:])
			}
		}
		assert.Equal(r, [][]byte{{3}, {3}, {3}}, kept)
	})
}
