package coll

// A halving is recursive halving, and its reverse, recursive doubling, for any number of hosts.
//
// The data is cut into one position for each host. The hosts under any node of the tree own even runs of positions that
// cover them all, so a host starts as the owner of all, and ends as that of one. At each level a host's new run lies in or
// next to its old one. It therefore sends about half of what it has, to at most four hosts. With a power of two, that is
// exactly half, to one.
type halving struct {
	// owners has the host that ends with each position.
	owners []int32
	// levels has one element for each of the layout's.
	levels []handover
}

// A handover is how the owners change at one level, as far as this host is concerned. It appears in the lists itself if
// it keeps something.
type handover struct {
	// owned is this host's run afterwards.
	owned interval
	// gives has the new owners of its old run, and takes the old owners of its new one, in each half.
	gives []holding
	takes [2][]holding
}

type holding struct {
	host      int
	positions interval
}

func (l *layout) halvingPlan() *halving {
	if l.halving == nil {
		l.halving = new(halving)
		l.halving.owners = l.arrange(interval{0, l.hosts()})
	}
	return l.halving
}

// arrange returns the hosts under a node in the order of their runs, and records the handovers of this host below it.
func (l *layout) arrange(node interval) []int32 {
	if node.len() == 1 {
		return []int32{int32(node.first)}
	}
	h := node.halves()
	old := [2][]int32{l.arrange(h[0]), l.arrange(h[1])}
	// The two lists are merged by the middles of their runs.
	owners := make([]int32, 0, node.len())
	for a, b := 0, 0; a+b < node.len(); {
		if (2*a+1)*len(old[1]) <= (2*b+1)*len(old[0]) {
			owners, a = append(owners, old[0][a]), a+1
		} else {
			owners, b = append(owners, old[1][b]), b+1
		}
	}
	if node.has(l.host) {
		before := interval{0, l.hosts()}
		if done := l.halving.levels; len(done) > 0 {
			before = done[len(done)-1].owned
		}
		next := handover{gives: l.holdings(owners, before)}
		for i, host := range owners {
			if int(host) == l.host {
				next.owned = l.run(i, len(owners))
			}
		}
		next.takes = [2][]holding{l.holdings(old[0], next.owned), l.holdings(old[1], next.owned)}
		l.halving.levels = append(l.halving.levels, next)
	}
	return owners
}

// run returns the positions of the i-th of n owners.
func (l *layout) run(i, n int) interval { return interval{i * l.hosts() / n, (i + 1) * l.hosts() / n} }

// holdings says which owners have which of some positions.
func (l *layout) holdings(owners []int32, positions interval) (all []holding) {
	for i, host := range owners {
		if shared := l.run(i, len(owners)).meet(positions); shared.len() > 0 {
			all = append(all, holding{int(host), shared})
		}
	}
	return all
}

// cuts gives the offset at which each position starts, up to the number of hosts for the end.
type cuts func(position int) int

func (c cuts) bytes(positions interval) interval {
	return interval{c(positions.first), c(positions.end)}
}

// halve plans a leader's part in a reduction by recursive halving. It starts with its host's forest, and leaves the
// result for its last position in result.
func (c *Call) halve(r *rooted, m *merging, at cuts, held, result forest) {
	handovers := r.halvingPlan().levels
	for i := range handovers {
		h, lm := &handovers[i], r.mergeAt(m, i)
		next := result
		if i < len(handovers)-1 {
			next = c.borrowForest(lm.nodes, at.bytes(h.owned))
		}
		used := c.scratchUsed
		var taken [2][maxHoldings]forest
		for side, holdings := range h.takes {
			for j, t := range holdings {
				taken[side][j] = held
				if t.host != r.host {
					taken[side][j] = c.borrowForest(lm.halves[side], at.bytes(t.positions))
					c.receive(r.leader(t.host), taken[side][j].data)
				}
			}
		}
		for _, g := range h.gives {
			if g.host != r.host {
				c.send(r.leader(g.host), c.pack(held, lm.halves[r.levels[i].side], at.bytes(g.positions)))
			}
		}
		c.wait()
		for j, left := range h.takes[0] {
			for k, right := range h.takes[1] {
				if shared := left.positions.meet(right.positions); shared.len() > 0 {
					c.foldHalves(lm, [2]forest{taken[0][j], taken[1][k]}, next, at.bytes(shared))
				}
			}
		}
		held, c.scratchUsed = next, used
	}
}

// maxHoldings is the most old owners in one half that a new run can meet, as it is at most one position longer than theirs.
const maxHoldings = 3

// pack returns some bytes of each node of a forest in one piece.
func (c *Call) pack(f forest, nodes int, bytes interval) span {
	if nodes == 1 {
		return f.node(0, bytes)
	}
	packed := c.borrowForest(nodes, bytes)
	c.copyForest(packed, f, nodes, bytes)
	return packed.data
}

// double plans a leader's part in the reverse of halve, after which every leader has every position, or with toAll false
// the root does. move plans the transfer of some positions.
func (c *Call) double(r *rooted, toAll bool, move func(how action, peer int, positions interval)) {
	handovers := r.halvingPlan().levels
	for i := len(handovers) - 1; i >= 0; i-- {
		h, lv := &handovers[i], &r.levels[i]
		wants := func(side int) bool { return toAll || lv.halves[side].has(r.rootHost) }
		for _, g := range h.gives {
			if g.host != r.host && wants(lv.side) {
				move(doReceive, r.leader(g.host), g.positions)
			}
		}
		for side, holdings := range h.takes {
			for _, t := range holdings {
				if t.host != r.host && wants(side) {
					move(doSend, r.leader(t.host), t.positions)
				}
			}
		}
		c.wait()
		if !wants(lv.side) {
			return
		}
	}
}
