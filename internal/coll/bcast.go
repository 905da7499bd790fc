package coll

// bcast plans a copy of the root's buf to every member. Each leader passes a segment on to other hosts, and then to its own.
func (c *Call) bcast(buf span, root int) {
	r := c.layout().rootedAt(root)
	if r.hosts() == 1 {
		c.stream(r.layout, r.lead, buf)
		return
	}
	var room [maxDepth]int
	segment, parent, children := r.bcastRoute(buf.size, room[:0])
	for i := range pieces(buf.size, segment) {
		data := buf.part(i*segment, segment)
		if r.leads() {
			if parent >= 0 {
				c.receive(parent, data)
			}
			if parent >= 0 || i > 0 {
				c.wait()
			}
			for _, child := range children {
				c.send(child, data)
			}
		}
		c.stream(r.layout, r.lead, data)
	}
}

// bcastRoute returns the segment size for a broadcast, the rank from which this host gets it or -1, and the ranks to
// which it passes it, appended to children. The more data there is to fill a pipeline, the fewer children a host has:
// up to log₂ of the hosts, or two, or one.
func (r *rooted) bcastRoute(size int, children []int) (segment, parent int, _ []int) {
	hosts, width := r.hosts(), 1
	segment = pipelineSegment(size, hosts-1)
	if depth := log2(hosts); segment == 0 && depth > 3 {
		segment, width = pipelineSegment(size, depth), 2
	}
	if segment == 0 {
		levels, parent := r.family()
		for i := len(levels) - 1; i >= 0; i-- {
			children = append(children, r.headOf(levels[i].other()))
		}
		return max(size, 1), parent, children
	}
	if hosts == 2 {
		segment = maxSegment // no host forwards
	}
	parent = -1
	place := (r.host - r.rootHost + hosts) % hosts
	if place > 0 {
		parent = r.leader(((place-1)/width + r.rootHost) % hosts)
	}
	for child := place*width + 1; child < min((place+1)*width+1, hosts); child++ {
		children = append(children, r.leader((child+r.rootHost)%hosts))
	}
	return segment, parent, children
}
