package coll

import (
	"math/bits"

	"github.com/gorun-hpc/mpi/internal/bml"
)

// teams divides a group's members for small reductions, which always follow one binary tree that depends only on the
// number of members. The tree's leaves are called seats. Their number is a power of two, and each holds one member or
// two.
//
// A team is the members under one node of the tree. They send their data to the last of them, the leader, and only the
// leaders take part in recursive doubling. The size of the teams thus decides who does which operation, but has no
// effect on the result.
type teams struct {
	size int
	// There are 1<<depth seats, and each team has width of them.
	seats, depth, width int
	// This member's team has the seats from seat on, and the ranks from first to leader.
	seat, first, leader int
	// alone says that this member is the only one in its team, and that there are other teams.
	alone bool
	// multiHost says that the members are on several hosts.
	multiHost bool
}

// newTeams forms count teams, rounded up to a power of two, but no more than there are seats.
func newTeams(size, rank, count int) teams {
	t := teams{size: size, depth: bits.Len(uint(size)) - 1}
	t.seats = 1 << t.depth
	t.width = 1 << max(t.depth-bits.Len(uint(count-1)), 0)
	for t.leaderAt(t.seat) < rank {
		t.seat += t.width
	}
	t.first, t.leader = t.rankAt(t.seat), t.leaderAt(t.seat)
	t.alone = t.first == t.leader && size > 1
	return t
}

// rankAt returns the first member of a seat.
func (t *teams) rankAt(seat int) int { return seat * t.size >> t.depth }

// leaderAt returns the leader of the team that starts at a seat.
func (t *teams) leaderAt(seat int) int { return t.rankAt(seat+t.width) - 1 }

// teamCount says how many teams suit a layout. One team for each host saves messages between hosts. On a host with more
// ranks than cores it also saves context switches, because a member then needs a core once and not in every step.
func teamCount(size int, l bml.Layout) int {
	if l.Runs == 1 && !l.Crowded {
		return size
	}
	return max(l.Runs, (size+fanOut-1)/fanOut)
}

func (g *Group) teams() *teams {
	if g.formed.size == 0 {
		g.formTeams()
	}
	return &g.formed
}

func (g *Group) formTeams() {
	size := len(g.Members)
	count, layout := size, bml.Layout{Runs: 1}
	if size > 1 {
		layout = g.Process.Layout(g.Members)
	}
	if size > 2 {
		count = teamCount(size, layout)
	}
	g.formed = newTeams(size, g.Rank, count)
	g.formed.multiHost = layout.Runs > 1
}

// allreduceTeams is Allreduce for small data, or for two members.
func allreduceTeams(c *Call, r Reducer, send, recv []byte) {
	t := c.teams()
	switch {
	case c.Size() == 1:
		c.copy(recv, send)
	case c.Rank != t.leader:
		t.sendToLeader(c, send, recv)
	case t.alone:
		t.recursiveDoubling(c, r, send, recv)
	default:
		t.gather(c, r, send, recv)
		t.recursiveDoubling(c, r, recv, recv)
		for rank := t.first; rank < t.leader; rank++ {
			c.Send(rank, recv)
		}
		c.Wait()
	}
}

// sendToLeader sends this member's data to its leader, and receives the result. The receive is safe even if recv is
// send, because the leader sends no result before it has all the data.
func (t *teams) sendToLeader(c *Call, send, recv []byte) {
	p := &c.pieces[0]
	p.kernel, p.dst, p.theirsFirst = keepLeft, recv, true
	if !c.sendAndAwait(t.leader, send, p) {
		p.dst = nil
		c.Receive(t.leader, recv)
		c.Wait()
	}
}

func keepLeft(dst, left, _ []byte) { copy(dst, left) }

// awaitTeam waits for the data of the rest of the team. The leader has sent nothing yet, so a member that disagrees on
// the collective has seen no signature, and might wait for ever. Before it sleeps, the leader therefore sends its
// signature to the members that are missing.
func (t *teams) awaitTeam(c *Call) {
	missing := c.pending
	done := func() bool {
		for len(missing) > 0 && missing[0].request.Done() {
			missing = missing[1:]
		}
		return len(missing) == 0
	}
	if c.OK() && !c.Process.Engine.PollUntil(c.ctx, c.Context.Completed(), done, &c.sig) {
		for i, p := range c.pending {
			if !p.request.Done() {
				c.Context.SendSignature(c.Members[t.first+i], c.envelope())
			}
		}
	}
	c.Wait()
}

// gather leaves the reduction over the leader's team in recv.
func (t *teams) gather(c *Call, r Reducer, send, recv []byte) {
	others := c.borrow((t.leader - t.first) * len(send))
	held := func(rank int) []byte {
		if rank == t.leader {
			return send
		}
		return others[(rank-t.first)*len(send):][:len(send)]
	}
	for rank := t.first; rank < t.leader; rank++ {
		c.Receive(rank, held(rank))
	}
	t.awaitTeam(c)
	// A node's result takes the place of its first member's data.
	merge := func(left, right int) { c.combine(r, held(left), held(left), held(right)) }
	end := t.seat + t.width
	for seat := t.seat; seat < end; seat++ {
		if rank := t.rankAt(seat); rank+1 < t.rankAt(seat+1) {
			merge(rank, rank+1)
		}
	}
	for width := 1; width < t.width; width *= 2 {
		for seat := t.seat; seat < end; seat += 2 * width {
			merge(t.rankAt(seat), t.rankAt(seat+width))
		}
	}
	c.copy(recv, held(t.first))
}

// recursiveDoubling swaps partial results between leaders 1, 2, 4, ... teams apart.
func (t *teams) recursiveDoubling(c *Call, r Reducer, mine, recv []byte) {
	r = c.withPieceSize(r, len(mine))
	segment := r.segment()
	spare := c.borrow(min(segment, len(mine)))
	for distance := t.width; distance < t.seats; distance *= 2 {
		partner := t.leaderAt(t.seat ^ distance)
		for at := 0; at == 0 || at < len(mine) && c.OK(); at += segment {
			out := part(mine, at, segment)
			c.swap(r, partner, out, &fold{partner, part(recv, at, segment), out, partner < c.Rank}, spare)
		}
		mine = recv
	}
}

// recursiveDoublingSmall is recursiveDoubling for data that fits one piece and a predefined operation. It sends the
// same messages, but receives them by pml's fast path.
func (t *teams) recursiveDoublingSmall(c *Call, mine, recv []byte) {
	for distance := t.width; distance < t.seats; distance *= 2 {
		partner := t.leaderAt(t.seat ^ distance)
		p := &c.pieces[0]
		p.kernel, p.dst, p.mine, p.theirsFirst = c.sig.Type.KernelFor(c.sig.Op, len(mine)), recv, mine, partner < c.Rank
		if !c.sendAndAwait(partner, mine, p) {
			theirs := c.borrow(len(mine))
			c.Receive(partner, theirs)
			if c.Wait() {
				p.Take(theirs)
			}
			p.dst, p.mine = nil, nil
		}
		mine = recv
	}
}
