// Package tcp is the transport over TCP: an implementation of package btl for any two hosts. Importing it registers
// it.
//
// Two processes share one connection, made when either first sends and admitted by proof of the job's secret. If
// their hosts share several networks, the first large transfer opens one more on each: see [endpoint]. With GORUN_TLS
// connections are encrypted. The module offers active messages only: its one-sided operations come from package amrdma.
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

	endpoints map[btl.PeerID]*endpoint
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
	observer
	// promised counts the descriptors that further lanes have been allowed.
	promised int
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
	return &module{cfg: cfg, connector: connector, set: set, endpoints: map[btl.PeerID]*endpoint{}, byFD: map[sock.FD]*conn{}}, nil
}

func (m *module) Caps() btl.Caps { return btl.Caps{MaxMessage: maxMessage} }

func (m *module) Address() []byte { return m.connector.address.bytes() }

func (m *module) Devices() []string {
	var names []string
	for _, name := range m.connector.network.devices {
		names = append(names, "net/"+name)
	}
	return names
}

func (m *module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	e := m.endpoints[peer.ID]
	if e != nil && e.introduced {
		return e, nil
	}
	to, ok := parseAddress(peer.Address)
	if e == nil {
		if !ok || peer.ID == m.cfg.Self {
			return nil, btl.ErrUnreachable
		}
		m.connector.dial(peer.ID, to)
		e = m.endpoint(peer.ID)
	}
	e.introduced = true
	elsewhere := ok && to.locality != m.connector.address.locality
	if elsewhere && len(m.connector.network.devices) > 1 && len(e.lanes) == 1 {
		e.untried = &to
	}
	return e, nil
}

func (m *module) endpoint(peer btl.PeerID) *endpoint {
	e := m.endpoints[peer]
	if e == nil {
		e = newEndpoint(m, peer)
		m.endpoints[peer] = e
	}
	return e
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
	if len(m.observed) > 0 {
		m.observe()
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
		if o.further {
			m.endpoint(o.peer).adoptFurther(o)
			continue
		}
		if o.err == nil {
			o.err = m.endpoint(o.peer).adoptFirst(o)
		}
		if o.err != nil {
			m.cfg.Fail(o.peer, o.err)
		}
	}
	return len(outcomes)
}

// attach gives c its socket, or closes that and fails.
func (m *module) attach(c *conn, o outcome) error {
	if err := m.set.Change(o.fd, 0, sock.Input); err != nil {
		return errors.Join(err, o.discard())
	}
	c.fd, c.wire, c.path, c.number, c.watched, c.index = o.fd, o.wire, o.path, o.number, sock.Input, len(m.live)
	m.live, m.byFD[c.fd] = append(m.live, c), c
	return nil
}

// detach closes the socket of a connection that has an error.
func (m *module) detach(c *conn) {
	last := m.live[len(m.live)-1]
	m.live[c.index], last.index = last, c.index
	m.live = m.live[:len(m.live)-1]
	delete(m.byFD, c.fd)
	if c == m.hot {
		m.hot = nil
	}
	c.wire.Stop()
	_ = errors.Join(m.set.Change(c.fd, c.watched, 0), c.fd.Close()) // c.err is the cause that matters
	c.fd, c.input, c.out, c.sent, c.stuck = noFD, input{}, nil, 0, false
}

// reap deals with the broken connections.
func (m *module) reap() int {
	broken := m.broken
	m.broken = nil
	for _, c := range broken {
		c.endpoint.reap(c)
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
	m.setAlarm()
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
	m.stopAlarm()
}

func (m *module) Close() error {
	m.stopAlarm()
	err := m.set.Close()
	for _, c := range m.live {
		c.wire.Stop()
		err = errors.Join(err, c.fd.Close())
	}
	m.live, m.dirty, m.broken, m.observed, m.buffers = nil, nil, nil, nil, buffers{}
	return errors.Join(err, m.connector.close())
}
