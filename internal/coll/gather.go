package coll

// Gather stores every member's send in its block of the root's recv. The root's send may lie anywhere in recv.
func Gather(c *Call, send, recv []byte, root int) {
	size := len(send)
	if !c.small(size * c.Size()) {
		c.pingNeighbour()
		Gatherv(c, send, func(rank int) []byte { return recv[rank*size:][:size] }, root)
		return
	}
	s := newSubtree(c, recv, size, root)
	c.copy(s.blocks(c.Rank, 1), send)
	for width := 1; width < s.width; width *= 2 {
		if child, exists := s.child(c.Rank, width); exists {
			c.Receive(child, s.blocks(child, width))
		}
	}
	if c.Wait() && c.Rank != root {
		c.Send(s.parent(c.Rank), s.data)
		c.Wait()
	}
}

// Scatter is the inverse of Gather.
func Scatter(c *Call, send, recv []byte, root int) {
	size := len(recv)
	if !c.small(size * c.Size()) {
		Scatterv(c, func(rank int) []byte { return send[rank*size:][:size] }, recv, root)
		return
	}
	s := newSubtree(c, send, size, root)
	if c.Rank != root {
		c.Receive(s.parent(c.Rank), s.data)
		c.Wait()
	}
	for width := s.width / 2; width > 0; width /= 2 {
		if child, exists := s.child(c.Rank, width); exists {
			c.Send(child, s.blocks(child, width))
		}
	}
	c.Wait()
	c.copy(recv, s.blocks(c.Rank, 1))
}

// A subtree holds the equal blocks of the range of ranks that one member leads.
type subtree struct {
	tree
	data                    []byte
	first, width, blockSize int
}

// newSubtree uses all for the root's blocks, and scratch memory elsewhere.
func newSubtree(c *Call, all []byte, blockSize, root int) subtree {
	t := tree{c.Size(), root}
	width := t.reach(c.Rank)
	first, end := t.span(c.Rank, width)
	if c.Rank != root {
		all = c.borrow((end - first) * blockSize)
	}
	return subtree{t, all, first, width, blockSize}
}

// blocks returns those of rank's range of the given width.
func (s *subtree) blocks(rank, width int) []byte {
	first, end := s.span(rank, width)
	return s.data[(first-s.first)*s.blockSize : (end-s.first)*s.blockSize]
}

// Gatherv is Gather for blocks of any sizes, which go straight to the root. Only the root calls recv.
func Gatherv(c *Call, send []byte, recv Blocks, root int) {
	if c.Rank == root {
		c.copy(recv(root), send)
		c.withOthers(func(rank int) { c.Receive(rank, recv(rank)) })
	} else {
		c.Send(root, send)
		c.Wait()
	}
}

// Scatterv is the inverse of Gatherv.
func Scatterv(c *Call, send Blocks, recv []byte, root int) {
	if c.Rank == root {
		c.withOthers(func(rank int) { c.Send(rank, send(rank)) })
		c.copy(recv, send(root))
	} else {
		c.Receive(root, recv)
		c.Wait()
	}
}

// withOthers starts a transfer with each other member, and finishes them all.
func (c *Call) withOthers(start func(rank int)) {
	for distance := 1; distance < c.Size(); distance++ {
		start(c.after(distance))
		if distance%fanOut == 0 {
			c.Wait()
		}
	}
	c.Wait()
}
