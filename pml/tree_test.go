package pml

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestTheTreeSpansThoseThatAreLeft(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		size := 1 + random.IntN(100)
		order := random.Perm(size)
		cut := random.IntN(size)
		var gone RankSet
		for _, rank := range order[:cut] {
			gone.Add(rank)
		}
		parsed, err := ParseRankSet(gone.Append(nil), size)
		require.NoError(t, err)
		require.Equal(t, gone, parsed)
		require.Equal(t, cut, gone.Len())

		left := order[cut:]
		for _, rank := range left {
			neighbours := Neighbours(rank, size, gone)
			require.LessOrEqual(t, len(neighbours), bits.Len(uint(size-1)))
			require.Equal(t, rank != slices.Min(left), len(neighbours) > 0 && neighbours[len(neighbours)-1] < rank, "all but the root have a parent")
			for _, other := range neighbours {
				require.True(t, slices.Contains(left, other) && slices.Contains(Neighbours(other, size, gone), rank))
			}
		}
	}
}

func TestABadSetOfRanksIsRefused(t *testing.T) {
	for _, b := range [][]byte{{1}, RankSet{{-1, 2}}.Append(nil), RankSet{{2, 2}}.Append(nil), RankSet{{2, 9}}.Append(nil)} {
		_, err := ParseRankSet(b, 8)
		assert.ErrorIs(t, err, btl.ErrProtocol)
	}
}
