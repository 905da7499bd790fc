package sm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
)

const (
	testTag = 1
	// patience runs out only through a bug.
	patience = 30 * time.Second
)

// noise is where the contents of messages come from.
var noise = func() []byte {
	b := make([]byte, 2*maxMessage)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}()

// A node is a module that numbers the messages that it sends, and checks those that it receives.
type node struct {
	*module
	sent, got map[btl.PeerID]int
	lost      map[btl.PeerID]error
	woken     chan struct{}
	// fault is the first thing that went wrong.
	fault error
}

func openNode(id btl.PeerID) (*node, error) {
	n := &node{sent: map[btl.PeerID]int{}, got: map[btl.PeerID]int{}, lost: map[btl.PeerID]error{}, woken: make(chan struct{}, 1)}
	var router btl.Router
	router.Handle(testTag, n.check)
	m, err := open(btl.Config{
		Self: id, Router: &router,
		Fail: func(peer btl.PeerID, cause error) { n.lost[peer] = cause },
		Wake: func() {
			select {
			case n.woken <- struct{}{}:
			default:
			}
		},
	})
	if err == nil {
		n.module = m.(*module)
	}
	return n, err
}

const numberSize = 8

func content(from btl.PeerID, number, size int) []byte {
	return noise[(int(from)*257+number*31)%maxMessage:][:size-numberSize]
}

func (n *node) check(from btl.PeerID, msg []byte) error {
	number, size := int(binary.LittleEndian.Uint32(msg)), int(binary.LittleEndian.Uint32(msg[4:]))
	if n.fault == nil && (n.lost[from] != nil || number != n.got[from] || size != len(msg) || !bytes.Equal(msg[numberSize:], content(from, number, size))) {
		n.fault = fmt.Errorf("message %d from %d (lost: %t) came as number %d, with %d of %d bytes", n.got[from], from, n.lost[from] != nil, number, len(msg), size)
	}
	n.got[from]++
	return nil
}

// build reserves and fills the next message, and reports whether there was room.
func (n *node) build(ep *endpoint, size int) bool {
	b := ep.Reserve(size)
	if b != nil {
		number := n.sent[ep.peer.id]
		binary.LittleEndian.PutUint32(b, uint32(number))
		binary.LittleEndian.PutUint32(b[4:], uint32(size))
		copy(b[numberSize:], content(n.cfg.Self, number, size))
	}
	return b != nil
}

func (n *node) commit(ep *endpoint) {
	ep.Commit(testTag)
	n.sent[ep.peer.id]++
	n.Push()
}

func (n *node) trySend(ep *endpoint, size int) bool {
	ok := n.build(ep, size)
	if ok {
		n.commit(ep)
	}
	return ok
}

// await polls until done, and sleeps whenever the module allows it. So it returns false if a wake-up is lost.
func (n *node) await(done func() bool) bool {
	for !done() {
		if n.Poll() > 0 || done() {
			continue
		}
		if n.Arm() {
			select {
			case <-n.woken:
			case <-time.After(patience):
				return false
			}
		}
		n.Disarm()
	}
	return true
}

// resident returns the bytes of memory that the node's segment takes.
func (n *node) resident(t *testing.T) int {
	var st unix.Stat_t
	require.NoError(t, unix.Fstat(int(n.segment.File.Fd()), &st))
	return int(st.Blocks) * 512
}

func randomSize(random *rand.Rand) int {
	return numberSize + random.IntN(maxMessage-numberSize+1)>>random.IntN(12)
}

// A host is some nodes that the test's goroutine drives.
type host struct {
	*testing.T
	nodes []*node
}

func newHost(t *testing.T, size int) *host {
	h := &host{T: t}
	for id := range size {
		n, err := openNode(btl.PeerID(id))
		require.NoError(t, err)
		t.Cleanup(func() {
			n.Close()
			require.NoError(t, n.fault)
		})
		h.nodes = append(h.nodes, n)
	}
	return h
}

func (h *host) endpoint(from, to int) *endpoint {
	ep, err := h.nodes[from].Connect(btl.Peer{ID: btl.PeerID(to), Address: h.nodes[to].Address()})
	require.NoError(h, err)
	return ep.(*endpoint)
}

// link returns an endpoint once both sides have the other's segment.
func (h *host) link(from, to int) *endpoint {
	ep := h.endpoint(from, to)
	h.await(from, func() bool { return ep.peer.view.mapped() })
	h.await(to, func() bool { return ep.own.seat.admitted.Load() != 0 })
	return ep
}

func (h *host) await(who int, done func() bool) {
	h.Helper()
	require.True(h, h.nodes[who].await(done), "node %d was not woken", who)
}

// pass sends some messages, and has each received before the next.
func (h *host) pass(from, to, count, size int) {
	h.Helper()
	ep := h.link(from, to)
	for range count {
		require.True(h, h.nodes[from].trySend(ep, size))
		h.catchUp(from, to)
	}
}

func (h *host) catchUp(from, to int) {
	h.Helper()
	h.await(to, func() bool { return h.nodes[to].got[btl.PeerID(from)] == h.nodes[from].sent[btl.PeerID(to)] })
}
