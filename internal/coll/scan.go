package coll

// Scan stores in recv, which may be send, the reduction over the members up to this one. An exclusive scan leaves this
// member out, and does not change the first member's recv.
func Scan(c *Call, r Reducer, send, recv []byte, exclusive bool) {
	if segment := c.chainSegment(len(send)); segment > 0 {
		scanChain(c, r, send, recv, wholeUnits(min(segment, reduceSegment), r.Unit), exclusive)
	} else {
		scanDoubling(c, r, send, recv, exclusive)
	}
}

// scanDoubling is recursive doubling. partial is the reduction over a range of members that ends with this one, and
// each step doubles that range.
func scanDoubling(c *Call, r Reducer, send, recv []byte, exclusive bool) {
	partial, theirs := recv, c.borrow(len(send))
	if exclusive {
		partial = c.borrow(len(send))
	}
	c.copy(partial, send)
	for distance := 1; distance < c.Size(); distance *= 2 {
		if c.Rank+distance < c.Size() {
			c.Send(c.Rank+distance, partial)
		}
		if c.Rank < distance {
			continue
		}
		c.Receive(c.Rank-distance, theirs)
		c.Wait()
		c.combine(r, partial, theirs, partial)
		if exclusive && distance == 1 {
			c.copy(recv, theirs)
		} else if exclusive {
			c.combine(r, recv, theirs, recv)
		}
	}
	c.Wait()
}

// scanChain passes the running result from each member to the next, a segment at a time.
func scanChain(c *Call, r Reducer, send, recv []byte, segment int, exclusive bool) {
	incoming, outgoing := c.borrow(segment), c.borrow(segment)
	for offset := 0; offset < len(send) && c.OK(); offset += segment {
		running := part(send, offset, segment)
		theirs, result := incoming[:len(running)], part(recv, offset, segment)
		if c.Rank > 0 {
			c.Receive(c.Rank-1, theirs)
		}
		// This also finishes sending the previous segment.
		c.Wait()
		switch {
		case c.Rank > 0 && exclusive:
			c.combine(r, outgoing[:len(running)], theirs, running)
			running = outgoing[:len(running)]
			c.copy(result, theirs)
		case c.Rank > 0:
			c.combine(r, result, theirs, running)
			running = result
		case !exclusive:
			c.copy(result, running)
		}
		if c.Rank+1 < c.Size() {
			c.Send(c.Rank+1, running)
		}
	}
	c.Wait()
}
