//go:build ucx && cgo && linux

package ucx

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const testTag = 7

// A process is a module that keeps what it receives.
type process struct {
	*module
	peer  btl.Peer
	got   []string
	lost  map[btl.PeerID]error
	woken chan struct{}
}

// A pair is two modules that the test's goroutine polls.
type pair struct {
	*testing.T
	a, b *process
}

func newPair(t *testing.T) *pair {
	p := &pair{t, newProcess(t, 0), newProcess(t, 1)}
	t.Cleanup(func() {
		if !p.a.closed && !p.b.closed {
			p.close(p.b, p.a)
		}
	})
	return p
}

// close closes a module while the other, with which it has leases to end, goes on serving.
func (p *pair) close(n, other *process) {
	closed := make(chan error, 1)
	go func() { closed <- n.Close() }()
	(&pair{p.T, other, other}).until(func() bool { return len(closed) > 0 })
	require.NoError(p, <-closed)
}

func newProcess(t *testing.T, id btl.PeerID) *process { return newRank(t, id, 0) }

func newRank(t *testing.T, id btl.PeerID, ranks int) *process {
	n := &process{lost: map[btl.PeerID]error{}, woken: make(chan struct{}, 1)}
	router := new(btl.Router)
	router.Handle(testTag, func(_ btl.PeerID, msg []byte) error {
		if len(msg) > 0 {
			n.got = append(n.got, string(msg))
		}
		return nil
	})
	m, err := open(btl.Config{
		Self: id, Ranks: ranks, Requested: true, Secret: [32]byte{1}, Settings: settings.FromEnviron(os.Environ()),
		Router: router, Wake: n.wake,
		Fail: func(peer btl.PeerID, cause error) { n.lost[peer] = cause },
	})
	require.NoError(t, err)
	n.module, n.peer = m.(*module), btl.Peer{ID: id, Address: m.Address()}
	t.Cleanup(func() {
		if !n.closed {
			require.NoError(t, n.Close())
		}
		for _, c := range n.conns {
			require.Zero(t, c.requests)
		}
	})
	return n
}

func (n *process) wake() {
	select {
	case n.woken <- struct{}{}:
	default:
	}
}

func (p *pair) until(done func() bool) {
	p.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); {
		for _, n := range []*process{p.a, p.b} {
			if !n.closed {
				n.Poll()
			}
		}
		if time.Now().After(deadline) {
			p.Fatal("stuck")
		}
	}
}

func (p *pair) conn(from, to *process) *conn {
	c, err := from.connect(to.peer)
	require.NoError(p, err)
	return c
}

func (c *conn) say(text string) {
	copy(c.Reserve(len(text)), text)
	c.Commit(testTag)
	c.m.Push()
}

// say sends a message and waits for it, and so for all that was sent before.
func (p *pair) say(from, to *process, text string) {
	before := len(to.got)
	p.conn(from, to).say(text)
	p.until(func() bool { return len(to.got) > before })
}

type result struct {
	ended bool
	err   error
}

func (r *result) Complete(err error) { r.ended, r.err = true, err }

func (p *pair) await(start func(btl.Completion)) error {
	var r result
	start(&r)
	p.until(func() bool { return r.ended })
	return r.err
}

type access interface {
	btl.Remote
	btl.Putter
	btl.Getter
}

// expose registers memory at b and resolves it at a.
func (p *pair) expose(memory []byte) (btl.Registration, access) {
	registration, err := p.b.Register(btl.Memory{Bytes: memory})
	require.NoError(p, err)
	remote, err := p.a.Resolve(p.b.peer, registration.Key())
	require.NoError(p, err)
	return registration, remote.(access)
}

func (p *pair) store(r access, text string) error {
	if err := p.await(func(done btl.Completion) { r.Put([]byte(text), 0, done) }); err != nil {
		return err
	}
	return p.await(r.Flush)
}
