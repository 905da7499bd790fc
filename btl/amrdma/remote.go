package amrdma

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// A Remote is access to a peer's region: a btl.Putter, btl.Getter and btl.Atomicer.
type Remote struct {
	m      *Module
	peer   *peer
	region uint64
	size   int

	// The native abilities, each nil where it is emulated.
	native   btl.Remote
	putter   btl.Putter
	getter   btl.Getter
	atomicer btl.Atomicer

	// memory selects the table of protocols, of which shortPut is the same on all lanes.
	memory   protocols.Memory
	shortPut int
	// mixed says that some put has gone by messages although others are native.
	mixed bool

	// explicit is nil if the module has resolved the key.
	explicit *Explicit
	// remoteCompletion makes a put complete only once it has been stored.
	remoteCompletion bool
	// reversedPuts counts the puts in flight that the target does as gets. flushes holds the flushes that wait for them.
	reversedPuts int
	flushes      []btl.Completion
}

// Resolve implements btl.Registrar. The result is a *Remote.
func (m *Module) Resolve(from btl.Peer, key []byte) (btl.Remote, error) {
	r, err := m.resolve(from, key, true, true)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// resolve uses the transport's own key only if natively is set. For reversible, see protocols.Memory.
func (m *Module) resolve(from btl.Peer, key []byte, natively, reversible bool) (*Remote, error) {
	if len(key) < keyFixed || int(binary.LittleEndian.Uint64(key[8:])) < 0 {
		return nil, btl.ErrKeyDamaged
	}
	p := m.peer(from.ID)
	if err := p.link.Err(); err != nil {
		return nil, err
	}
	var native btl.Remote
	if natively && m.native != nil && len(key) > keyFixed {
		if resolved, err := m.native.Resolve(from, key[keyFixed:]); err == nil {
			native = resolved
		} else if !errors.Is(err, btl.ErrUnreachable) {
			return nil, err
		}
	}
	r := m.remotePool.Get()
	*r = Remote{m: m, peer: p, region: binary.LittleEndian.Uint64(key), size: int(binary.LittleEndian.Uint64(key[8:])), native: native}
	r.putter, _ = native.(btl.Putter)
	r.getter, _ = native.(btl.Getter)
	r.atomicer, _ = native.(btl.Atomicer)
	r.memory = protocols.Memory{Put: r.putter != nil, Get: r.getter != nil, Reversible: reversible}
	r.shortPut = r.table().ShortPut
	return r, nil
}

// Locate gives the distances from the region to its owner's devices, as a btl.Key has them.
// Large transfers then keep to the lanes that are near it.
func (r *Remote) Locate(distances btl.Distances) { r.memory.Remote = distances }

func (r *Remote) table() *protocols.Table { return r.peer.link.Table(r.memory) }

// String describes the region and, in further lines, the protocols and lanes that lead to it.
func (r *Remote) String() string {
	put, get, atomics := r.Support()
	return fmt.Sprintf("%d bytes of process %d: put %v, get %v, atomics %v; %v", r.size, r.peer.ID, put, get, atomics, r.table())
}

// Close implements btl.Remote.
func (r *Remote) Close() {
	if r.native != nil {
		r.native.Close()
	}
	r.m.remotePool.Put(r)
}

// Support says how each kind of operation reaches this region.
func (r *Remote) Support() (put, get, atomics btl.Support) {
	return support(r.putter != nil), support(r.getter != nil), support(r.atomicer != nil)
}

func support(native bool) btl.Support {
	if native {
		return btl.Native
	}
	return btl.Emulated
}

// Mapped implements btl.Mapper. It returns nil unless the region lies in this address space.
func (r *Remote) Mapped() []byte {
	if mapper, ok := r.native.(btl.Mapper); ok {
		return mapper.Mapped()
	}
	return nil
}

// Unmapper returns what frees the mapping after Close, or nil.
func (r *Remote) Unmapper() btl.Unmapper {
	unmapper, _ := r.native.(btl.Unmapper)
	return unmapper
}

// refuse completes done, and reports so, if the operation is invalid, the peer is gone or the Explicit is closed.
func (r *Remote) refuse(invalid error, done btl.Completion) bool {
	err := invalid
	if err == nil {
		err = r.peer.link.Err()
	}
	if err == nil && r.explicit != nil && r.explicit.open == nil {
		err = btl.ErrClosed
	}
	if err != nil {
		done.Complete(err)
	}
	return err != nil
}

// Put implements btl.Putter.
func (r *Remote) Put(src []byte, offset int, done btl.Completion) {
	if r.refuse(btl.CheckRange(offset, len(src), r.size), done) {
		return
	}
	how := protocols.Short
	if len(src) > r.shortPut {
		how = r.table().Put.For(len(src))
	}
	switch caps := &r.m.nativeCaps; {
	case r.putter != nil && how != protocols.Pipeline && aligned(caps.PutAlignment, src, offset):
		if r.remoteCompletion {
			done = then(r.putter.Flush, done)
		}
		r.putter.Put(src, offset, done)
	case how != protocols.Get || !aligned(caps.GetAlignment, src, offset) || !r.reverse(kindPutByGet, src, offset, done):
		r.putByMessages(src, offset, done)
	}
}

// then returns a completion that starts a further step unless it has an error. Either way, done gets the result.
func then(step func(btl.Completion), done btl.Completion) btl.Completion {
	return progress.CompletionFunc(func(err error) {
		if err == nil {
			step(done)
		} else {
			done.Complete(err)
		}
	})
}

func (r *Remote) putByMessages(src []byte, offset int, done btl.Completion) {
	r.mixed = r.putter != nil
	t := link.Transfer{
		Class: link.OneSided, Tag: tags.EmulatedPut, ID: r.region, Offset: uint64(offset), Data: src, Followed: true, To: r.memory.Remote,
	}
	if !r.remoteCompletion {
		t.Done = done
	}
	r.peer.link.Stream(t)
	if r.remoteCompletion {
		r.flushMessages(done)
	}
}

// Flush implements btl.Putter.
func (r *Remote) Flush(done btl.Completion) {
	switch {
	case r.refuse(nil, done):
	case r.mixed:
		r.putter.Flush(then(r.flushMessages, done))
	case r.putter != nil:
		r.putter.Flush(done)
	case r.reversedPuts > 0:
		r.flushes = append(r.flushes, done)
	default:
		r.flushMessages(done)
	}
}

func (r *Remote) flushMessages(done btl.Completion) {
	if err := r.peer.link.Err(); err != nil {
		done.Complete(err)
		return
	}
	r.peer.link.Stream(link.Transfer{Class: link.OneSided, Tag: tags.EmulatedFlush, ID: r.start(operation{done: done}), Offset: r.region})
}

// Get implements btl.Getter.
func (r *Remote) Get(dst []byte, offset int, done btl.Completion) {
	if r.refuse(btl.CheckRange(offset, len(dst), r.size), done) {
		return
	}
	switch how, caps := r.table().Get.For(len(dst)), &r.m.nativeCaps; {
	case how == protocols.Get && aligned(caps.GetAlignment, dst, offset):
		r.getter.Get(dst, offset, done)
	case how != protocols.Put || !aligned(caps.PutAlignment, dst, offset) || !r.reverse(kindGetByPut, dst, offset, done):
		r.getByMessages(dst, offset, done)
	}
}

func (r *Remote) getByMessages(dst []byte, offset int, done btl.Completion) {
	req := request{kind: kindGet, region: r.region, offset: offset, length: len(dst), distances: r.peer.link.Distances(dst)}
	req.op = r.start(operation{kind: kindGet, buf: dst, done: done})
	req.send(r.peer.link)
}

// reverse asks the target to move a large buffer by the opposite native operation, and reports whether it did.
func (r *Remote) reverse(k kind, buf []byte, offset int, done btl.Completion) bool {
	if r.peer.noReverse {
		return false
	}
	exposed := r.m.newRegion(btl.Memory{Bytes: buf, For: &r.peer.Peer}, true)
	if exposed.native == nil {
		exposed.Close()
		return false
	}
	if k == kindPutByGet {
		r.reversedPuts++
	}
	req := request{kind: k, region: r.region, offset: offset, length: len(buf), key: exposed.native.Key()}
	req.op = r.start(operation{kind: k, buf: buf, offset: offset, exposed: exposed, done: done})
	req.send(r.peer.link)
	return true
}

// Atomic implements btl.Atomicer. An emulated one is atomic against the target's CPU too.
func (r *Remote) Atomic(a btl.Atomic, offset int, old *uint64, done btl.Completion) {
	switch {
	case r.refuse(a.Check(offset, r.size), done):
	case r.atomicer != nil:
		r.atomicer.Atomic(a, offset, old, done)
	default:
		req := request{kind: kindAtomic, region: r.region, offset: offset, atomic: a}
		req.op = r.start(operation{kind: kindAtomic, old: old, done: done})
		req.send(r.peer.link)
	}
}

// Cancel withdraws the emulated operations that would complete done and returns
// their number. They neither complete nor touch their buffers any more, though an
// update may still be applied, whole or in part. Any others must be waited for.
func (r *Remote) Cancel(done btl.Completion) int {
	count := r.peer.link.Cancel(done)
	for id, op := range r.m.ops.All() {
		// An explicit put is pending as its flush. It cannot be withdrawn, because the link may still be reading its data.
		if op.remote == r && op.done == done && op.exposed == nil && (op.kind != 0 || !r.remoteCompletion) {
			r.m.ops.Remove(id)
			count++
		}
	}
	return count
}
