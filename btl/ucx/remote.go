//go:build ucx && cgo && linux

package ucx

import (
	"cmp"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A remote is access to a peer's registration, under a lease that its first operation asks for unless the owner has
// offered one.
type remote struct {
	conn *conn
	// id is the place in module.remotes.
	id, lease, registration uint64
	state                   leaseState
	base                    uint64
	size                    int
	rkey                    rkeyHandle
	// err is why no more operations start.
	err error

	// waiting holds the operations that need the lease, or stand behind a flush.
	waiting pool.Queue[*operation]
	// active counts the operations with UCX, and puts those of them that are puts.
	active, puts int
	unflushed    bool
	advancing    bool
	// closed says that the remote has no user, and is to be recycled once its lease is back.
	closed bool
}

type leaseState uint8

const (
	unleased leaseState = iota
	asked
	leased
)

// A remote is a btl.Putter. These are one with further abilities.
type (
	gettingRemote struct{ *remote }
	atomicRemote  struct{ gettingRemote }
)

func (m *module) Resolve(peer btl.Peer, key []byte) (btl.Remote, error) {
	kind := btl.HostMemory
	if len(key) == keySize+1 && key[keySize] != byte(btl.HostMemory) {
		kind = btl.MemoryKind(key[keySize])
	} else if len(key) != keySize {
		return nil, fmt.Errorf("%w: UCX key of %d bytes", btl.ErrKeyDamaged, len(key))
	}
	c, err := m.connect(peer)
	if err != nil {
		return nil, err
	}
	native := c.native()
	if !native.put || !c.reaches(kind) {
		return nil, btl.ErrUnreachable
	}
	r := c.borrowed[offeredLease(le.Uint64(key))]
	if r == nil || !r.closed || r.err != nil {
		r = c.newRemote()
	}
	r.registration, r.closed = le.Uint64(key), false
	switch {
	case native.atomics:
		return atomicRemote{gettingRemote{r}}, nil
	case native.get:
		return gettingRemote{r}, nil
	}
	return r, nil
}

func (c *conn) newRemote() *remote {
	r := c.m.spareRemotes.Get()
	*r = remote{conn: c, waiting: r.waiting}
	return r
}

// takeOffer makes the remote for a lease that has come ahead of its key. It waits for Resolve, or for the recall.
func (c *conn) takeOffer(lease uint64) {
	r := c.newRemote()
	r.state, r.id, r.lease, r.closed = asked, c.m.remotes.Add(r), lease, true
	c.borrowed[lease] = r
	if c.m.closed {
		r.revoke(btl.ErrClosed)
	}
}

func (r *remote) Put(src []byte, offset int, done btl.Completion) {
	r.issue(task{kind: put, buf: src, offset: offset, done: done})
}

func (r gettingRemote) Get(dst []byte, offset int, done btl.Completion) {
	r.issue(task{kind: get, buf: dst, offset: offset, done: done})
}

func (r *remote) Flush(done btl.Completion) { r.issue(task{kind: flush, done: done}) }

func (r atomicRemote) Atomic(a btl.Atomic, offset int, old *uint64, done btl.Completion) {
	r.issue(task{kind: atomic, atomic: a, offset: offset, old: old, done: done})
}

func (r *remote) Close() {
	r.closed = true
	r.revoke(btl.ErrClosed)
}

func (r *remote) failure() error { return cmp.Or(r.conn.err, r.err) }

func (r *remote) issue(t task) {
	if r.state == unleased && r.failure() == nil {
		r.state, r.id = asked, r.conn.m.remotes.Add(r)
		r.lease = askedLease(r.id)
		r.conn.borrowed[r.lease] = r
		r.conn.m.leasesAsked++
		r.conn.control(askLease, r.lease, r.registration)
	}
	r.waiting.Push(r.newOperation(t))
	r.advance()
}

func (r *remote) granted(base uint64, size int, rkey []byte) {
	if r.state != asked || r.conn.err != nil {
		return
	}
	r.state, r.base, r.size = leased, base, size
	if len(rkey) > 0 {
		r.rkey, r.err = r.conn.ep.unpack(rkey)
	}
	r.advance()
}

func (r *remote) revoke(why error) {
	r.err = cmp.Or(r.err, why)
	r.advance()
}

// advance starts the waiting operations that can start, fails those that never will, and gives the lease back once
// it is of no more use. It is safe to call on a remote that a completion has just closed, even if that has been
// reused.
func (r *remote) advance() {
	if r.advancing {
		return
	}
	r.advancing = true
	for r.waiting.Len() > 0 {
		if err := r.failure(); err != nil {
			r.waiting.Pop().finish(err)
		} else if r.state == leased && (r.puts == 0 || (*r.waiting.Front()).kind != flush) {
			r.waiting.Pop().start()
		} else {
			break
		}
	}
	if r.failure() != nil && r.state != unleased {
		r.giveBack()
	}
	r.advancing = false
	if r.closed && r.state == unleased {
		r.closed = false
		r.conn.m.spareRemotes.Put(r)
	}
}

// giveBack ends the lease as soon as nothing is on its way to the memory.
func (r *remote) giveBack() {
	if r.active == 0 && r.unflushed && r.conn.err == nil {
		r.newOperation(task{kind: flush, done: ignored{}}).start()
	}
	if r.active > 0 {
		return
	}
	if r.rkey != 0 {
		r.rkey.destroy()
	}
	r.state, r.rkey = unleased, 0
	r.conn.m.remotes.Remove(r.id)
	delete(r.conn.borrowed, r.lease)
	r.conn.control(returnLease, r.lease)
}

type ignored struct{}

func (ignored) Complete(error) {}
