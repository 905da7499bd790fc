package coll

import (
	"slices"

	"github.com/gorun-hpc/mpi/internal/coll/board"
)

// Blocks of up to tinyBlock are worth forwarding, by leaders or by Bruck's algorithm. That needs bruckMinMembers to save
// messages.
const (
	tinyBlock       = 256
	bruckMinMembers = 5
)

// alltoall plans sending the i-th of send's equal blocks to member i, and storing what that member sends in the i-th
// block of recv. send and recv may be the same.
func (c *Call) alltoall(send, recv blocks) {
	l, size := c.layout(), send.first.size
	switch tiny := size <= tinyBlock; {
	case l.hosts() == 1 && c.Size() > 1 && size*(c.Size()-1) <= board.MaxPost:
		c.alltoallOnHost(l, send, recv)
	case tiny && l.fullest > 1 && l.hosts() <= fanOut && l.fullest*c.Size()*size <= maxSegment:
		c.alltoallByLeaders(l.rootedAt(0), send, recv)
	case tiny && c.Size() >= bruckMinMembers:
		c.alltoallBruck(send, recv)
	default:
		c.reusable = false // alltoallv looks at addresses
		c.alltoallv(send, recv)
	}
}

// alltoallOnHost has each member post all its blocks in one round.
func (c *Call) alltoallOnHost(l *layout, send, recv blocks) {
	n, size := c.Size(), send.first.size
	room := c.open(l, (n-1)*size, true)
	for distance, free := 1, room; distance < n; distance++ {
		free = c.copy(free, send.at(c.after(distance)))
	}
	c.post(room)
	c.copy(recv.at(c.Rank), send.at(c.Rank))
	c.await(0, n)
	for distance := 1; distance < n; distance++ {
		from := c.after(-distance)
		c.copy(recv.at(from), posted(from, room.size).part((distance-1)*size, size))
	}
	c.release()
}

// alltoallByLeaders has each leader collect its host's blocks, and send one message to each other leader.
func (c *Call) alltoallByLeaders(r rooted, send, recv blocks) {
	n, size := len(r.local), send.first.size
	row := c.borrow(c.Size() * size)
	for place, rank := range r.order {
		c.copy(row.part(place*size, size), send.at(int(rank)))
	}
	// in has a row for each rank, in the layout's order, with a block for each member of this host.
	var rows, in span
	if r.leads() {
		rows, in = c.borrow(n*row.size), c.borrow(n*row.size)
	}
	c.collect(r.layout, r.lead, row, row.size, func(member int) span { return rows.part(member*row.size, row.size) })
	if !r.leads() {
		c.parts = c.parts[:0]
		for _, rank := range r.order {
			c.parts = append(c.parts, gap(r.self*size), recv.at(int(rank)), gap((n-r.self-1)*size))
		}
		c.stream(r.layout, r.lead, c.parts...)
		return
	}
	for distance := range r.hosts() {
		host := (r.host + distance) % r.hosts()
		places := r.places(interval{host, host + 1})
		theirs := in.slice(places.first*n*size, places.end*n*size)
		out := theirs
		if host != r.host {
			out = c.borrow(theirs.size)
		}
		for member, free := 0, out; member < n; member++ {
			free = c.copy(free, rows.part(member*row.size+places.first*size, places.len()*size))
		}
		if host != r.host {
			c.receive(r.leader(host), theirs)
			c.send(r.leader(host), out)
		}
	}
	c.wait()
	c.stream(r.layout, r.lead, in)
	for place, rank := range r.order {
		c.copy(recv.at(int(rank)), in.part((place*n+r.self)*size, size))
	}
}

// alltoallBruck is Bruck's algorithm. A block that must go i places round the ring makes one hop for each bit that is
// set in i.
func (c *Call) alltoallBruck(send, recv blocks) {
	n, size := c.Size(), send.first.size
	held, out, in := c.borrow(n*size), c.borrow(n/2*size), c.borrow(n/2*size)
	for i := range n {
		c.copy(held.part(i*size, size), send.at(c.after(i)))
	}
	for distance := 1; distance < n; distance *= 2 {
		packed := 0
		for i := distance; i < n; i += 2 * distance {
			hopping := held.part(i*size, distance*size)
			c.copy(out.part(packed, hopping.size), hopping)
			packed += hopping.size
		}
		c.send(c.after(distance), out.slice(0, packed))
		c.receive(c.after(-distance), in.slice(0, packed))
		c.wait()
		for i, at := distance, 0; i < n; i, at = i+2*distance, at+distance*size {
			hopped := held.part(i*size, distance*size)
			c.copy(hopped, in.part(at, hopped.size))
		}
	}
	for i := range n {
		c.copy(recv.at(c.after(-i)), held.part(i*size, size))
	}
}

// alltoallv is alltoall for blocks of any sizes. One member's block of send may start where its block of recv does.
func (c *Call) alltoallv(send, recv blocks) {
	if own, room := send.at(c.Rank), recv.at(c.Rank); own.size != room.size {
		c.Fail(c.wrongLength(c.Rank, own.size, room.size))
		return
	}
	l := c.layout()
	m := l.newMail(len(l.local) - 1)
	inPlace := func(rank int) bool { return same(c.bytes(send.at(rank)), c.bytes(recv.at(rank))) }
	isLarge := func(rank int32) bool {
		return int(rank) != c.Rank && (!m.carries(int(rank), send.at(int(rank))) || !m.carries(int(rank), recv.at(int(rank))))
	}
	c.postMail(&m, l.members(), send.at, func(rank int) bool { return !inPlace(rank) })
	var read receipts
	if m.layout != nil && slices.ContainsFunc(l.local, isLarge) {
		read = c.fetchLarge(&m, &send, &recv, inPlace)
	}
	c.swapPairwise(&m, read, &send, &recv, inPlace)
	if read.mail == nil {
		c.copy(recv.at(c.Rank), send.at(c.Rank))
	}
	c.readMail(&m, doTakeMail, l.members(), recv.at) // only now, when no send needs what it may overwrite
	if read.mail == nil {
		c.openMail(&m) // the round of the other members' receipts
	}
	c.closeMail(&m)
}

// swapPairwise plans the messages of an alltoallv. In step k, the members whose ranks add up to k swap blocks, so a block
// that is in place is saved only for that step.
func (c *Call) swapPairwise(m *mail, read receipts, send, recv *blocks, inPlace func(rank int) bool) {
	n, checked := c.Size(), m.layout == nil || read.mail != nil
	var spare span
	for step := range n {
		partner := (step - c.Rank + n) % n
		out, in := send.at(partner), recv.at(partner)
		sends, receives := partner != c.Rank && !m.carries(partner, out), partner != c.Rank && !m.carries(partner, in)
		saves := sends && inPlace(partner)
		if saves {
			if spare.buffer == nowhere {
				_, largest := send.measure(n)
				spare = c.borrow(largest)
			}
			c.copy(spare, out)
			out = spare.slice(0, out.size)
		}
		if sends {
			c.unlessRead(read, c.Rank, partner)
			c.sendWhole(partner, out)
		}
		if receives {
			c.unlessRead(read, partner, c.Rank)
			c.receiveWhole(partner, in)
		}
		if saves || step%fanOut == fanOut-1 && c.sendsMessages {
			if !checked {
				c.readMail(m, doCheckMail, m.members(), recv.at)
				checked = true
			}
			c.wait()
		}
	}
}
