package coll

import (
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

// In an exchange, the members of a host read large blocks straight from each other's buffers, by keys in the mail. That
// is one copy where the board would take two, for data that has only one reader.
//
// A sender may withhold a key, and the kernel may refuse any read. So in a second round each receiver says which blocks it
// has, which also frees their senders, and the others go in messages.

// keyRoom is the room for a key in a post, with a byte for its length.
const keyRoom = 128

// receipts says, by a byte for each member of the host, whose block this member has read.
type receipts struct {
	*mail
	own span
}

// fetchLarge plans both rounds from the post on. It checks all the mail, but leaves what that carries to be taken.
// inPlace says which blocks must not be touched yet.
func (c *Call) fetchLarge(m *mail, send, recv *blocks, inPlace func(rank int) bool) receipts {
	n := len(m.local)
	r := receipts{m, c.borrow(n)}
	for i := 1; i < n; i++ {
		// Each starts with another, so that they do not all contend for one process's page tables.
		writer := (m.self + i) % n
		rank := int(m.local[writer])
		s := step{action: doCheckMail, peer: int32(rank), dst: recv.at(rank), right: m.entry(writer, m.self)}
		if !m.carries(rank, s.dst) {
			s.action, s.left = doFetch, r.own.part(writer, 1)
		}
		if s.action == doFetch && inPlace(rank) {
			s.action = doDecline
		}
		c.await(writer, 1)
		c.add(s)
	}
	room := c.open(m.layout, n, true)
	c.copy(room, r.own)
	c.post(room)
	m.age = 1
	c.copy(recv.at(c.Rank), send.at(c.Rank))
	for reader, rank := range m.local {
		if reader != m.self && !m.carries(int(rank), send.at(int(rank))) {
			c.await(reader, 1)
		}
	}
	c.add(step{action: doWithdraw})
	return r
}

// unlessRead has the next step left out if a large block has been read, by its receiver reader from its sender writer.
// One of the two ranks is this member's.
func (c *Call) unlessRead(r receipts, writer, reader int) {
	switch {
	case r.mail == nil || !r.reaches(writer) || !r.reaches(reader):
	case reader == c.Rank:
		c.add(step{action: doSkipIf, left: r.own.part(r.index(writer), 1)})
	default:
		c.add(step{action: doSkipIf, left: posted(r.index(reader), len(r.local)).part(r.self, 1)})
	}
}

// exposure holds the registrations of a call's blocks.
type exposure struct {
	exposed []btl.Registration
	// revoking counts those that a member may still be reading although the call has failed.
	revoking int
}

func (c *Call) expose(s *step) {
	room, entry := c.bytes(s.dst), step{left: s.left, right: s.right}
	if registration, err := c.Process.Expose(c.bytes(s.left)); err == nil {
		c.exposed, entry.dst = append(c.exposed, registration), s.dst.slice(0, 0)
		room[0] = byte(copy(room[1:], registration.Key()))
	}
	c.putMail(&entry)
}

// fetch reads as much of a block as the budget allows. It reports whether that was the rest, or reading has failed.
func (c *Call) fetch(s *step) bool {
	key, receipt := c.checkMail(s), c.bytes(s.left)
	if c.err != nil || c.budget <= 0 {
		return false
	}
	receipt[0] = 0
	piece := c.bytes(s.dst.part(c.done, maxSegment))
	if key == nil || s.action == doDecline || c.Process.ReadExposed(c.Members[s.peer], key[1:][:key[0]], piece, c.done) != nil {
		c.done = 0
		return true
	}
	c.budget, c.done = c.budget-len(piece), c.done+len(piece)
	if c.done < s.dst.size {
		return false
	}
	receipt[0], c.done = 1, 0
	c.reads.Add(1, s.dst.size)
	return true
}

// withdraw ends the registrations. After a failure a member may be in the middle of a read, which the call must outlast.
func (c *Call) withdraw() {
	for i, registration := range c.exposed {
		c.exposed[i] = nil
		if c.err == nil {
			registration.Close()
			continue
		}
		c.revoking++
		registration.(btl.Revoker).Revoke(progress.CompletionFunc(func(inUse error) {
			if c.revoking--; inUse != nil {
				c.err = errors.Join(c.err, inUse)
			}
			c.Process.WakeTasks()
		}))
	}
	c.exposed = c.exposed[:0]
}
