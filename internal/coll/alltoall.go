package coll

// Bruck's algorithm forwards each block several times, which pays for tiny blocks among enough members.
const (
	bruckMaxBlock   = 256
	bruckMinMembers = 5
)

// Alltoall sends the i-th of send's equal blocks to member i, and stores what that member sends in the i-th block of
// recv. send and recv may be the same.
func Alltoall(c *Call, send, recv []byte) {
	size := len(send) / c.Size()
	out := func(rank int) []byte { return send[rank*size:][:size] }
	in := func(rank int) []byte { return recv[rank*size:][:size] }
	if size <= bruckMaxBlock && c.Size() >= bruckMinMembers {
		alltoallBruck(c, out, in, size)
	} else {
		Alltoallv(c, out, in)
	}
}

// alltoallBruck is Bruck's algorithm. A block that must go i places round the ring makes one hop for each bit that is
// set in i.
func alltoallBruck(c *Call, send, recv Blocks, size int) {
	n := c.Size()
	held, out, in := c.borrow(n*size), c.borrow(n/2*size), c.borrow(n/2*size)
	for i := range n {
		copy(held[i*size:], send(c.after(i)))
	}
	for distance := 1; distance < n; distance *= 2 {
		packed := 0
		for i := distance; i < n; i = (i + 1) | distance {
			packed += copy(out[packed:], held[i*size:][:size])
		}
		c.Send(c.after(distance), out[:packed])
		c.Receive(c.after(-distance), in[:packed])
		if !c.Wait() {
			return
		}
		for i, rest := distance, in; i < n; i = (i + 1) | distance {
			rest = rest[copy(held[i*size:][:size], rest):]
		}
	}
	for i := range n {
		copy(recv(c.after(-i)), held[i*size:])
	}
}

// Alltoallv is Alltoall for blocks of any sizes. In step k, the members whose ranks add up to k
// swap blocks, so one member's block of send may start where its block of recv does.
func Alltoallv(c *Call, send, recv Blocks) {
	n := c.Size()
	if own, room := send(c.Rank), recv(c.Rank); len(own) == len(room) {
		c.copy(room, own)
	} else {
		c.Fail(c.wrongLength(c.Rank, len(own), len(room)))
	}
	var spare []byte
	for step := 0; step < n && c.OK(); step++ {
		partner := (step - c.Rank + n) % n
		if partner == c.Rank {
			continue
		}
		out, in := send(partner), recv(partner)
		inPlace := same(out, in)
		if inPlace {
			if spare == nil {
				_, largest := c.measure(send)
				spare = c.borrow(largest)
			}
			c.copy(spare, out)
			out = spare[:len(out)]
		}
		c.Send(partner, out)
		c.Receive(partner, in)
		if inPlace || step%fanOut == fanOut-1 {
			c.Wait()
		}
	}
	c.Wait()
}
