package sm

import (
	"context"
	"fmt"
	"net"
	"slices"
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

	out   map[btl.PeerID]*endpoint
	in    []*inbound
	armed bool
	// unpushed lists the endpoints with messages that a receiver may have missed while it fell asleep.
	unpushed []*endpoint
	// longRings counts the rings in out that have been lengthened.
	longRings int
	// starved lists the endpoints whose last Reserve failed.
	starved []*endpoint

	// What follows is shared with the goroutines that watch the sockets.
	ctx       context.Context
	cancel    context.CancelFunc
	watchers  sync.WaitGroup
	greeted   sync.Map
	hasEvents atomic.Bool
	mu        sync.Mutex
	events    []event
}

// An event is a new ring from a peer, or else the peer's loss.
type event struct {
	peer btl.PeerID
	ring *inbound
	lost error
}

type inbound struct {
	reader
	peer btl.PeerID
	bell doorbell
	// budget is the number of bytes that the next poll may take. After an empty poll it allows one message, because
	// there is most likely no other, and looking for one would delay the first by a cache miss.
	budget uint64
}

func open(cfg btl.Config) (btl.Module, error) {
	m := &module{cfg: cfg, out: map[btl.PeerID]*endpoint{}}
	if err := checkSharing(); err != nil {
		return nil, err
	}
	self, err := m.memory.init(cfg)
	if err != nil {
		return nil, err
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if err := m.listen(self); err != nil {
		m.cancel()
		m.memory.close()
		return nil, err
	}
	return m, nil
}

// checkSharing fails at the start if memory cannot be shared, which would otherwise show only at the first message.
func checkSharing() error {
	segment, err := shm.Create("probe", 1)
	if err != nil {
		return err
	}
	defer shm.Unmap(segment.Bytes)
	defer segment.CloseFile()
	if segment.File == nil {
		return fmt.Errorf("%w: memfd_create is not allowed", btl.ErrUnavailable)
	}
	return nil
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

func (m *module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	if ep := m.out[peer.ID]; ep != nil {
		return ep, nil
	}
	a, err := m.neighbour(peer)
	if err != nil {
		return nil, err
	}
	segment, err := shm.Create("ring", segmentSize)
	if err != nil {
		return nil, err
	}
	ep := &endpoint{writer: writer{ring: newRing(segment.Bytes), lap: shortLap}, m: m}
	(&offer{m: m, peer: peer.ID, to: a, ring: segment.File, bell: &ep.bell}).start()
	m.out[peer.ID] = ep
	return ep, nil
}

func (m *module) Poll() int {
	count := 0
	for _, in := range m.in {
		if !in.ready() {
			in.budget = 1
			continue
		}
		count += m.drain(in, in.budget)
		in.budget = pollBudget
	}
	if m.hasEvents.Load() {
		count += m.handleEvents()
	}
	return count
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
			err = m.cfg.Router.Deliver(in.peer, tag, msg)
		}
		if err != nil {
			// The ring is dropped by handleEvents, not here under Poll's loop.
			in.header(in.position).Store(0)
			m.report(event{peer: in.peer, lost: err})
			return count + 1
		}
		if in.consume(size) {
			in.bell.ring()
		}
		if m.memory.copied >= copyBudget {
			m.memory.copied = 0
			return count + 1
		}
	}
	return count
}

// report passes an event to the next Poll. It is safe from any goroutine.
func (m *module) report(e event) {
	m.mu.Lock()
	m.events = append(m.events, e)
	m.hasEvents.Store(true)
	m.mu.Unlock()
	m.cfg.Wake()
}

func (m *module) handleEvents() int {
	m.mu.Lock()
	events := m.events
	m.events = nil
	m.hasEvents.Store(false)
	m.mu.Unlock()
	for _, e := range events {
		if e.ring != nil {
			m.in = append(m.in, e.ring)
			continue
		}
		if i := slices.IndexFunc(m.in, func(in *inbound) bool { return in.peer == e.peer }); i >= 0 {
			in := m.in[i]
			for end := in.position + ringSize; in.position < end && in.ready(); {
				m.drain(in, end-in.position)
			}
			m.in = slices.Delete(m.in, i, i+1)
			shm.Unmap(in.segment)
		}
		m.cfg.Fail(e.peer, e.lost)
	}
	return len(events) + m.endRevocations() + m.continueGet()
}

func (m *module) Arm() bool {
	m.armed = true
	for _, in := range m.in {
		in.receiverAsleep.Store(1)
		if in.ready() {
			return false
		}
	}
	for _, ep := range m.starved {
		ep.senderAsleep.Store(1)
		if ep.hasMoreRoom() {
			ep.setStarved(false)
			return false
		}
	}
	return !m.hasEvents.Load()
}

func (m *module) Disarm() {
	m.armed = false
	for _, in := range m.in {
		claim(in.receiverAsleep)
	}
	for _, ep := range m.starved {
		claim(ep.senderAsleep)
	}
}

func (m *module) Close() error {
	m.awaitRevocations()
	m.memory.close()
	err := m.listener.Close()
	m.cancel()
	m.watchers.Wait()

	for _, e := range m.events {
		if e.ring != nil {
			shm.Unmap(e.ring.segment)
		}
	}
	for _, in := range m.in {
		shm.Unmap(in.segment)
	}
	for _, ep := range m.out {
		shm.Unmap(ep.segment)
	}
	m.in, m.out, m.events, m.unpushed = nil, nil, nil, nil
	return err
}
