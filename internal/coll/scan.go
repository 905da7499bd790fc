package coll

// scanSegment is the most that a scan combines at a time, which stays in a core's cache.
const scanSegment = 128 << 10

// planScan plans storing in recv, which may be send, the reduction over the members up to this one. An exclusive scan
// leaves this member out, and does not change the first member's recv.
func (c *Call) planScan(int) (more bool) {
	send, recv, exclusive := c.whole(sendBuffer), c.whole(recvBuffer), c.sig.Kind == KindExscan
	if segment := pipelineSegment(send.size, c.Size()); segment > 0 {
		c.scanChain(send, recv, wholeUnits(min(segment, scanSegment), c.unit), exclusive)
	} else {
		c.scanDoubling(send, recv, exclusive)
	}
	return false
}

// scanDoubling is recursive doubling. partial is the reduction over a range of members that ends with this one, and
// each step doubles that range.
func (c *Call) scanDoubling(send, recv span, exclusive bool) {
	partial, theirs := recv, c.borrow(send.size)
	if exclusive {
		partial = c.borrow(send.size)
	}
	c.copy(partial, send)
	for distance := 1; distance < c.Size(); distance *= 2 {
		if c.Rank+distance < c.Size() {
			c.send(c.Rank+distance, partial)
		}
		if c.Rank < distance {
			continue
		}
		c.receive(c.Rank-distance, theirs)
		c.wait()
		c.combine(partial, theirs, partial)
		if exclusive && distance == 1 {
			c.copy(recv, theirs)
		} else if exclusive {
			c.combine(recv, theirs, recv)
		}
	}
}

// scanChain passes the running result from each member to the next, a segment at a time.
func (c *Call) scanChain(send, recv span, segment int, exclusive bool) {
	incoming, outgoing := c.borrow(segment), c.borrow(segment)
	for offset := 0; offset < send.size; offset += segment {
		running := send.part(offset, segment)
		theirs, result := incoming.slice(0, running.size), recv.part(offset, segment)
		if c.Rank > 0 {
			c.receiveWhole(c.Rank-1, theirs)
		}
		// This also finishes sending the previous segment.
		c.wait()
		switch {
		case c.Rank > 0 && exclusive:
			c.combine(outgoing.slice(0, running.size), theirs, running)
			running = outgoing.slice(0, running.size)
			c.copy(result, theirs)
		case c.Rank > 0:
			c.combine(result, theirs, running)
			running = result
		case !exclusive:
			c.copy(result, running)
		}
		if c.Rank+1 < c.Size() {
			c.sendWhole(c.Rank+1, running) // eager pieces would pile up at a slower member
		}
	}
}
