package topotest

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorun-hpc/mpi/btl"
	_ "github.com/gorun-hpc/mpi/btl/tcp" // carries the messages
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/topo"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Transport names a transport that is available between Use and the end of its test. It is TCP, but claims a lane of
// 200 Gbit/s through each of eth0 and eth1.
const Transport = "described"

// A Network records which lanes the transport is allowed to use, and knows the nodes of some buffers.
type Network struct {
	mu      sync.Mutex
	nodes   map[uint64]int32
	lanes   []optional.Lane
	version uint64
	used    optional.LaneSet
}

var current *Network

// Use makes TwoSockets the machine of all processes that a test opens. The test must not be parallel.
func Use(t *testing.T) *Network {
	n := &Network{nodes: map[uint64]int32{}, lanes: []optional.Lane{
		{Name: "eth0", Bandwidth: 25e9}, {Name: "eth1", Local: 1, Remote: 1, Bandwidth: 25e9},
	}}
	machine, actual := topo.Describe(TwoSockets, nil, n.nodesOf), topo.This
	current, topo.This = n, func() *topo.Machine { return machine }
	t.Cleanup(func() { current, topo.This = nil, actual })
	register()
	return n
}

var register = sync.OnceFunc(func() {
	factories := btl.Factories()
	tcp := factories[slices.IndexFunc(factories, func(f btl.Factory) bool { return f.Name == "tcp" })]
	btl.Register(btl.Factory{Name: Transport, Open: func(cfg btl.Config) (btl.Module, error) {
		if current == nil {
			return nil, btl.ErrUnavailable
		}
		m, err := tcp.Open(cfg)
		return module{m, current}, err
	}})
})

// Buffer returns 1 MiB that counts as lying on a node.
func (n *Network) Buffer(node int32) []byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	b := make([]byte, 1<<20)
	n.nodes[raw.Address(b)] = node
	return b
}

func (n *Network) nodesOf(b []byte) [3]int32 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if node, known := n.nodes[raw.Address(b)]; known {
		return [3]int32{node, node, node}
	}
	return [3]int32{-1, -1, -1}
}

// Slow takes a lane down to 1 Gbit/s.
func (n *Network) Slow(lane int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lanes = slices.Clone(n.lanes)
	n.lanes[lane].Bandwidth = 125e6
	n.version++
}

// Used names the lanes that any piece has been allowed to take since the last call.
func (n *Network) Used() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var names []string
	for i, lane := range n.lanes {
		if n.used>>i&1 != 0 {
			names = append(names, lane.Name)
		}
	}
	n.used = 0
	return strings.Join(names, " ")
}

type module struct {
	btl.Module
	network *Network
}

func (module) Devices() []string { return []string{"net/eth0", "net/eth1"} }

func (m module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	ep, err := m.Module.Connect(peer)
	if err != nil {
		return nil, err
	}
	return endpoint{ep, ep.(btl.PieceSender), m.network}, nil
}

type endpoint struct {
	btl.Endpoint
	btl.PieceSender
	network *Network
}

func (e endpoint) Lanes() ([]optional.Lane, uint64) {
	e.network.mu.Lock()
	defer e.network.mu.Unlock()
	return e.network.lanes, e.network.version
}

func (e endpoint) SendStriped(on optional.LaneSet, tag btl.Tag, id, offset uint64, data []byte) int {
	e.network.mu.Lock()
	e.network.used |= on
	e.network.mu.Unlock()
	return e.SendPiece(tag, id, offset, data)
}
