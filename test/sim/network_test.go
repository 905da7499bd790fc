package sim

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
)

// networks finds a job's network by its secret.
var networks sync.Map

func init() {
	// It outranks self, so that a rank's messages to itself are delayed too.
	btl.Register(btl.Factory{Name: "sim", Exclusivity: 500, Open: func(cfg btl.Config) (btl.Module, error) {
		found, _ := networks.Load(cfg.Secret)
		m := found.(*network).modules[cfg.Self]
		m.cfg = cfg
		return m, nil
	}})
}

// A network needs no lock: the driver touches it only while all else is blocked,
// and in between each module touches only its own inbox and the sending ends of its links.
type network struct {
	modules []*module
	links   []*link
	// ticks shows the race detector that a goroutine woken by the clock comes after the driver.
	ticks atomic.Int64
}

func newNetwork(processes int, capacity func() int) *network {
	n := &network{}
	for range processes {
		n.modules = append(n.modules, &module{ticks: &n.ticks})
	}
	for from, sender := range n.modules {
		for to, receiver := range n.modules {
			l := &link{from: btl.PeerID(from), to: btl.PeerID(to), sender: sender, receiver: receiver, capacity: capacity()}
			n.links, sender.out = append(n.links, l), append(sender.out, l)
		}
	}
	return n
}

type message struct {
	from btl.PeerID
	tag  btl.Tag
	data []byte
	// hangUp stands for the end of the sender's link.
	hangUp bool
}

// A link is one direction between two modules.
type link struct {
	from, to         btl.PeerID
	sender, receiver *module
	capacity         int

	reserved []byte
	// queue[:pushed] may be delivered. The rest is held back, as a transport may do until Push.
	queue  []message
	pushed int
	// jammed makes Reserve say "try again", and refused says that it has.
	jammed, refused bool
	used, hungUp    bool
}

func (l *link) full() bool { return l.jammed || len(l.queue) >= l.capacity }

func (l *link) Reserve(n int) []byte {
	l.sender.ticks.Load()
	if n > btl.MinMessage {
		panic("a message exceeds the transport's limit")
	}
	if l.full() {
		l.refused, l.pushed = true, len(l.queue)
		return nil
	}
	// A layer that leaves part of its reservation unwritten must not get zeros for free.
	l.reserved = make([]byte, n)
	scribble(l.reserved)
	return l.reserved
}

func (l *link) Commit(tag btl.Tag) {
	if !l.sender.dead {
		l.queue = append(l.queue, message{from: l.from, tag: tag, data: l.reserved})
	}
}

func scribble(b []byte) {
	for i := range b {
		b[i] = 0xa5
	}
}

// deliver moves the oldest message to the receiver's inbox, and returns it.
func (l *link) deliver() message {
	m := l.queue[0]
	l.queue, l.pushed = l.queue[1:], l.pushed-1
	l.receiver.inbox = append(l.receiver.inbox, m)
	return m
}

// A module is the transport of one process.
type module struct {
	cfg          btl.Config
	ticks        *atomic.Int64
	out          []*link
	inbox        []message
	armed        bool
	dead, closed bool
}

func (m *module) Caps() btl.Caps  { return btl.Caps{MaxMessage: btl.MinMessage} }
func (m *module) Address() []byte { return nil }

func (m *module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	m.out[peer.ID].used = true
	return m.out[peer.ID], nil
}

func (m *module) Poll() int {
	m.ticks.Load()
	if m.dead {
		return 0
	}
	inbox := m.inbox
	m.inbox = nil
	for _, msg := range inbox {
		if msg.hangUp {
			m.cfg.Fail(msg.from, errors.New("its simulated link closed"))
		} else if err := m.cfg.Router.Deliver(msg.from, msg.tag, msg.data); err != nil {
			panic(err)
		}
		scribble(msg.data) // it was only lent
	}
	return len(inbox)
}

func (m *module) Push() {
	m.ticks.Load()
	for _, l := range m.out {
		l.pushed = len(l.queue)
	}
}

// hasWork reports, once for each refusal, whether the module has promised a wake-up.
func (m *module) hasWork() bool {
	work := len(m.inbox) > 0
	for _, l := range m.out {
		if l.refused && !l.full() {
			l.refused, work = false, true
		}
	}
	return work && !m.dead
}

func (m *module) Arm() bool {
	m.armed = !m.hasWork()
	return m.armed
}

// rouse wakes only a module that is armed, and only once, so that a lost wake-up shows as a hang.
func (m *module) rouse() bool {
	if !m.armed || m.closed || !m.hasWork() {
		return false
	}
	m.armed = false
	m.cfg.Wake()
	return true
}

func (m *module) Disarm() {
	m.ticks.Load()
	m.armed = false
}

func (m *module) Close() error {
	m.closed = true
	return nil
}
