package coll

// Barrier returns once every member has entered it. Where teams save steps it is a reduction
// of nothing. Otherwise, in round k each member hears from the one 2^k before it.
func Barrier(c *Call) {
	if c.teams().width > 1 {
		allreduceTeams(c, Reducer{Kernel: keepLeft}, nil, nil)
		return
	}
	n := c.Size()
	for distance := 1; distance < n && c.OK(); distance *= 2 {
		c.Send(c.after(distance), nil)
		c.Receive(c.after(-distance), nil)
		c.Wait()
	}
}
