package coll

import "github.com/gorun-hpc/mpi/internal/coll/board"

// reductionLayout returns the layout for a reduction. A kernel needs whole elements, so huge ones go in messages.
func (c *Call) reductionLayout() *layout {
	if l := c.layout(); l.fitsBoard(c.unit) {
		return l
	}
	return c.flatLayout()
}

// reductionSegment returns how many bytes one pass reduces. With more levels, more are needed to outweigh their latency.
func (c *Call) reductionSegment(l *layout, m *merging) int {
	return wholeUnits(maxSegment*pieces(log2(l.hosts()), 4)/m.widest, c.unit)
}

// Barrier plans a wait until every member has entered it, which is an allreduce of no data.
func Barrier(c *Call) {
	c.unit, c.anyOrder = 1, true
	if c.OK() {
		c.reduceSegment(c.layout().rootedAt(0), true, gap(0), gap(0))
	}
}

func (c *Call) planAllreduce(pass int) (more bool) { return c.planReduction(pass, 0, true) }
func (c *Call) planReduce(pass int) (more bool)    { return c.planReduction(pass, c.sig.Root, false) }

func (c *Call) planReduction(pass, root int, toAll bool) (more bool) {
	l, send := c.reductionLayout(), c.whole(sendBuffer)
	segment := c.reductionSegment(l, l.merging(c.anyOrder))
	data := send.part(pass*segment, segment)
	result := gap(data.size)
	if toAll || c.Rank == root {
		result = c.whole(recvBuffer).part(pass*segment, segment)
	}
	c.reduceSegment(l.rootedAt(root), toAll, data, result)
	return (pass+1)*segment < send.size
}

// reduceSegment plans a reduction to the root or to all. result may be data, and is a gap where it is not wanted.
func (c *Call) reduceSegment(r rooted, toAll bool, data, result span) {
	m, bytes := r.merging(c.anyOrder), interval{0, data.size}
	if r.hosts() == 1 && len(r.local) > 1 {
		reader := r.lead
		if toAll {
			reader = everyone
		}
		c.reduceOnHost(&r, &m.onHost, reader, data, forestIn(result, bytes))
		return
	}
	held := c.reduceToLeader(&r, m, data)
	switch {
	case !r.leads():
	case r.hosts() == 1:
		c.copy(result, data)
	case r.hosts() > 2 && data.size*m.widest > smallData: // between two, halving would save no bytes
		c.reduceByHalving(&r, m, toAll, held, result)
	case toAll:
		c.allreduceByDoubling(&r, m, held, result)
	default:
		c.reduceByTree(&r, m, held, result)
	}
	if toAll {
		c.stream(r.layout, r.lead, result)
	}
}

// reduceToLeader plans the merge of a host's data, and returns the forest that the leader then holds.
func (c *Call) reduceToLeader(r *rooted, m *merging, data span) (held forest) {
	bytes := interval{0, data.size}
	if len(r.local) == 1 {
		return forestIn(data, bytes)
	}
	if r.leads() {
		held = c.borrowForest(m.onHost.nodes, bytes)
	}
	c.reduceOnHost(r, &m.onHost, r.lead, data, held)
	return held
}

// join plans the merge of this leader's forest with that of the other half of a level, which a peer sends. It first
// finishes the sends so far. The result of the last level goes in result.
func (c *Call) join(r *rooted, m *merging, level, peer int, held forest, result span) forest {
	lm, side, bytes := r.mergeAt(m, level), r.levels[level].side, interval{0, result.size}
	var halves [2]forest
	halves[side], halves[1-side] = held, c.borrowForest(lm.halves[1-side], bytes)
	c.receive(peer, halves[1-side].data)
	c.wait()
	held = forestIn(result, bytes)
	if level < len(r.levels)-1 {
		held = c.borrowForest(lm.nodes, bytes)
	}
	c.foldHalves(lm, halves, held, bytes)
	return held
}

// allreduceByDoubling is recursive doubling. Where one half has more hosts, some of the other's send twice.
func (c *Call) allreduceByDoubling(r *rooted, m *merging, held forest, result span) {
	for i := range r.levels {
		own, other := r.levels[i].own(), r.levels[i].other()
		for host := other.first + r.host - own.first; host < other.end; host += own.len() {
			c.send(r.leader(host), held.data)
		}
		held = c.join(r, m, i, r.leader(other.first+(r.host-own.first)%other.len()), held, result)
	}
}

