package coll

import (
	"github.com/gorun-hpc/mpi/internal/coll/board"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A mail is a round on the board for blocks whose lengths only their senders and receivers know. A post starts with an
// entry for each receiver, and goes on with the blocks that are small enough. The others have to go in another way.
//
// The zero value stands for no round, and carries nothing.
type mail struct {
	*layout
	// entries is their number in a post: one, or one for each other member. limit is the largest block that is carried.
	entries, limit int
	// age is 1 once the next round has been opened.
	age int
}

// An entry says how long a block is, and where in the post it is, or else the key to it. Offset 0 is for neither.
type entry struct{ length, offset int }

const entrySize = 16

// newMail returns a round with so many entries in a post, unless the host has one member or very many.
func (l *layout) newMail(entries int) mail {
	if len(l.local) == 1 || entries*(entrySize+keyRoom) > board.MaxPost {
		return mail{}
	}
	return mail{layout: l, entries: entries, limit: (board.MaxPost/entries - entrySize) &^ 15}
}

// reaches reports whether a rank takes part in the round.
func (m *mail) reaches(rank int) bool { return m.layout != nil && m.hostOf(rank) == m.host }

// carries reports whether a block to or from a rank goes in the post.
func (m *mail) carries(rank int, block span) bool { return m.reaches(rank) && block.size <= m.limit }

// entry returns a reader's in a writer's post.
func (m *mail) entry(writer, reader int) span {
	i := (reader - writer - 1 + len(m.local)) % len(m.local) % m.entries
	return postOf(writer, m.age, 0).slice(i*entrySize, (i+1)*entrySize)
}

// postMail plans the start of the round, and a post for some other members. exposes, if not nil, says which of the
// blocks that are not carried get a key.
func (c *Call) postMail(m *mail, readers interval, block func(rank int) span, exposes func(rank int) bool) {
	if m.layout == nil {
		return
	}
	c.open(m.layout, 0, true)
	opening, size := len(c.steps)-1, m.entries*entrySize
	for reader := readers.first; reader < readers.end; reader++ {
		if reader == m.self {
			continue
		}
		rank := int(m.local[reader])
		s := step{action: doPutMail, left: block(rank), right: m.entry(m.self, reader)}
		if m.carries(rank, s.left) {
			s.dst = posted(m.self, 0).slice(size, size+s.left.size)
		} else if exposes != nil && exposes(rank) {
			s.action, s.dst = doExpose, posted(m.self, 0).slice(size, size+keyRoom)
		}
		c.add(s)
		size += (s.dst.size + 7) &^ 7
	}
	c.steps[opening].dst.size = size
	c.add(step{action: doPost})
}

// openMail plans the start of the round for a member that only reads.
func (c *Call) openMail(m *mail) {
	if m.layout != nil {
		c.open(m.layout, 0, false)
	}
}

// readMail plans a step for this member's block in the post of each of some others, after waiting for them if the
// round is the current one.
//
// Every such step checks the block's length, and doCheckMail does no more. That must come before any wait for a message,
// which a member that disagrees on the length may never send.
func (c *Call) readMail(m *mail, how action, writers interval, block func(rank int) span) {
	if m.layout == nil {
		return
	}
	if m.age == 0 {
		c.await(writers.first, writers.len())
	}
	for writer := writers.first; writer < writers.end; writer++ {
		if rank := m.local[writer]; writer != m.self {
			s := step{action: how, peer: rank, dst: block(int(rank)), right: m.entry(writer, m.self)}
			if !m.carries(int(rank), s.dst) {
				s.action = doCheckMail
			}
			c.add(s)
		}
	}
}

func (c *Call) closeMail(m *mail) {
	if m.layout != nil {
		c.release()
	}
}

func (c *Call) putMail(s *step) {
	post := c.postAt(s.right)
	*raw.At[entry](post[s.right.offset:]) = entry{s.left.size, s.dst.offset}
	switch dst := post[s.dst.offset:][:s.dst.size]; {
	case raw.IsWords(len(dst)):
		raw.CopyWords(dst, c.bytes(s.left))
	case len(dst) > 0:
		c.board.Fill(dst, c.bytes(s.left))
	}
}

// checkMail returns the rest of a post from where the step's entry says, or nil if it says nowhere. It fails the call if
// the length is wrong.
func (c *Call) checkMail(s *step) []byte {
	post := c.postAt(s.right)
	e := raw.At[entry](post[s.right.offset:])
	if e.length != s.dst.size {
		c.Fail(c.wrongLength(int(s.peer), e.length, s.dst.size))
	}
	if c.err != nil || e.offset == 0 {
		return nil
	}
	return post[e.offset:]
}

// takeMail reports whether it has copied the block.
func (c *Call) takeMail(s *step) bool {
	data := c.checkMail(s)
	if c.err != nil || c.budget <= 0 {
		return false
	}
	if raw.IsWords(s.dst.size) {
		raw.CopyWords(c.bytes(s.dst), data[:s.dst.size])
	} else {
		c.budget -= copy(c.bytes(s.dst), data)
	}
	return true
}
