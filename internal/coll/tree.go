package coll

import "math/bits"

// An interval is the ranks, hosts or positions from first up to end.
type interval struct{ first, end int }

func (r interval) len() int       { return r.end - r.first }
func (r interval) has(i int) bool { return i >= r.first && i < r.end }

// meet returns what two intervals share. Its length is not positive if that is nothing.
func (r interval) meet(other interval) interval {
	return interval{max(r.first, other.first), min(r.end, other.end)}
}

// halves returns the children of a node of the tree, which has at least two leaves. One tree serves for ranks and for
// hosts. Its shape fixes the order of every reduction, and so the bits of the result.
//
// A node is split as evenly as it can be without breaking the largest power of two that divides its length. So the tree
// has the least possible depth, no child has more than twice the leaves of the other, and any number of hosts with 2^k
// consecutive ranks each form the same tree as their ranks do.
func (r interval) halves() [2]interval {
	n := r.len()
	block := min(n&-n, n/2)
	middle := r.first + (n/block+1)/2*block
	return [2]interval{{r.first, middle}, {middle, r.end}}
}

// areSiblings reports whether two nodes of the tree under r have the same parent, with left before right.
func (r interval) areSiblings(left, right interval) bool {
	for left.end == right.first {
		h := r.halves()
		switch {
		case right.end <= h[0].end:
			r = h[0]
		case left.first >= h[1].first:
			r = h[1]
		default:
			return h == [2]interval{left, right}
		}
	}
	return false
}

// A level is a node on the way from a leaf to the root.
type level struct {
	halves [2]interval
	// side is the half that has the leaf.
	side int
}

func (l *level) whole() interval { return interval{l.halves[0].first, l.halves[1].end} }
func (l *level) own() interval   { return l.halves[l.side] }
func (l *level) other() interval { return l.halves[1-l.side] }

// levelsOf returns the nodes above a leaf of the tree under r, the lowest first.
func (r interval) levelsOf(leaf int) []level {
	if r.len() == 1 {
		return nil
	}
	l := level{halves: r.halves()}
	if l.halves[1].has(leaf) {
		l.side = 1
	}
	return append(l.own().levelsOf(leaf), l)
}

// head returns the leaf that stands for a node on the way to or from a root leaf: the root if it lies there, and
// otherwise the first.
func (r interval) head(root int) int {
	if r.has(root) {
		return root
	}
	return r.first
}

// headed returns how many of a leaf's levels it is the head of. The other half of each of those is headed by a child of
// the leaf, and the next level, if there is one, by its parent.
func headed(levels []level, leaf, root int) int {
	n := 0
	for n < len(levels) && levels[n].whole().head(root) == leaf {
		n++
	}
	return n
}

// log2 returns the depth of the tree with n leaves. Some leaves have fewer levels than that.
func log2(n int) int { return bits.Len(uint(n - 1)) }
