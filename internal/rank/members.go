package rank

import (
	"cmp"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

// A memberIndex finds a process among a communicator's members. It is built on first use, which is the first death.
type memberIndex struct {
	built bool
	// byPeer has the ranks in the order of their processes. It is nil if that is their own order.
	byPeer []int32
}

// rankOf returns a process's rank in c, if it has one.
func (c *Comm) rankOf(peer btl.PeerID) (rank int, found bool) {
	members, index := c.Members(), &c.index
	if c.Peer(int(peer)) == peer && peer >= 0 {
		return int(peer), true
	}
	if !index.built && !slices.IsSorted(members) {
		index.byPeer = make([]int32, len(members))
		for rank := range members {
			index.byPeer[rank] = int32(rank)
		}
		slices.SortFunc(index.byPeer, func(a, b int32) int { return cmp.Compare(members[a], members[b]) })
	}
	index.built = true
	if index.byPeer == nil {
		return slices.BinarySearch(members, peer)
	}
	i, found := slices.BinarySearchFunc(index.byPeer, peer, func(rank int32, peer btl.PeerID) int { return cmp.Compare(members[rank], peer) })
	if !found {
		return 0, false
	}
	return int(index.byPeer[i]), true
}

// Has reports whether a process is one of c's ranks.
func (c *Comm) Has(peer btl.PeerID) bool {
	_, found := c.rankOf(peer)
	return found
}
