package coll

// Bcast copies the root's buf to every member: down a tree or, if it is large, in segments along a chain.
func Bcast(c *Call, buf []byte, root int) {
	if segment := c.chainSegment(len(buf)); segment > 0 && c.Size() > 2 {
		ring(c, segment, func(rank int) []byte {
			if rank == root {
				return buf
			}
			return nil
		})
		return
	}
	t := tree{c.Size(), root}
	if c.Rank != root {
		c.Receive(t.parent(c.Rank), buf)
		c.Wait()
	}
	for width := t.reach(c.Rank) / 2; width > 0; width /= 2 {
		if child, exists := t.child(c.Rank, width); exists {
			c.Send(child, buf)
		}
	}
	c.Wait()
}