func (c *Call) reduceByTree(r *rooted, m *merging, held forest, result span) {
	children, parent := r.family()
	for i := range children {
		held = c.join(r, m, i, r.headOf(children[i].other()), held, result)
	}
	if parent >= 0 {
		c.send(parent, held.data)
	}
}

// reduceByHalving is Rabenseifner's algorithm: a reduce-scatter by halving, and a gather or allgather by doubling.
func (c *Call) reduceByHalving(r *rooted, m *merging, toAll bool, held forest, result span) {
	if result.buffer == nowhere {
		result = c.borrow(result.size)
	}
	at := cuts(func(position int) int { return cut(result.size, c.unit, r.hosts(), position) })
	c.halve(r, m, at, held, forestIn(result, interval{0, result.size}))
	c.double(r, toAll, func(how action, peer int, positions interval) {
		c.transfer(how, peer, result.slice(at(positions.first), at(positions.end)))
	})
}

// planReduceScatter plans a pass that takes an equal fraction of every block.
func (c *Call) planReduceScatter(pass int) (more bool) {
	r := c.reductionLayout().rootedAt(0)
	m := r.merging(c.anyOrder)
	total, _ := c.sends.measure(c.Size())
	onBoard := r.hosts() == 1 && c.Size() > 1
	passes := pieces(total, c.reductionSegment(r.layout, m))
	if onBoard {
		passes = pieces(total, board.MaxPost-c.Size()*c.unit) // each piece may be rounded up
	}
	piece := func(rank int) span { return c.sends.at(rank).share(c.unit, passes, pass) }
	result := c.whole(recvBuffer).share(c.unit, passes, pass)
	switch {
	case onBoard:
		c.reduceScatterOnHost(r.layout, &m.onHost, piece, result)
	case c.Size() == 1:
		c.copy(result, piece(0))
	default:
		c.reduceScatterByHalving(&r, m, piece, result)
	}
	return pass+1 < passes
}

func (c *Call) reduceScatterOnHost(l *layout, m *merge, piece func(rank int) span, result span) {
	size, own := 0, 0
	for rank := range c.Size() {
		if rank == c.Rank {
			own = size
		}
		size += piece(rank).size
	}
	room := c.open(l, size, true)
	for rank, free := 0, room; rank < c.Size(); rank++ {
		if rank == c.Rank {
			free = free.slice(result.size, free.size)
		} else {
			free = c.copy(free, piece(rank))
		}
	}
	c.post(room)
	c.await(0, c.Size())
	bytes := interval{0, result.size}
	c.fold(m, func(rank int) span {
		if rank == c.Rank {
			return piece(rank)
		}
		return posted(rank, size).part(own, result.size)
	}, forestIn(result, bytes), bytes)
	c.release()
}

// reduceScatterByHalving packs the pieces so that each host's lie at the position that it ends with.
func (c *Call) reduceScatterByHalving(r *rooted, m *merging, piece func(rank int) span, result span) {
	owners := r.halvingPlan().owners
	offsets := c.offsetsOf(r.layout, owners, piece)
	packed := c.borrow(offsets[len(owners)])
	var ours, mine interval
	for position, host := range owners {
		free := packed.slice(offsets[position], packed.size)
		for _, rank := range r.ranksOn(int(host)) {
			if int(rank) == c.Rank {
				ours = interval{offsets[position], offsets[position+1]}
				mine = interval{packed.size - free.size, packed.size - free.size + result.size}
			}
			free = c.copy(free, piece(int(rank)))
		}
	}
	held := c.reduceToLeader(r, m, packed)
	if !r.leads() {
		c.stream(r.layout, r.lead, gap(mine.first-ours.first), result, gap(ours.end-mine.end))
		return
	}
	c.halve(r, m, func(position int) int { return offsets[position] }, held, forestIn(packed, interval{0, packed.size}))
	c.stream(r.layout, r.lead, packed.slice(ours.first, ours.end))
	c.copy(result, packed.slice(mine.first, mine.end))
}

// offsetsOf returns where the blocks of each of some hosts start if they are packed in that order, and then their end.
// The result is valid until the next call.
func (c *Call) offsetsOf(l *layout, hosts []int32, block func(rank int) span) []int {
	c.offsets = append(c.offsets[:0], 0)
	size := 0
	for _, host := range hosts {
		for _, rank := range l.ranksOn(int(host)) {
			size += block(int(rank)).size
		}
		c.offsets = append(c.offsets, size)
	}
	return c.offsets
}
