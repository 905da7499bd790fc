package coll

// Barrier returns once every member has entered it. In round k each member hears from the one 2^k before it.
func Barrier(c *Call) {
	n := c.Size()
	for distance := 1; distance < n && c.OK(); distance *= 2 {
		c.Send(c.after(distance), nil)
		c.Receive(c.after(-distance), nil)
		c.Wait()
	}
}
