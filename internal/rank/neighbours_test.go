package rank

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestTheTreeHasEveryRankOnceAndIsShallow(t *testing.T) {
	for _, size := range []btl.PeerID{1, 2, 3, 4, 5, 6, 7, 8, 9, 100, 1000} {
		var next btl.PeerID
		var visit func(rank btl.PeerID, above []btl.PeerID, depth int)
		visit = func(rank btl.PeerID, above []btl.PeerID, depth int) {
			parent, children := treeOf(rank, size)
			require.Equal(t, next, rank)
			require.Equal(t, above, parent)
			require.LessOrEqual(t, 1<<depth, int(size))
			next++
			for _, child := range children {
				visit(child, []btl.PeerID{rank}, depth+1)
			}
		}
		visit(0, nil, 0)
		require.Equal(t, size, next)
	}
}
