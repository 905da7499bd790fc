package amrdma

import (
	"encoding/binary"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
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

	// remoteCompletion makes a put complete only once it has been stored.
	remoteCompletion bool
	// reversible allows a large put to become the target's get, and the other way round.
	reversible bool
	// reversedPuts counts such puts in flight. flushes holds the flushes that wait for them to end.
	reversedPuts int
	flushes      []btl.Completion
}

// Resolve implements btl.Registrar. The result is a *Remote.
func (m *Module) Resolve(from btl.Peer, key []byte) (btl.Remote, error) {
	r, err := m.emulatedRemote(from.ID, key)
	if err != nil {
		return nil, err
	}
	r.reversible = true
	if m.native == nil || len(key) == keyFixed {
		return r, nil
	}
	native, err := m.native.Resolve(from, key[keyFixed:])
	if errors.Is(err, btl.ErrUnreachable) {
		return r, nil
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	r.native = native
	r.putter, _ = native.(btl.Putter)
	r.getter, _ = native.(btl.Getter)
	r.atomicer, _ = native.(btl.Atomicer)
	return r, nil
}

func (m *Module) emulatedRemote(owner btl.PeerID, key []byte) (*Remote, error) {
	if len(key) < keyFixed || int(binary.LittleEndian.Uint64(key[8:])) < 0 {
		return nil, btl.ErrKeyDamaged
	}
	p := m.peer(owner)
	if err := p.link.Err(); err != nil {
		return nil, err
	}
	r := m.remotePool.Get()
	*r = Remote{m: m, peer: p, region: binary.LittleEndian.Uint64(key), size: int(binary.LittleEndian.Uint64(key[8:]))}
	return r, nil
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

// refuse completes done, and reports so, if the operation is invalid or the peer is gone.
func (r *Remote) refuse(invalid error, done btl.Completion) bool {
	err := invalid
	if err == nil {
		err = r.peer.link.Err()
	}
	if err != nil {
		done.Complete(err)
	}
	return err != nil
}

// Put implements btl.Putter.
func (r *Remote) Put(src []byte, offset int, done btl.Completion) {
	switch {
	case r.refuse(btl.CheckRange(offset, len(src), r.size), done):
	case r.putter != nil:
		r.putter.Put(src, offset, done)
	case !r.reverse(kindPutByGet, r.m.nativeCaps.Get, src, offset, done):
		r.putByMessages(src, offset, done)
	}
}

func (r *Remote) putByMessages(src []byte, offset int, done btl.Completion) {
	t := link.Transfer{Class: link.OneSided, Tag: tags.EmulatedPut, ID: r.region, Offset: uint64(offset), Data: src, Followed: true}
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
	case r.putter != nil:
		r.putter.Flush(done)
	case r.reversedPuts > 0:
		r.flushes = append(r.flushes, done)
	default:
		r.flushMessages(done)
	}
}

func (r *Remote) flushMessages(done btl.Completion) {
	if !r.refuse(nil, done) {
		r.peer.link.Stream(link.Transfer{Class: link.OneSided, Tag: tags.EmulatedFlush, ID: r.start(operation{done: done}), Offset: r.region})
	}
}

// Get implements btl.Getter.
func (r *Remote) Get(dst []byte, offset int, done btl.Completion) {
	switch {
	case r.refuse(btl.CheckRange(offset, len(dst), r.size), done):
	case r.getter != nil:
		r.getter.Get(dst, offset, done)
	case !r.reverse(kindGetByPut, r.m.nativeCaps.Put, dst, offset, done):
		r.getByMessages(dst, offset, done)
	}
}

func (r *Remote) getByMessages(dst []byte, offset int, done btl.Completion) {
	req := request{kind: kindGet, region: r.region, offset: offset, length: len(dst)}
	req.op = r.start(operation{kind: kindGet, buf: dst, done: done})
	req.send(r.peer.link)
}

// reverse asks the target to move a large buffer by the opposite native operation, and reports whether it did.
func (r *Remote) reverse(k kind, opposite btl.Support, buf []byte, offset int, done btl.Completion) bool {
	from := r.m.nativeCaps.DirectFrom
	if !r.reversible || opposite != btl.Native || from == 0 || len(buf) < from || r.peer.noReverse {
		return false
	}
	exposed := r.m.newRegion(btl.Memory{Bytes: buf}, true)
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
