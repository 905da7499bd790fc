package tcp

// Every packet for a socket in the epoll set makes the kernel wake the set, which adds to the latency of a small
// message. So while only one peer is sending, its connection is hot: it is taken out of the set, and every poll
// reads it directly. It goes back into the set before the module is armed.

// hotAfter is the number of reads in a row that make a change of the hot connection worth its two system calls.
const hotAfter = 16

type hotConn struct {
	hot *conn
	// streak counts the reads from other connections since the hot one was last read or chosen. candidate is the
	// connection of the first of those reads, and mixed says that some came from another.
	streak    int
	candidate *conn
	mixed     bool
}

// noteRead notes that c had something to read.
func (f *hotConn) noteRead(c *conn) {
	if c == f.hot {
		f.streak = 0
		return
	}
	if f.streak == 0 {
		f.candidate, f.mixed = c, false
	}
	f.streak++
	f.mixed = f.mixed || c != f.candidate
}

// chooseHot is called when the hot connection has been silent while others were read. If only one was, that becomes
// hot.
func (m *module) chooseHot() {
	m.clearHot()
	if c := m.candidate; !m.mixed && !m.armed && c.err == nil {
		m.hot = c
		c.rewatch()
	}
}

// clearHot puts the hot connection back in the set.
func (m *module) clearHot() {
	c := m.hot
	m.hot, m.streak = nil, 0
	if c != nil {
		c.rewatch()
	}
}
