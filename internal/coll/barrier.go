package coll

// Barrier returns once every member has entered it. If the members form teams, it is an allreduce of no data. Otherwise
// it is a dissemination barrier: in round k, each member hears from the one 2^k places before it.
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
