package btltest

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
)

// stuckAfter is how long all modules may sleep before a test counts as stuck.
const stuckAfter = 30 * time.Second

// The tags of the tests' own messages.
const (
	tagData btl.Tag = 0x80 + iota
	tagReply
	tagPiece
	tagUnhandled
)

// A job is some modules driven by the test's goroutine. It polls a module only while
// that is busy or has asked for it, so a missing wake-up makes any test fail.
type job struct {
	*testing.T
	factory   btl.Factory
	settings  map[string]string
	processes []*process
	woken     chan struct{}
}

type process struct {
	*amrdma.Module
	job    *job
	peer   btl.Peer
	router btl.Router
	lost   map[btl.PeerID]error
	closed bool
	armed  bool
	woken  atomic.Bool
}

var jobSecret = [32]byte{1, 2, 3}

func (j *job) open(secret [32]byte) *process {
	j.Helper()
	n := &process{job: j, peer: btl.Peer{ID: btl.PeerID(len(j.processes)), Host: "btltest"}, lost: map[btl.PeerID]error{}}
	var err error
	n.Module, err = amrdma.Open(j.factory, btl.Config{
		Self: n.peer.ID, Host: n.peer.Host, Requested: true, Secret: secret, Settings: j.settings, Router: &n.router,
		Lookup: j.lookup, Wake: n.wake,
		Fail: func(peer btl.PeerID, cause error) { n.lost[peer] = errors.Join(n.lost[peer], cause) },
	})
	j.check(err)
	n.peer.Address = n.Address()
	j.processes = append(j.processes, n)
	if len(j.processes) == 1 {
		j.Cleanup(j.closeAll)
	}
	return n
}

// pair returns two modules that reach each other: the same one twice, for a transport that reaches no other.
func (j *job) pair() (a, b *process) {
	a = j.open(jobSecret)
	if j.factory.Reach == btl.SameProcess {
		return a, a
	}
	return a, j.open(jobSecret)
}

func (j *job) lookup(id btl.PeerID) (btl.Peer, bool) {
	if id < 0 || int(id) >= len(j.processes) {
		return btl.Peer{}, false
	}
	return j.processes[id].peer, true
}

func (j *job) check(err error) {
	j.Helper()
	if err != nil {
		j.Fatal(err)
	}
}

func (n *process) wake() {
	n.woken.Store(true)
	select {
	case n.job.woken <- struct{}{}:
	default:
	}
}

// closeAll closes the modules at the same time, as a job does, since each may wait a moment for the others.
func (j *job) closeAll() {
	var closing sync.WaitGroup
	for _, n := range j.processes {
		closing.Go(n.close)
	}
	closing.Wait()
}

func (n *process) close() {
	if !n.closed {
		n.closed = true
		if err := n.Close(); err != nil {
			n.job.Errorf("Close: %v", err)
		}
	}
}

func (n *process) connect(to *process) btl.Endpoint {
	n.job.Helper()
	ep, err := n.Connect(to.peer)
	n.job.check(err)
	return ep
}

// step gives the module a turn, and reports whether it is still busy.
func (n *process) step() bool {
	if n.closed {
		return false
	}
	n.Push()
	if n.woken.Swap(false) && n.armed {
		n.armed = false
		n.Disarm()
	}
	if n.armed {
		return false
	}
	if n.Poll() == 0 {
		n.armed = n.Arm()
		if !n.armed {
			n.Disarm()
		}
	}
	n.Push()
	return true
}

// until drives the given modules, or else all, until done is true.
func (j *job) until(what string, done func() bool, only ...*process) {
	j.Helper()
	if only == nil {
		only = j.processes
	}
	for deadline := time.Now().Add(4 * stuckAfter); !done(); {
		busy := false
		for _, n := range only {
			busy = n.step() || busy
		}
		if time.Now().After(deadline) {
			j.Fatalf("the modules stay busy, but never get to %s", what)
		}
		if busy {
			continue
		}
		select {
		case <-j.woken:
		case <-time.After(stuckAfter):
			j.Fatalf("no module woke up while waiting for %s", what)
		}
	}
}

// trySend reports whether there was room for msg.
func trySend(ep btl.Endpoint, tag btl.Tag, msg []byte) bool {
	b := ep.Reserve(len(msg))
	if b != nil {
		copy(b, msg)
		ep.Commit(tag)
	}
	return b != nil
}

func (j *job) send(ep btl.Endpoint, tag btl.Tag, msg []byte) {
	j.Helper()
	j.until("room for a message", func() bool { return trySend(ep, tag, msg) })
}

// An inbox keeps copies of messages, by sender.
type inbox map[btl.PeerID][][]byte

func (n *process) collect(tag btl.Tag) inbox {
	in := inbox{}
	n.router.Handle(tag, func(from btl.PeerID, msg []byte) error {
		in[from] = append(in[from], append([]byte{}, msg...))
		return nil
	})
	return in
}

// pattern returns n bytes that differ with the seed.
func pattern(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b) // never fails
	return b
}
