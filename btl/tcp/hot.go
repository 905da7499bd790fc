package tcp

// A socket in the set costs each packet that arrives a wake-up of the set, about 6 % of a
// small message's time. So while one peer does all the talking, its connection is the
// favourite: it is out of the set, and every poll reads it. It goes back before a sleep.

// favourAfter is the number of reads from which a change of favourite repays its two system calls.
const favourAfter = 16

type favour struct {
	favourite *conn
	// streak counts the reads since the last review, or since the favourite's last. talker is
	// the connection of the first of them, and mixed says that there have been others.
	streak int
	talker *conn
	mixed  bool
}

// heard notes that c had something to read.
func (f *favour) heard(c *conn) {
	if c == f.favourite {
		f.streak = 0
		return
	}
	if f.streak == 0 {
		f.talker, f.mixed = c, false
	}
	f.streak++
	f.mixed = f.mixed || c != f.talker
}

// review replaces a favourite that has fallen silent while others talk.
func (m *module) review() {
	m.disfavour()
	if c := m.talker; !m.mixed && !m.armed && c.err == nil && m.set.Remove(c.fd) == nil {
		m.favourite = c
	}
}

// disfavour puts the favourite back in the set.
func (m *module) disfavour() {
	c := m.favourite
	m.favourite, m.streak = nil, 0
	if c == nil {
		return
	}
	if err := m.set.Add(c.fd); err != nil {
		c.fail(err, true)
	} else if c.stuck {
		c.watchOutput()
	}
}
