package coll

// forwardsBlocks reports whether a gather or scatter of equal blocks follows the tree of hosts.
func (c *Call) forwardsBlocks(size int) bool { return size <= smallBlock || size*c.Size() <= smallData }

// A subtree holds the equal blocks of the hosts that one leader heads, in the layout's order.
type subtree struct {
	*layout
	data             span
	first, blockSize int
}

// newSubtree uses the root's own buffer if there is one host, whose order is that of the ranks.
func (c *Call) newSubtree(r *rooted, children []level, all blocks, blockSize int) subtree {
	hosts := interval{r.host, r.host + 1}
	if len(children) > 0 {
		hosts = children[len(children)-1].whole()
	}
	places := r.places(hosts)
	if r.hosts() == 1 {
		return subtree{r.layout, all.first, 0, blockSize}
	}
	return subtree{r.layout, c.borrow(places.len() * blockSize), places.first, blockSize}
}

// at returns the blocks at some places of the layout's order.
func (s *subtree) at(places interval) span {
	return s.data.slice((places.first-s.first)*s.blockSize, (places.end-s.first)*s.blockSize)
}

func (s *subtree) block(place int) span   { return s.at(interval{place, place + 1}) }
func (s *subtree) of(hosts interval) span { return s.at(s.places(hosts)) }

// gather plans storing every member's send in its block of the root's recv. The root's send may be its own block.
func (c *Call) gather(send span, recv blocks, root int) {
	r := c.layout().rootedAt(root)
	if r.hosts() > 1 && !c.forwardsBlocks(send.size) {
		c.gatherv(send, recv, root)
		return
	}
	if !r.leads() {
		c.collect(r.layout, r.lead, send, send.size, nil)
		return
	}
	children, parent := r.family()
	s := c.newSubtree(&r, children, recv, send.size)
	for i := range children {
		c.receive(r.headOf(children[i].other()), s.of(children[i].other()))
	}
	c.collect(r.layout, r.lead, send, send.size, func(member int) span { return s.block(int(r.starts[r.host]) + member) })
	c.wait()
	if parent >= 0 {
		c.send(parent, s.data)
		return
	}
	for place, rank := range r.order {
		c.copy(recv.at(int(rank)), s.block(place))
	}
}

// scatter is the inverse of gather.
func (c *Call) scatter(send blocks, recv span, root int) {
	r := c.layout().rootedAt(root)
	if !c.forwardsBlocks(recv.size) {
		c.reusable = false // scatterv looks at addresses
		c.scatterv(send, recv, root)
		return
	}
	if !r.leads() {
		c.stream(r.layout, r.lead, gap(r.self*recv.size), recv, gap((len(r.local)-r.self-1)*recv.size))
		return
	}
	children, parent := r.family()
	s := c.newSubtree(&r, children, send, recv.size)
	if parent >= 0 {
		c.receive(parent, s.data)
		c.wait()
	} else {
		for place, rank := range r.order {
			c.copy(s.block(place), send.at(int(rank)))
		}
	}
	for i := len(children) - 1; i >= 0; i-- {
		c.send(r.headOf(children[i].other()), s.of(children[i].other()))
	}
	c.stream(r.layout, r.lead, s.of(interval{r.host, r.host + 1}))
	c.copy(recv, s.block(int(r.starts[r.host])+r.self))
}

// gatherv is gather for blocks of any sizes, which go straight to the root because no other member knows them.
func (c *Call) gatherv(send span, recv blocks, root int) {
	r := c.layout().rootedAt(root)
	var m mail
	if r.host == r.rootHost {
		m = r.newMail(1)
	}
	if c.Rank != root {
		c.postMail(&m, interval{r.lead, r.lead + 1}, func(int) span { return send }, nil)
		c.closeMail(&m)
		if !m.carries(root, send) {
			c.sendWhole(root, send)
		}
		return
	}
	c.openMail(&m)
	// The first receives are posted before the mail is awaited, so that their data can come meanwhile.
	receive := func(rank int) { c.receiveWhole(rank, recv.at(rank)) }
	rest := c.withSome(1, &m, &recv, receive)
	c.copy(recv.at(root), send)
	c.readMail(&m, doTakeMail, r.members(), recv.at)
	c.closeMail(&m)
	for rest < c.Size() {
		c.wait()
		rest = c.withSome(rest, &m, &recv, receive)
	}
}

// scatterv is the inverse of gatherv.
func (c *Call) scatterv(send blocks, recv span, root int) {
	r := c.layout().rootedAt(root)
	var m mail
	if r.host == r.rootHost {
		m = r.newMail(len(r.local) - 1)
	}
	if c.Rank != root {
		c.openMail(&m)
		c.readMail(&m, doTakeMail, interval{r.lead, r.lead + 1}, func(int) span { return recv })
		c.closeMail(&m)
		if !m.carries(root, recv) {
			c.receiveWhole(root, recv)
		}
		return
	}
	c.postMail(&m, r.members(), send.at, nil)
	c.closeMail(&m)
	for rest := 1; rest < c.Size(); {
		if rest > 1 {
			c.wait()
		}
		rest = c.withSome(rest, &m, &send, func(rank int) { c.sendWhole(rank, send.at(rank)) })
	}
	if c.misplaced(c.bytes(recv), &send) {
		c.wait()
	}
	c.copy(recv, send.at(root))
}

// withSome plans the transfers of up to fanOut blocks that are not in the mail, from the member at a distance on. It
// returns the distance of the next.
func (c *Call) withSome(distance int, m *mail, b *blocks, transfer func(rank int)) int {
	for started := 0; distance < c.Size() && started < fanOut; distance++ {
		if rank := c.after(distance); !m.carries(rank, b.at(rank)) {
			transfer(rank)
			started++
		}
	}
	return distance
}
