package pml

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A rig is a few processes of a job that may be far larger. The test holds all their locks, and delivers each message
// itself.
type rig struct {
	layers []*Layer
	nodes  map[btl.PeerID]*node
	wires  []*wire
	// capacity is how many messages a wire takes.
	capacity int
}

// opening is the rig whose processes are being opened.
var opening *rig

func init() {
	btl.Register(btl.Factory{Name: "rig", Exclusivity: 500, Open: func(cfg btl.Config) (btl.Module, error) {
		if !cfg.Requested {
			return nil, btl.ErrUnavailable
		}
		opening.nodes[cfg.Self] = &node{rig: opening, cfg: cfg, out: map[btl.PeerID]*wire{}}
		return opening.nodes[cfg.Self], nil
	}})
}

func newRig(t *testing.T, ranks, buffer int, ids ...btl.PeerID) *rig {
	r := &rig{nodes: map[btl.PeerID]*node{}, capacity: 1 << 30}
	opening = r
	for _, id := range ids {
		process, err := bml.Open(bml.Config{Self: id, Ranks: ranks, Settings: settings.Values{settings.BTL: "rig", settings.Buffer: strconv.Itoa(buffer)}})
		require.NoError(t, err)
		l, err := New(process)
		require.NoError(t, err)
		process.Engine.Lock()
		process.Start(nil)
		r.layers = append(r.layers, l)
		t.Cleanup(func() {
			process.Engine.Unlock()
			assert.NoError(t, process.Close())
		})
	}
	for _, l := range r.layers {
		for _, other := range r.layers {
			_, err := l.process.Introduce(other.process.Address())
			require.NoError(t, err)
		}
		r.nodes[l.process.Self].layer = l
	}
	return r
}

// deliver has the oldest message on a wire handled, if there is one.
func (r *rig) deliver(w *wire) bool {
	if len(w.queue) == 0 {
		return false
	}
	w.to.inbox, w.queue = append(w.to.inbox, w.queue[0]), w.queue[1:]
	w.to.cfg.Wake()
	w.to.layer.process.Engine.CatchUp()
	w.from.layer.process.Engine.CatchUp()
	return true
}

// settle delivers until nothing is under way.
func (r *rig) settle() {
	for moved := true; moved; {
		moved = false
		for _, l := range r.layers {
			l.process.Engine.CatchUp()
		}
		for i := 0; i < len(r.wires); i++ {
			for r.deliver(r.wires[i]) {
				moved = true
			}
		}
	}
}

type parcel struct {
	from btl.PeerID
	tag  btl.Tag
	data []byte
}

// A wire is one direction between two nodes.
type wire struct {
	from, to *node
	reserved []byte
	queue    []parcel
	// listed says that the wire has been asked for its lanes.
	listed bool
}

func (w *wire) Lanes() ([]optional.Lane, uint64) {
	w.listed = true
	return nil, 0
}

func (w *wire) Reserve(n int) []byte {
	if len(w.queue) >= w.from.rig.capacity {
		return nil
	}
	w.reserved = make([]byte, n)
	return w.reserved
}

func (w *wire) Commit(tag btl.Tag) {
	w.queue = append(w.queue, parcel{w.from.cfg.Self, tag, w.reserved})
}

// A node is the transport of one process.
type node struct {
	rig   *rig
	layer *Layer
	cfg   btl.Config
	out   map[btl.PeerID]*wire
	inbox []parcel
}

const fullSize = 32 << 10

func (*node) Caps() btl.Caps  { return btl.Caps{MaxMessage: fullSize + envelopeSize} }
func (*node) Address() []byte { return nil }
func (*node) Push()           {}
func (*node) Arm() bool       { return true }
func (*node) Disarm()         {}
func (*node) Close() error    { return nil }

func (n *node) Connect(peer btl.Peer) (btl.Endpoint, error) {
	if n.out[peer.ID] == nil {
		n.out[peer.ID] = &wire{from: n, to: n.rig.nodes[peer.ID]}
		n.rig.wires = append(n.rig.wires, n.out[peer.ID])
	}
	return n.out[peer.ID], nil
}

func (n *node) Poll() int {
	inbox := n.inbox
	n.inbox = nil
	for _, p := range inbox {
		if err := n.cfg.Router.Deliver(p.from, p.tag, p.data); err != nil {
			panic(err)
		}
	}
	return len(inbox)
}
