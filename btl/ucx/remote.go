//go:build ucx && cgo && linux

package ucx

import (
	"cmp"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A remote is access to a peer's registration, under a lease that its first operation asks for.
type remote struct {
	conn             *conn
	id, registration uint64
	state            leaseState
	base             uint64
	size             int
	rkey             rkeyHandle
	// via carries the operations: conn, unless the memory is imported.
	via      *conn
	imported memHandle
	// err is why no more operations start.
	err error

	// waiting holds the operations that need the lease, or stand behind a flush.
	waiting pool.Queue[*operation]
	// active counts the operations with UCX, and puts those of them that are puts.
	active, puts int
	unflushed    bool
	advancing    bool
	// closed says that the remote is to be recycled once its lease is back.
	closed bool
}

type leaseState uint8

const (
	unleased leaseState = iota
	asked
	leased
)

// An atomicRemote is a remote that is a btl.Atomicer too.
type atomicRemote struct{ *remote }

func (m *module) Resolve(peer btl.Peer, key []byte) (btl.Remote, error) {
	if len(key) != keySize {
		return nil, fmt.Errorf("%w: UCX key of %d bytes", btl.ErrKeyDamaged, len(key))
	}
	c, err := m.connect(peer)
	if err != nil {
		return nil, err
	}
	r := m.spareRemotes.Get()
	*r = remote{conn: c, via: c, registration: le.Uint64(key), waiting: r.waiting}
	if m.atomics {
		return atomicRemote{r}, nil
	}
	return r, nil
}

func (r *remote) Put(src []byte, offset int, done btl.Completion) {
	r.issue(task{kind: put, buf: src, offset: offset, done: done})
}

func (r *remote) Get(dst []byte, offset int, done btl.Completion) {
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

func (r *remote) failure() error { return cmp.Or(r.conn.err, r.via.err, r.err) }

func (r *remote) issue(t task) {
	if r.state == unleased && r.failure() == nil {
		r.state, r.id = asked, r.conn.m.remotes.Add(r)
		r.conn.borrowed[r.id] = r
		var export uint64
		if r.conn.m.imports {
			export = 1
		}
		r.conn.control(askLease, r.id, r.registration, export)
	}
	r.waiting.Push(r.newOperation(t))
	r.advance()
}

func (r *remote) granted(base uint64, size int, rkey, exported []byte) {
	if r.state != asked || r.conn.err != nil {
		return
	}
	r.state, r.base, r.size = leased, base, size
	if len(rkey) > 0 && !r.importFrom(exported) {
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
	if r.active == 0 && r.unflushed && r.conn.err == nil && r.via.err == nil {
		r.newOperation(task{kind: flush, done: ignored{}}).start()
	}
	if r.active > 0 {
		return
	}
	if r.rkey != 0 {
		r.rkey.destroy()
	}
	if r.imported != 0 {
		r.conn.m.worker.unmap(r.imported)
	}
	r.state, r.rkey, r.imported = unleased, 0, 0
	r.conn.m.remotes.Remove(r.id)
	delete(r.conn.borrowed, r.id)
	r.conn.control(returnLease, r.id)
}

type ignored struct{}

func (ignored) Complete(error) {}
