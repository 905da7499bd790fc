package coll

// Allgather plans storing the members' equally long send buffers one after another in recv.
func Allgather(c *Call, send, recv []byte) {
	if c.OK() {
		c.allgather(c.bind(send), equalBlocks(c.bind(recv), c.Size()))
	}
}

// allgather plans filling every member's block of recv with that member's send, which may be that block.
func (c *Call) allgather(send span, recv blocks) {
	r := c.layout().rootedAt(0)
	largest := 0
	for _, rank := range r.local {
		largest = max(largest, recv.at(int(rank)).size)
	}
	c.collect(r.layout, everyone, send, largest, func(member int) span { return recv.at(int(r.local[member])) })
	if r.hosts() == 1 {
		return
	}
	if r.leads() {
		c.allgatherHosts(&r, recv)
	}
	if len(r.local) > 1 {
		c.parts = c.parts[:0]
		next := 0
		for _, rank := range r.local {
			c.addBlocks(&recv, interval{next, int(rank)})
			next = int(rank) + 1
		}
		c.addBlocks(&recv, interval{next, c.Size()})
		c.stream(r.layout, r.lead, c.parts...)
	}
}

// addBlocks appends the blocks of some ranks to c.parts.
func (c *Call) addBlocks(b *blocks, ranks interval) {
	switch {
	case b.table != nil:
		for rank := ranks.first; rank < ranks.end; rank++ {
			c.parts = append(c.parts, b.at(rank))
		}
	case ranks.len() > 0:
		c.parts = append(c.parts, b.first.slice(ranks.first*b.first.size, ranks.end*b.first.size))
	}
}

// allgatherHosts plans a leader's part in recursive doubling. Large blocks go straight from buffer to buffer, and small
// ones are packed in the order of their hosts' positions.
func (c *Call) allgatherHosts(r *rooted, recv blocks) {
	owners := r.halvingPlan().owners
	if total, _ := recv.measure(c.Size()); total >= c.Size()*minSegment {
		c.double(r, true, func(how action, peer int, positions interval) {
			for _, host := range owners[positions.first:positions.end] {
				for _, rank := range r.ranksOn(int(host)) {
					c.transfer(how, peer, recv.at(int(rank)))
				}
			}
		})
		return
	}
	offsets := c.offsetsOf(r.layout, owners, recv.at)
	packed := c.borrow(offsets[len(owners)])
	own := r.halving.levels[len(r.levels)-1].owned.first
	free := packed.slice(offsets[own], packed.size)
	for _, rank := range r.local {
		free = c.copy(free, recv.at(int(rank)))
	}
	c.double(r, true, func(how action, peer int, positions interval) {
		c.transfer(how, peer, packed.slice(offsets[positions.first], offsets[positions.end]))
	})
	for _, host := range owners {
		for _, rank := range r.ranksOn(int(host)) {
			block := recv.at(int(rank))
			if int(host) != r.host {
				c.copy(block, packed.slice(0, block.size))
			}
			packed = packed.slice(block.size, packed.size)
		}
	}
}
