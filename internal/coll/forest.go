package coll

import (
	"cmp"
	"slices"
)

// A merge says how to combine some nodes of the tree of ranks into the fewest that cover the same ranks.
// It is in postfix order, and takes the operands by rank.
type merge struct {
	operands []operand
	// nodes is the number of results.
	nodes int
}

type operand struct {
	// source is the operand's place in the list that the merge was made for.
	source int
	// joins is how many combinations follow it. completes says that their result is one of the merge's.
	joins     int
	completes bool
}

// newMerge returns the merge of some nodes of the tree under all, and the nodes that it yields, by rank.
func newMerge(all interval, nodes []interval) (m merge, merged []interval) {
	for source := range nodes {
		m.operands = append(m.operands, operand{source: source})
	}
	slices.SortFunc(m.operands, func(a, b operand) int { return cmp.Compare(nodes[a.source].first, nodes[b.source].first) })
	var lasts []int // the last operand of each node in merged
	for i := range m.operands {
		node := nodes[m.operands[i].source]
		for top := len(merged) - 1; top >= 0 && all.areSiblings(merged[top], node); top-- {
			node.first, merged, lasts = merged[top].first, merged[:top], lasts[:top]
			m.operands[i].joins++
		}
		merged, lasts = append(merged, node), append(lasts, i)
	}
	for _, i := range lasts {
		m.operands[i].completes = true
	}
	m.nodes = len(merged)
	return m, merged
}

// mergeAll returns the merge that combines n operands into one, from left to right.
func mergeAll(n int) merge {
	m := merge{nodes: 1}
	for i := range n {
		m.operands = append(m.operands, operand{source: i, joins: min(i, 1), completes: i == n-1})
	}
	return m
}

// A merging has the merges that this member's host takes part in.
type merging struct {
	// onHost merges the host's ranks, into nodes.
	onHost merge
	nodes  []interval
	// levels is nil until mergeAt needs it, which it does only on a leader.
	levels []levelMerge
	// widest is the most nodes that the ranks of any one host merge into.
	widest int
}

// A levelMerge is the merge at one level above the host. Its sources are the nodes of the first half and then those of
// the second.
type levelMerge struct {
	merge
	// halves has the number of nodes from each.
	halves [2]int
}

// merging returns the merges for a reduction. One whose result is the same in any order needs no forests.
func (l *layout) merging(anyOrder bool) *merging {
	switch {
	case anyOrder && l.inAnyOrder == nil:
		l.inAnyOrder = &merging{
			onHost: mergeAll(len(l.local)), levels: slices.Repeat([]levelMerge{{mergeAll(2), [2]int{1, 1}}}, len(l.levels)), widest: 1,
		}
	case !anyOrder && l.inRankOrder == nil:
		l.inRankOrder = l.mergeInRankOrder()
	}
	if anyOrder {
		return l.inAnyOrder
	}
	return l.inRankOrder
}

func (l *layout) mergeInRankOrder() *merging {
	all, m := interval{0, len(l.order)}, new(merging)
	own := make([]interval, len(l.local))
	for i, rank := range l.local {
		own[i] = interval{int(rank), int(rank) + 1}
	}
	m.onHost, m.nodes = newMerge(all, own)
	nodes := make([]int, l.hosts())
	if host := l.countNodes(all, nodes); host >= 0 {
		nodes[host]++
	}
	m.widest = slices.Max(nodes)
	return m
}

func (l *layout) mergeAt(m *merging, level int) *levelMerge {
	if m.levels == nil {
		all, own := interval{0, len(l.order)}, m.nodes
		for _, lv := range l.levels {
			var forests [2][]interval
			forests[lv.side], forests[1-lv.side] = own, l.forestOf(all, lv.other(), nil)
			next := levelMerge{halves: [2]int{len(forests[0]), len(forests[1])}}
			next.merge, own = newMerge(all, slices.Concat(forests[0], forests[1]))
			m.levels = append(m.levels, next)
		}
	}
	return &m.levels[level]
}

// soleHost returns the host that has all of some ranks, if that can be told without looking at each. Otherwise it
// returns -1.
func (l *layout) soleHost(ranks interval) int {
	host := l.hostOf(ranks.first)
	if ranks.len() == 1 || l.scattered == nil && ranks.end <= int(l.starts[host+1]) {
		return host
	}
	return -1
}

// forestOf appends the largest nodes under node whose ranks are all on the given hosts.
func (l *layout) forestOf(node, hosts interval, forest []interval) []interval {
	if host := l.soleHost(node); host >= 0 {
		if hosts.has(host) {
			forest = append(forest, node)
		}
		return forest
	}
	n, h := len(forest), node.halves()
	forest = l.forestOf(h[1], hosts, l.forestOf(h[0], hosts, forest))
	if len(forest) == n+2 && [2]interval(forest[n:]) == h {
		return append(forest[:n], node)
	}
	return forest
}

// countNodes returns the host that has all of a node's ranks. If there is none it returns -1, and counts for each host
// the largest nodes under it that the host has all of.
func (l *layout) countNodes(node interval, nodes []int) int {
	if host := l.soleHost(node); host >= 0 {
		return host
	}
	h := node.halves()
	left, right := l.countNodes(h[0], nodes), l.countNodes(h[1], nodes)
	if left == right {
		return left
	}
	for _, host := range [...]int{left, right} {
		if host >= 0 {
			nodes[host]++
		}
	}
	return -1
}

// A forest holds the bytes of a reduction from origin on, for each of its nodes in turn.
type forest struct {
	data           span
	origin, stride int
}

// forestIn returns the forest that fills data, with so many bytes for each node.
func forestIn(data span, bytes interval) forest { return forest{data, bytes.first, bytes.len()} }

func (s *schedule) borrowForest(nodes int, bytes interval) forest {
	return forestIn(s.borrow(nodes*bytes.len()), bytes)
}

// node returns some bytes of a node.
func (f *forest) node(i int, bytes interval) span {
	at := i*f.stride - f.origin
	return f.data.slice(at+bytes.first, at+bytes.end)
}

func (s *schedule) copyForest(dst, src forest, nodes int, bytes interval) {
	for i := range nodes {
		s.copy(dst.node(i, bytes), src.node(i, bytes))
	}
}

// maxDepth is more than that of any tree of ranks.
const maxDepth = 32

// fold plans a merge of some bytes of its operands into a forest. That may share memory with an operand if it has one
// node, because only the last combination writes to it.
func (s *schedule) fold(m *merge, source func(i int) span, result forest, bytes interval) {
	var stack, partial [maxDepth]span
	depth, node, used := 0, 0, s.scratchUsed
	for _, o := range m.operands {
		top := source(o.source)
		for join := range o.joins {
			depth--
			dst := result.node(node, bytes)
			if !o.completes || join < o.joins-1 {
				if partial[depth].buffer == nowhere {
					partial[depth] = s.borrow(bytes.len())
				}
				dst = partial[depth]
			}
			s.combine(dst, stack[depth], top)
			top = dst
		}
		if o.completes {
			s.copy(result.node(node, bytes), top)
			node++
		} else {
			stack[depth] = top
			depth++
		}
	}
	s.scratchUsed = used
}

// foldHalves plans the merge of a level.
func (s *schedule) foldHalves(m *levelMerge, halves [2]forest, result forest, bytes interval) {
	s.fold(&m.merge, func(i int) span {
		if i < m.halves[0] {
			return halves[0].node(i, bytes)
		}
		return halves[1].node(i-m.halves[0], bytes)
	}, result, bytes)
}
