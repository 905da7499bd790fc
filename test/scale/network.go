package main

import (
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

const (
	transportName = "counted"
	// maxMessage is that of tcp and ucx.
	maxMessage = 68 << 10
)

// networks finds a job's network by its secret.
var networks sync.Map

func init() {
	btl.Register(btl.Factory{Name: transportName, Open: func(cfg btl.Config) (btl.Module, error) {
		found, ok := networks.Load(cfg.Secret)
		if !ok {
			return nil, btl.ErrUnavailable
		}
		n := found.(*network).nodes[cfg.Self]
		n.mu.Lock()
		defer n.mu.Unlock()
		n.cfg, n.open = cfg, true
		return n, nil
	}})
}

// A network carries the messages of one job. It always has room.
type network struct {
	// nodes holds the ranks and then the workers, by their ids.
	nodes []*node
	// inFlight counts the messages whose handlers have yet to return.
	inFlight atomic.Int64
}

func newNetwork(processes int) *network {
	net := new(network)
	for id := range processes {
		net.nodes = append(net.nodes, &node{network: net, id: btl.PeerID(id), peers: map[*node]struct{}{}})
	}
	return net
}

type message struct {
	from btl.PeerID
	tag  btl.Tag
	// data is nil for the end of the sender's connection.
	data []byte
}

// A node is the transport of one process. Like sm it maps the windows of its host, and like tcp it has only messages for
// the rest.
type node struct {
	network *network
	id      btl.PeerID
	cfg     btl.Config

	mu          sync.Mutex
	open, armed bool
	inbox       []message
	// visitor, if not nil, is called by the next Poll.
	visitor func()
	regions pool.Table[[]byte]
	// peers holds those that this node has connected to, and those that have connected to it.
	peers map[*node]struct{}
	// messages and bytes count both directions, since the last call of traffic.
	messages, bytes int
}

// count adds traffic that does not pass through the network.
func (n *node) count(messages, bytes int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.messages, n.bytes = n.messages+messages, n.bytes+bytes
}

// traffic returns the messages and bytes since its last call, and the connections so far.
func (n *node) traffic() cost {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := cost{messages: n.messages, bytes: n.bytes, connections: len(n.peers)}
	n.messages, n.bytes = 0, 0
	return c
}

// whileStill calls f while nothing changes the process's state: in a poll, which holds its lock, or after its end.
func (n *node) whileStill(f func()) {
	n.mu.Lock()
	if !n.open {
		n.mu.Unlock()
		f()
		return
	}
	done := make(chan struct{})
	n.visitor = func() {
		f()
		close(done)
	}
	n.mu.Unlock()
	n.cfg.Wake()
	<-done
}

func (n *node) Caps() btl.Caps {
	return btl.Caps{MaxMessage: maxMessage, Put: btl.Native, Get: btl.Native, Atomics: btl.Native}
}

func (n *node) Address() []byte { return nil }

func (n *node) Connect(peer btl.Peer) (btl.Endpoint, error) {
	other := n.network.nodes[peer.ID]
	n.meet(other)
	other.meet(n)
	return &endpoint{from: n, to: other}, nil
}

func (n *node) meet(other *node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.peers[other] = struct{}{}
}

type endpoint struct {
	from, to *node
	reserved []byte
}

func (e *endpoint) Reserve(n int) []byte {
	e.reserved = make([]byte, n)
	return e.reserved
}

func (e *endpoint) Commit(tag btl.Tag) {
	e.from.count(1, len(e.reserved))
	if !e.to.receive(message{e.from.id, tag, e.reserved}) {
		e.from.receive(message{from: e.to.id})
	}
	e.reserved = nil
}

// receive reports false if the node has closed.
func (n *node) receive(m message) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.open {
		return false
	}
	if m.data != nil {
		n.messages, n.bytes = n.messages+1, n.bytes+len(m.data)
	}
	n.network.inFlight.Add(1)
	n.inbox = append(n.inbox, m)
	if n.armed {
		n.armed = false
		n.cfg.Wake()
	}
	return true
}

var errHungUp = errors.New("its connection has closed")

func (n *node) Poll() int {
	n.mu.Lock()
	inbox, visitor := n.inbox, n.visitor
	n.inbox, n.visitor = nil, nil
	n.mu.Unlock()
	for _, m := range inbox {
		if m.data == nil {
			n.cfg.Fail(m.from, errHungUp)
		} else if err := n.cfg.Router.Deliver(m.from, m.tag, m.data); err != nil {
			n.cfg.Fail(m.from, err)
		}
	}
	n.network.inFlight.Add(-int64(len(inbox)))
	if visitor != nil {
		visitor()
	}
	return len(inbox)
}

func (n *node) Push() {}

func (n *node) Arm() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.armed = len(n.inbox) == 0 && n.visitor == nil
	return n.armed
}

func (n *node) Disarm() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.armed = false
}

// Close hangs up on every peer, as the end of a process does.
func (n *node) Close() error {
	n.mu.Lock()
	n.network.inFlight.Add(-int64(len(n.inbox)))
	n.open, n.inbox = false, nil
	var peers []*node
	for peer := range n.peers {
		peers = append(peers, peer)
	}
	n.mu.Unlock()
	for _, peer := range peers {
		peer.receive(message{from: n.id})
	}
	return nil
}

// Neighbourhood makes the ranks of a host meet on boards.
func (n *node) Neighbourhood() string { return transportName }

// Read refuses, as the kernel may, so that collectives send such data in messages.
func (n *node) Read(btl.Peer, []byte, []byte, int) error { return btl.ErrUnreachable }

// A registration has the id 0, which finds nothing, if its memory is private.
type registration struct {
	node *node
	id   uint64
}

func (n *node) Register(mem btl.Memory) (btl.Registration, error) {
	r := registration{node: n}
	if mem.File != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		r.id = n.regions.Add(mem.Bytes)
	}
	return r, nil
}

func (r registration) Key() []byte { return binary.LittleEndian.AppendUint64(nil, r.id) }

func (r registration) Close() {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	r.node.regions.Remove(r.id)
}

func (r registration) Revoke(done btl.Completion) {
	r.Close()
	done.Complete(nil)
}

// Resolve returns the owner's own mapping, because mappings are scarce. That is safe as long as no rank dies with a
// window open.
func (n *node) Resolve(peer btl.Peer, key []byte) (btl.Remote, error) {
	owner := n.network.nodes[peer.ID]
	owner.mu.Lock()
	defer owner.mu.Unlock()
	if segment, ok := owner.regions.Get(binary.LittleEndian.Uint64(key)); ok && peer.Host == n.cfg.Host {
		return direct.Region(segment), nil
	}
	return nil, btl.ErrUnreachable
}
