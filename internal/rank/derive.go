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
	size := 0
	for _, w := range all {
		if w.color == color {
			size++
		}
	}
	ranks := make([]int, 0, size)
	for rank, w := range all {
		if w.color == color {
			ranks = append(ranks, rank)
		}
	}
	slices.SortFunc(ranks, func(a, b int) int { return cmp.Or(cmp.Compare(all[a].key, all[b].key), a-b) })
	return c.derive(id, ranks)
}

// Dup returns a communicator of c's ranks, or nil if call fails.
func (c *Comm) Dup(call *coll.Call) *Comm {
	id := c.rank.Reserve(call)
	defer func() { c.rank.Unreserve(id, call.Err()) }()
	coll.Barrier(call)
	if !call.Wait() {
		return nil
	}
	return c.Twin(id, nameOf(len(c.Members())))
}

// Twin is NewComm for c's ranks. The two share their tables.
func (c *Comm) Twin(id CommID, name string) *Comm {
	d := c.child(id, name, c.rank.here(), c.Members(), c.Rank())
	d.group.ShareLayout(&c.group)
	return d
}

// child is NewComm for a communicator that inherits c's codec.
func (c *Comm) child(id CommID, name string, from origin, members []btl.PeerID, self int) *Comm {
	d := c.rank.newComm(id, name, from, members, self)
	d.codec.Store(c.codec.Load())
	return d
}

func nameOf(size int) string { return fmt.Sprintf("a communicator of %d", size) }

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
	return c.child(id, nameOf(len(ranks)), c.rank.here(), members, slices.Index(ranks, c.Rank()))
}
