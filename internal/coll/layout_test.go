package coll

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestLayoutAgreesWithThePlaces(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 600 {
		places := make([]btl.PeerID, 1+r.IntN(60))
		hosts := 1 + r.IntN(9)
		for rank := range places {
			places[rank] = btl.PeerID([]int{r.IntN(hosts), rank % hosts, r.IntN(hosts)}[i%3])
		}
		if i%3 == 0 { // blocks, in half the cases followed by a stray
			slices.Sort(places)
			slices.Reverse(places)
			places = append(places, places[:i%2]...)
		}
		var seen []btl.PeerID
		var ranksOn [][]int32
		for rank, place := range places {
			if !slices.Contains(seen, place) {
				seen, ranksOn = append(seen, place), append(ranksOn, nil)
			}
			host := slices.Index(seen, place)
			ranksOn[host] = append(ranksOn[host], int32(rank))
		}
		self := r.IntN(len(places))
		l := newLayout(len(places), self, func(rank int) btl.PeerID { return places[rank] })
		require.Equal(t, len(seen), l.hosts(), "%v", places)
		require.Equal(t, slices.IsSorted(slices.Concat(ranksOn...)), l.scattered == nil, "%v", places)
		require.EqualValues(t, self, l.local[l.self], "%v", places)
		for host, ranks := range ranksOn {
			require.Equal(t, ranks, l.ranksOn(host), "%v", places)
			for _, rank := range ranks {
				require.Equal(t, host, l.hostOf(int(rank)), "%v", places)
			}
		}
	}
}

func TestLayoutsInBlocksShareOneTable(t *testing.T) {
	const size = 128 * 1000
	flat := (&Group{Members: make([]btl.PeerID, size), Rank: 7}).flatLayout()
	inHosts := newLayout(size, 7, inBlocks(128))
	assert.Same(t, &flat.order[0], &flat.starts[0])
	assert.Same(t, &flat.order[0], &inHosts.order[0])
	assert.Nil(t, flat.scattered)
	assert.Nil(t, inHosts.scattered)
	assert.Equal(t, size-1, flat.hostOf(size-1))
}
