package coll

import "github.com/gorun-hpc/mpi/internal/coll/board"

// This file plans what the members of one host do on their board. It numbers them by their place on the host.

const (
	// everyone stands for all members of the host where one could be named as the reader.
	everyone = -1
	// streamRound is the size of a round in a stream of copies, which is short so that the readers start soon.
	streamRound = 32 << 10
	// minShare is the least that is worth a member's combining for the others.
	minShare = 512
)

// postOf returns the start of a member's post in the current round, or with age 1 in the round before.
func postOf(member, age, size int) span { return span{^(2*member + age), 0, size} }

func posted(member, size int) span { return postOf(member, 0, size) }

// open plans the start of a round, and returns the room for this member's post if it has one.
func (c *Call) open(l *layout, size int, posts bool) span {
	if !c.boardPlanned {
		c.planBoard(l)
	}
	if !posts {
		c.add(step{action: doOpen})
		return gap(size)
	}
	c.add(step{action: doOpenToPost, dst: gap(size)})
	return posted(l.self, size)
}

// post plans showing the others what open has returned, unless that is no room.
func (c *Call) post(room span) {
	if room.buffer != nowhere {
		c.add(step{action: doPost})
	}
}

// await plans a wait for the posts of count members, from first on and round the end. It passes over this member.
func (c *Call) await(first, count int) {
	c.add(step{action: doAwait, peer: int32(first), count: int32(count)})
}

func (c *Call) release() { c.add(step{action: doRelease}) }

// stream plans a copy from one member to all others. Each member gives parts of the same total size. The writer's are
// the data, and a reader's are where it wants that, or gaps.
func (c *Call) stream(l *layout, writer int, parts ...span) {
	if len(l.local) == 1 {
		return
	}
	total := 0
	for _, p := range parts {
		total += p.size
	}
	var current span
	for round := range pieces(total, streamRound) {
		size := min(total-round*streamRound, streamRound)
		room := c.open(l, size, writer == l.self)
		if writer != l.self {
			c.await(writer, 1)
		}
		for data := posted(writer, size); data.size > 0; {
			for current.size == 0 {
				current, parts = parts[0], parts[1:]
			}
			n := min(current.size, data.size)
			if writer == l.self {
				c.copy(data, current.slice(0, n))
			} else {
				c.copy(current, data.slice(0, n))
			}
			current, data = current.slice(n, current.size), data.slice(n, data.size)
		}
		c.post(room)
		c.release()
	}
}

// collect plans a copy of each member's block to a reader, which may be everyone. place says where the reader wants a
// member's block, this one's included. No block is longer than largest.
func (c *Call) collect(l *layout, reader int, block span, largest int, place func(member int) span) {
	n, reads := len(l.local), reader == everyone || reader == l.self
	if n == 1 {
		c.copy(place(0), block)
		return
	}
	for round := range pieces(largest, board.MaxPost) {
		at := round * board.MaxPost
		room := c.open(l, min(largest-at, board.MaxPost), reader != l.self)
		c.copy(room, block.part(at, room.size))
		c.post(room)
		if reads {
			c.copy(place(l.self).part(at, room.size), block.part(at, room.size))
			c.await(0, n)
			for i := 1; i < n; i++ {
				member := (l.self + i) % n
				dst := place(member).part(at, room.size)
				c.copy(dst, posted(member, dst.size))
			}
		}
		c.release()
	}
}

// fitsBoard reports whether a post has room for twice an element from each member of any host.
func (l *layout) fitsBoard(unit int) bool { return 2*unit*l.fullest <= board.MaxPost }

// reduceOnHost plans the merge of the members' data into a forest, which only the reader gets. That may be everyone.
func (c *Call) reduceOnHost(r *rooted, m *merge, reader int, data span, result forest) {
	n := len(r.local)
	maxShare := wholeUnits(board.MaxPost/n, c.unit)
	for i := range pieces(data.size, n*maxShare) {
		bytes := interval{i * n * maxShare, min((i+1)*n*maxShare, data.size)}
		share := max((bytes.len()/c.unit+n-1)/n*c.unit, wholeUnits(min(minShare, maxShare), c.unit))
		// In one round each reader combines all the data, and in two each member combines a share.
		if few := bytes.len() <= share; few && (reader != everyone || n <= fanOut) || n == 2 && !c.userDefined {
			c.reduceInOneRound(r, m, reader, data.slice(bytes.first, bytes.end), result, bytes)
		} else {
			c.reduceInShares(r, m, reader, data.slice(bytes.first, bytes.end), result, bytes, share)
		}
		c.release()
	}
}

func (c *Call) reduceInOneRound(r *rooted, m *merge, reader int, data span, result forest, bytes interval) {
	room := c.open(r.layout, data.size, reader != r.self)
	c.copy(room, data)
	c.post(room)
	if reader == everyone || reader == r.self {
		c.await(0, len(r.local))
		c.fold(m, func(member int) span {
			if member == r.self {
				return data
			}
			return posted(member, data.size)
		}, result, bytes)
	}
}

// reduceInShares has the leader and the members after it each combine one share, and post the result.
func (c *Call) reduceInShares(r *rooted, m *merge, reader int, data span, result forest, bytes interval, share int) {
	n, owners := len(r.local), pieces(data.size, share)
	shareOf := func(owner int) interval {
		return interval{min(owner*share, data.size), min((owner+1)*share, data.size)}
	}
	own := (r.self - r.lead + n) % n
	mine := shareOf(own)

	room := c.open(r.layout, data.size, true)
	c.copy(room, data.slice(0, mine.first))
	c.copy(room.slice(mine.end, room.size), data.slice(mine.end, data.size))
	c.post(room)
	if own < owners {
		c.await(0, n)
	}
	room = c.open(r.layout, m.nodes*min(share, data.size), own < owners)
	reads := reader == everyone || reader == r.self
	result.origin -= bytes.first // from here on, bytes count from data's start
	if own < owners {
		folded := forestIn(room, mine)
		if reads {
			folded = result
		}
		c.fold(m, func(member int) span {
			if member == r.self {
				return data.slice(mine.first, mine.end)
			}
			return postOf(member, 1, data.size).slice(mine.first, mine.end)
		}, folded, mine)
		if reader != r.self {
			c.copyForest(forestIn(room, mine), folded, m.nodes, mine)
			c.post(room)
		}
	}
	if !reads {
		return
	}
	c.await(r.lead, owners)
	for i := range owners {
		if owner := (own + i) % owners; owner != own {
			theirs := shareOf(owner)
			c.copyForest(result, forestIn(posted((r.lead+owner)%n, room.size), theirs), m.nodes, theirs)
		}
	}
}
