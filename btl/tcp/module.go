// Package tcp is the transport over TCP: an implementation of package btl for any two hosts. Importing it registers
// it.
//
// Two processes share one connection, made when either first sends and admitted by proof of the job's secret. With
// GORUN_TLS it is encrypted. The module offers active messages only: its one-sided operations come from package
// amrdma.
package tcp

import (
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

func init() {
	btl.Register(btl.Factory{Name: "tcp", Exclusivity: 100, Open: open})
}

// scanUpTo is the number of connections up to which reading each is cheaper than asking the kernel which are ready.
const scanUpTo = 2

type module struct {
	cfg       btl.Config
	connector *connector
	set       *sock.Set

	conns map[btl.PeerID]*conn
	// live lists the established connections, and byFD finds them.
	live []*conn
	byFD map[sock.FD]*conn
	hotConn
	// dirty lists the connections with output for the next Push.
	dirty []*conn
	// broken lists the live connections that have an error for the next Poll.
	broken []*conn
	// roomAgain says that a connection that refused a message has drained since the last Arm.
	roomAgain bool
	armed     bool
	buffers   buffers
}

func open(cfg btl.Config) (btl.Module, error) {
	set, err := sock.NewSet(cfg.Wake)
	if err != nil {
		return nil, err
	}
	connector, err := newConnector(cfg)
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return &module{cfg: cfg, connector: connector, set: set, conns: map[btl.PeerID]*conn{}, byFD: map[sock.FD]*conn{}}, nil
}

func (m *module) Caps() btl.Caps { return btl.Caps{MaxMessage: maxMessage} }

func (m *module) Address() []byte { return m.connector.address.bytes() }

func (m *module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	if c := m.conns[peer.ID]; c != nil {
		return c, nil
	}
	to, ok := parseAddress(peer.Address)
	if !ok || peer.ID == m.cfg.Self {
		return nil, btl.ErrUnreachable
	}
	m.connector.dial(peer.ID, to)
	return m.conn(peer.ID), nil
}

func (m *module) conn(peer btl.PeerID) *conn {
	c := m.conns[peer]
	if c == nil {
		c = &conn{m: m, peer: peer, fd: noFD}
		m.conns[peer] = c
	}
	return c
}

func (m *module) Poll() int {
	count := 0
	if m.connector.hasOutcomes.Load() {
		count += m.adopt()
	}
	if len(m.live) <= scanUpTo {
		for _, c := range m.live {
			if c != m.hot {
				count += c.poll()
			}
		}
	} else {
		for _, fd := range m.set.Ready() {
			count += m.byFD[fd].poll()
		}
	}
	// The hot connection is read last, so that no other system call comes between its message and the answer.
	if m.hot != nil {
		count += m.hot.poll()
	}
	if m.streak >= hotAfter {
		m.chooseHot()
	}
	if len(m.broken) > 0 {
		count += m.reap()
	}
	return count
}

// adopt takes over the connections that have come up, and reports those that will not.
func (m *module) adopt() int {
	outcomes := m.connector.takeOutcomes()
	for _, o := range outcomes {
		if o.err == nil {
			if o.err = m.set.Add(o.fd); o.err != nil {
				m.connector.unwatch(o.peer)
				o.fd.Close()
			}
		}
		if o.err != nil {
			m.cfg.Fail(o.peer, o.err)
			continue
		}
		c := m.conn(o.peer)
		c.fd, c.index = o.fd, len(m.live)
		m.live, m.byFD[c.fd] = append(m.live, c), c
		c.flush()
	}
	return len(outcomes)
}

// reap closes the broken connections.
func (m *module) reap() int {
	broken := m.broken
	m.broken = nil
	for _, c := range broken {
		// A write can fail before the peer's last messages have been read.
		for more := c.readable; more; {
			more = c.receive() && c.readable
		}
		last := m.live[len(m.live)-1]
		m.live[c.index], last.index = last, c.index
		m.live = m.live[:len(m.live)-1]
		delete(m.byFD, c.fd)
		if c == m.hot {
			m.hot = nil
		}
		m.connector.unwatch(c.peer)
		_ = errors.Join(m.set.Remove(c.fd), c.fd.Close()) // c.err is the cause that matters
		c.fd, c.input, c.out, c.sent = noFD, input{}, nil, 0
		m.cfg.Fail(c.peer, m.connector.cause(c.peer, c.err))
	}
	return len(broken)
}

func (m *module) Push() {
	if len(m.dirty) == 0 {
		return
	}
	for _, c := range m.dirty {
		c.dirty = false
		c.flush()
	}
	m.dirty = m.dirty[:0]
}

func (m *module) Arm() bool {
	m.clearHot()
	if len(m.broken) > 0 || m.roomAgain || m.connector.hasOutcomes.Load() {
		m.roomAgain = false
		return false
	}
	m.armed = true
	if len(m.live) > 0 {
		m.set.Arm()
	}
	return true
}

func (m *module) Disarm() {
	if m.armed && len(m.live) > 0 {
		m.set.Disarm()
	}
	m.armed = false
}

func (m *module) Close() error {
	err := m.set.Close()
	for _, c := range m.live {
		m.connector.unwatch(c.peer)
		err = errors.Join(err, c.fd.Close())
	}
	m.live, m.dirty, m.broken, m.buffers = nil, nil, nil, buffers{}
	return errors.Join(err, m.connector.close())
}
