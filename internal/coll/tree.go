package coll

// A tree is a binomial tree whose subtrees are ranges of ranks, whatever the root, so
// that data meets in rank order. At each level, two aligned ranges of width ranks
// join; a range is led by the root if it lies there, and otherwise by its first rank.
type tree struct{ size, root int }

// span returns the ranks from first up to end that form rank's range of the given width, a power of two.
func (t tree) span(rank, width int) (first, end int) {
	first = rank &^ (width - 1)
	return first, min(first+width, t.size)
}

func (t tree) leader(rank, width int) int {
	if first, end := t.span(rank, width); t.root < first || t.root >= end {
		return first
	}
	return t.root
}

// reach returns the width of the widest range that rank leads.
func (t tree) reach(rank int) int {
	width := 1
	for width < t.size && t.leader(rank, 2*width) == rank {
		width *= 2
	}
	return width
}

// parent returns the member above rank, which is not the root.
func (t tree) parent(rank int) int { return t.leader(rank, 2*t.reach(rank)) }

// child returns the leader of the range that joins rank's at a width below its reach, if there is such a range.
func (t tree) child(rank, width int) (child int, exists bool) {
	child = rank&^(width-1) ^ width
	return child, child < t.size
}
