package coll

// Allgather fills every member's block of recv with that member's send, which may lie anywhere in recv.
func Allgather(c *Call, send []byte, recv Blocks) {
	c.copy(recv(c.Rank), send)
	switch total, largest := c.measure(recv); {
	case c.small(total):
		allgatherBruck(c, recv, total)
	case largest*c.Size() == total:
		// Equal blocks keep every link busy from the start.
		ring(c, maxSegment, recv)
	default:
		c.pingNeighbour()
		ring(c, max(c.chainSegment(total), minSegment), recv)
	}
}

// allgatherBruck is Bruck's algorithm. Each member holds its own block and those that follow it, twice as many after
// each step.
func allgatherBruck(c *Call, blocks Blocks, total int) {
	n := c.Size()
	sizeOf := func(first, count int) (size int) {
		for i := range count {
			size += len(blocks(c.after(first + i)))
		}
		return size
	}
	packed := c.borrow(total)
	free := c.copy(packed, blocks(c.Rank))
	for held := 1; held < n; held *= 2 {
		count := min(held, n-held)
		coming := sizeOf(held, count)
		c.Send(c.after(-held), packed[:sizeOf(0, count)])
		c.Receive(c.after(held), free[:coming])
		c.Wait()
		free = free[coming:]
	}
	packed = packed[len(blocks(c.Rank)):]
	for i := 1; i < n; i++ {
		block := blocks(c.after(i))
		c.copy(block, packed[:len(block)])
		packed = packed[len(block):]
	}
}

// ring passes each member's block round all the others. It moves segments, so that one long block does not stall the
// ring.
func ring(c *Call, segment int, blocks Blocks) {
	n := c.Size()
	out, in := cursor{behind: 0, end: n - 1}, cursor{behind: 1, end: n}
	for c.OK() {
		sending, receiving := out.peek(c, blocks, segment), in.peek(c, blocks, segment)
		if sending == nil && receiving == nil {
			return
		}
		if sending != nil && out.before(in) {
			c.Send(c.after(1), sending)
			out.offset += len(sending)
		}
		if receiving != nil {
			c.Receive(c.after(-1), receiving)
			in.offset += len(receiving)
		}
		c.Wait()
	}
}

// A cursor walks through the blocks in the order in which they pass this member: its own, its predecessor's, and so on.
type cursor struct{ behind, end, offset int }

// peek moves on to the next bytes and returns up to size of them, or nil at the end.
func (k *cursor) peek(c *Call, blocks Blocks, size int) []byte {
	for ; k.behind < k.end; k.behind, k.offset = k.behind+1, 0 {
		if next := part(blocks(c.after(-k.behind)), k.offset, size); len(next) > 0 {
			return next
		}
	}
	return nil
}

func (k *cursor) before(other cursor) bool {
	return k.behind < other.behind || (k.behind == other.behind && k.offset < other.offset)
}
