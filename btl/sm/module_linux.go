package sm

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

func init() {
	btl.Register(btl.Factory{Name: "sm", Exclusivity: 300, Reach: btl.SameHost, Open: open})
}

type module struct {
	cfg      btl.Config
	address  address
	listener *net.UnixListener
	memory   memory

	// segment is this module's own, and inbox lies in it.
	segment *shm.Segment
	inbox   *inbox
	outbox  outbox

	// in lists the rings that are polled.
	in []*inbound
	// seats holds the peers that may use the queue.
	seats []*peer
	// letters holds what has been taken from the queue and not yet delivered, latest first.
	letters []letter
	grants  grants
	armed   bool
	failed  bool
	// sleeps counts the calls of Arm.
	sleeps uint32
	// unpushed lists the endpoints with messages that a receiver may have missed while it fell asleep.
	unpushed []*endpoint
	// longRings counts the endpoints' rings that have been lengthened.
	longRings int
	// starved lists the endpoints whose last Reserve failed.
	starved []*endpoint
	// handled is memory for the next events.
	handled []event

	// What follows is shared with the goroutines that watch the sockets.
	ctx       context.Context
	cancel    context.CancelFunc
	watchers  sync.WaitGroup
	greeted   sync.Map
	hasEvents atomic.Bool
	mu        sync.Mutex
	events    []event
	peers     map[btl.PeerID]*peer
}

// An inbound is a peer's ring.
type inbound struct {
	reader
	// budget is the number of bytes that the next poll may take. After an empty poll it allows one message, because
	// there is most likely no other, and looking for one would delay the first by a cache miss.
	budget uint64
	// recent counts the peer's messages since the last review.
	recent int
	id     btl.PeerID
	// watched says that the ring is on the module's list.
	watched bool
	peer    *peer
}

func open(cfg btl.Config) (btl.Module, error) {
	m := &module{cfg: cfg, peers: map[btl.PeerID]*peer{}, grants: grants{limit: maxRings}}
	var err error
	if m.segment, err = shm.Create("messages", commonSize); err != nil {
		return nil, err
	}
	m.inbox = common(m.segment.Bytes).inbox()
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if err := m.start(); err != nil {
		m.cancel()
		m.memory.close()
		m.closeSegment()
		return nil, err
	}
	return m, nil
}

func (m *module) start() error {
	if m.segment.File == nil {
		return fmt.Errorf("%w: memfd_create is not allowed", btl.ErrUnavailable)
	}
	self, err := m.memory.init(m.cfg)
	if err != nil {
		return err
	}
	return m.listen(self)
}

func (m *module) Caps() btl.Caps {
	return btl.Caps{MaxMessage: maxMessage, Put: btl.Native, Get: btl.Native, Atomics: btl.Native}
}

func (m *module) Address() []byte { return m.address.bytes() }

// Neighbourhood implements optional.MemorySharer.
func (m *module) Neighbourhood() string {
	return fmt.Sprintf("%x/%d/%d", m.address.Locality, m.address.User.Inside, m.address.User.Outside)
}

// neighbour returns the address of a peer that this module can reach.
func (m *module) neighbour(peer btl.Peer) (address, error) {
	a, ok := parseAddress(peer.Address)
	if !ok || peer.Host != m.cfg.Host || a.Locality != m.address.Locality || !a.User.same(m.address.User) {
		return a, btl.ErrUnreachable
	}
	return a, nil
}

func (m *module) Connect(to btl.Peer) (btl.Endpoint, error) {
	a, err := m.neighbour(to)
	if err != nil {
		return nil, err
	}
	p, err := m.meet(to.ID)
	if err != nil {
		return nil, err
	}
	if p.out == nil {
		if p.out, err = m.newEndpoint(p); err != nil {
			return nil, err
		}
		if !p.bell.linked() {
			(&offer{m: m, peer: p, to: a}).start()
		}
	}
	return p.out, nil
}

func (m *module) Poll() int {
	count := 0
	for _, in := range m.in {
		if !in.ready() {
			in.budget = 1
			continue
		}
		n := m.drain(in, in.budget)
		count += n
		in.recent += n
		in.budget = pollBudget
	}
	if !m.inbox.queue.empty() || m.hasEvents.Load() {
		count += m.pollQueueAndEvents()
	}
	return count
}

func (m *module) pollQueueAndEvents() int {
	count := m.receive()
	if m.hasEvents.Load() {
		count += m.handleEvents()
	}
	if len(m.letters) > 0 {
		m.pollAgain()
	}
	return count
}

// pollAgain says that work is left over for the next Poll.
func (m *module) pollAgain() {
	m.hasEvents.Store(true)
	if m.armed {
		m.cfg.Wake()
	}
}

// drain delivers up to budget bytes of messages from one ring. It stops early once they have caused much copying.
func (m *module) drain(in *inbound, budget uint64) int {
	count := 0
	for end := in.position + budget; in.position < end && in.ready(); count++ {
		tag, msg, size, err := in.next()
		if len(msg) > line-headerSize {
			raw.Prefetch(msg[line-headerSize : min(len(msg), readAhead)]) // while the handler finds out where it goes
		}
		if msg != nil {
			err = m.cfg.Router.Deliver(in.id, tag, msg)
		}
		if err != nil {
			m.endRing(in.peer, err)
			return count + 1
		}
		if in.consume(size) {
			in.peer.bell.ring()
		}
		if m.memory.copied >= copyBudget {
			m.memory.copied = 0
			return count + 1
		}
	}
	return count
}

// emptyRing delivers all that is in a peer's ring, if it has one.
func (m *module) emptyRing(p *peer) (count int) {
	in := &p.in
	for end := in.position + ringSize; in.watched && in.position < end && in.ready(); {
		count += m.drain(in, end-in.position)
	}
	return count
}

func (m *module) Arm() bool {
	m.armed = true
	m.sleeps++
	m.inbox.asleep.Store(m.sleeps<<1 | 1)
	for _, in := range m.in {
		if in.ready() {
			return false
		}
	}
	for _, ep := range m.starved {
		ep.seat.senderAsleep.Store(1)
		if ep.hasMoreRoom() {
			ep.setStarved(false)
			return false
		}
	}
	return m.inbox.queue.empty() && !m.hasEvents.Load()
}

func (m *module) Disarm() {
	m.armed = false
	if m.inbox.asleep.Load() != 0 {
		m.inbox.asleep.Store(0)
	}
	for _, ep := range m.starved {
		claim(&ep.seat.senderAsleep)
	}
}

func (m *module) Close() error {
	m.awaitRevocations()
	m.memory.close()
	err := m.listener.Close()
	m.cancel()
	m.watchers.Wait()

	for _, e := range m.events {
		e.view.unmap()
	}
	for _, p := range m.peers {
		p.view.unmap()
		if p.out != nil {
			shm.Unmap(p.out.own.area)
		}
	}
	m.closeSegment()
	m.in, m.peers, m.events, m.letters, m.unpushed, m.starved = nil, nil, nil, nil, nil, nil
	return err
}

func (m *module) closeSegment() {
	if m.segment.Bytes != nil {
		m.segment.CloseFile()
		shm.Unmap(m.segment.Bytes)
		m.segment.Bytes, m.inbox = nil, new(inbox)
	}
}
