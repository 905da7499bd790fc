package rank

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// splitArgs is what one rank has passed to Split.
type splitArgs struct{ color, key int }

// Split returns the communicator of the ranks with this one's color, or nil if that is negative or call fails.
func (c *Comm) Split(call *coll.Call, color, key int) *Comm {
	id := c.rank.Reserve(call)
	defer func() { c.rank.Unreserve(id, call.Err()) }()
	all := make([]splitArgs, len(c.Members()))
	coll.Allgather(call, raw.BytesOf(&splitArgs{color, key}), raw.Bytes(all))
	if !call.Wait() || color < 0 {
		return nil
	}
	var ranks []int
	for rank, w := range all {
		if w.color == color {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(all[a].key, all[b].key) })
	return c.derive(id, ranks)
}

// SplitByHost is Split with a color for each host.
func (c *Comm) SplitByHost(call *coll.Call) *Comm {
	return c.Split(call, int(c.rank.Process.HostOf(c.rank.Process.Self)), 0)
}

// derive returns the communicator of some of c's ranks, this one among them.
func (c *Comm) derive(id CommID, ranks []int) *Comm {
	members := make([]btl.PeerID, len(ranks))
	for i, rank := range ranks {
		members[i] = c.Members()[rank]
	}
	d := c.rank.NewComm(id, fmt.Sprintf("a communicator of %d", len(ranks)), members, slices.Index(ranks, c.Rank()))
	d.codec.Store(c.codec.Load())
	return d
}
