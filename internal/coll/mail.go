package coll

import "github.com/gorun-hpc/mpi/internal/coll/board"

// mailboxes is a round on the board for blocks whose lengths only their senders and receivers know. A post has a box of a
// fixed size for each receiver, with the block's length, and with the block itself if that fits. Other blocks go in
// messages.
//
// The zero value stands for no round, and carries nothing.
type mailboxes struct {
	*layout
	count, size int
}

const (
	lengthSize = 8
	// minBox is the size of a box where the host has too many members for a post to fit one slot.
	minBox = 256
)

// openMail plans the start of a round with so many boxes in a post, unless the host has one member or very many.
func (c *Call) openMail(l *layout, count int, posts bool) mailboxes {
	if len(l.local) == 1 || count*minBox > board.MaxRound {
		return mailboxes{}
	}
	m := mailboxes{l, count, max(board.SlotSize/count&^63, minBox)}
	c.open(l, count*m.size, posts)
	return m
}

// carry reports whether a block to or from a rank goes in a box.
func (m mailboxes) carry(rank int, block span) bool {
	return m.layout != nil && int(m.hostOf[rank]) == m.host && block.size <= m.size-lengthSize
}

// boxOf returns the box for a reader in a post that has a lone box, or one for every other member.
func (m mailboxes) boxOf(writer, reader int) int {
	return (reader - writer - 1 + len(m.local)) % len(m.local) % m.count
}

// box returns where the length and the data of a block lie in a member's post. A lone box starts in the cell.
func (m mailboxes) box(writer, i, size int) (length, data span) {
	box := m.area(writer, board.Body, m.count*m.size).part(i*m.size, m.size)
	length, data = box.part(0, lengthSize), box.part(lengthSize, size)
	if m.count == 1 {
		cell := m.area(writer, board.Cell, board.CellData)
		if length = cell.part(0, lengthSize); size <= cell.size-lengthSize {
			data = cell.part(lengthSize, size)
		}
	}
	return length, data
}

// postMail plans a post with a block for each of some other members.
func (c *Call) postMail(m mailboxes, readers interval, block func(rank int) span) {
	if m.layout == nil {
		return
	}
	for reader := readers.first; reader < readers.end; reader++ {
		if rank := int(m.local[reader]); reader != m.self {
			length, data := m.box(m.self, m.boxOf(m.self, reader), block(rank).size)
			c.add(step{action: doPutLength, dst: length, left: block(rank)})
			if m.carry(rank, block(rank)) {
				c.copy(data, block(rank))
			}
		}
	}
	c.add(step{action: doPost})
}

// awaitMail plans waiting for the posts of some members, and checking the length that each gives for this member's block.
// That must come before any wait for a message, which a member that disagrees on the length may never send.
func (c *Call) awaitMail(m mailboxes, writers interval, block func(rank int) span) {
	if m.layout == nil {
		return
	}
	c.await(writers.first, writers.len())
	for writer := writers.first; writer < writers.end; writer++ {
		if rank := m.local[writer]; writer != m.self {
			length, _ := m.box(writer, m.boxOf(writer, m.self), 0)
			c.add(step{action: doCheckLength, peer: rank, dst: length, left: block(int(rank))})
		}
	}
}

// takeMail plans copying this member's blocks from the posts that awaitMail has waited for, and ends the round.
func (c *Call) takeMail(m mailboxes, writers interval, block func(rank int) span) {
	if m.layout == nil {
		return
	}
	for writer := writers.first; writer < writers.end; writer++ {
		if rank := int(m.local[writer]); writer != m.self && m.carry(rank, block(rank)) {
			_, data := m.box(writer, m.boxOf(writer, m.self), block(rank).size)
			c.copy(block(rank), data)
		}
	}
	c.release()
}

func (c *Call) closeMail(m mailboxes) {
	if m.layout != nil {
		c.release()
	}
}
