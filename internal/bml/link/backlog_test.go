package link

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestABacklogKeepsOrderAndLittleMoreMemoryThanItsMessages(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q backlog
	var sizes []int
	added, queued := 0, 0
	for step := 0; step < 4000 || !q.empty(); step++ {
		if step < 4000 && random.IntN(3) > 0 {
			n := random.IntN([]int{2, 100, 70_000}[random.IntN(3)])
			msg, tag := q.add(n)
			copy(msg, bytes.Repeat([]byte{byte(added)}, n))
			*tag = byte(added)
			sizes, added, queued = append(sizes, n), added+1, queued+n
		} else if !q.empty() {
			number := byte(added - len(sizes))
			tag, msg := q.front()
			require.Equal(t, btl.Tag(number), tag)
			require.Len(t, msg, sizes[0])
			require.Equal(t, sizes[0], bytes.Count(msg, []byte{number}))
			q.pop(len(msg))
			sizes, queued = sizes[1:], queued-len(msg)
		}
		require.LessOrEqual(t, q.chunks.Len(), 8+queued*3/2/maxChunk)
	}
	require.Empty(t, sizes)
	require.Zero(t, q.chunks.Len())
}
