package bml

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Remote is a key unpacked for its owner's endpoint, with the way of each operation resolved.
type Remote struct {
	Peer *Peer
	// Region, Base and Size are those of the key.
	Region, Base uint64
	Size         int
	// Kind is that of the memory.
	Kind btl.MemoryKind
	// Mapped is the region itself if it lies in this address space, and otherwise nil.
	Mapped []byte
	// Puts, Gets and Atomics count as native or as emulated. The methods below add to them.
	Puts, Gets, Atomics *trace.Count

	access *amrdma.Remote
}

// Unpack resolves a key for the peer that packed it. Atomics are coherent
// with the owner's CPU: native where the region is mapped, and otherwise emulated.
func (proc *Process) Unpack(owner btl.PeerID, packed []byte) (*Remote, error) {
	key, err := proc.unpackKey(owner, packed)
	if err != nil {
		return nil, err
	}
	p := proc.Peer(owner)
	if err := p.Err(); err != nil {
		return nil, err
	}
	transportKey, ok := key.For(p.index)
	if !ok {
		return nil, fmt.Errorf("memory of %s is %w: %s did not register it", proc.Name(owner), btl.ErrUnreachable, p.Transport.Name)
	}
	resolver := p.Transport.coherent
	if key.Kind != btl.HostMemory && !p.Transport.Caps().Kinds.Has(key.Kind) {
		resolver = p.Transport.Explicit(amrdma.ExplicitOptions{Request: amrdma.CoherentAtomics, NoRegistration: true})
	}
	resolved, err := resolver.Resolve(p.Peer, transportKey)
	if err != nil {
		return nil, err
	}
	access := resolved.(*amrdma.Remote)
	access.Locate(key.DistancesFor(p.index))
	counter := func(op string, how btl.Support) *trace.Count {
		return proc.Issued.To(int(owner), p.Transport.Name, op, how.String())
	}
	put, get, atomics := access.Support()
	r := &Remote{
		Peer: p, Region: key.Region, Base: key.Base, Size: key.Size, Kind: key.Kind, access: access,
		Puts: counter("put", put), Gets: counter("get", get), Atomics: counter("atomic", atomics),
	}
	if key.Kind == btl.HostMemory {
		r.Mapped = access.Mapped()
	}
	return r, nil
}

// Prefetch returns what to do before Unpack, so that Unpack neither waits for the key's owner nor does without its
// answer. It returns nil if there is nothing to do, or if Unpack is going to fail.
func (proc *Process) Prefetch(owner btl.PeerID, packed []byte) optional.Fetch {
	key, err := proc.unpackKey(owner, packed)
	p := proc.Peer(owner)
	if err != nil || p.Err() != nil {
		return nil
	}
	transportKey, _ := key.For(p.index)
	return p.Prefetch(transportKey)
}

// Prefetch is Process.Prefetch for a key of the peer's transport, and so for its Resolve.
func (p *Peer) Prefetch(transportKey []byte) optional.Fetch {
	prefetcher, ok := p.Transport.Module.Module.(optional.Prefetcher)
	if !ok || len(transportKey) <= optional.AugmentedKeyHeader {
		return nil
	}
	return prefetcher.Prefetch(p.Peer, transportKey[optional.AugmentedKeyHeader:])
}

func (proc *Process) unpackKey(owner btl.PeerID, packed []byte) (btl.Key, error) {
	key, err := btl.UnpackKey(packed)
	if err == nil && key.Owner != owner {
		err = fmt.Errorf("%w: %s packed it, not %s", btl.ErrKeyEndpoint, proc.Name(key.Owner), proc.Name(owner))
	}
	return key, err
}

// Support says how each kind of operation travels.
func (r *Remote) Support() (put, get, atomics btl.Support) { return r.access.Support() }

// String describes the region and its table of protocols.
func (r *Remote) String() string { return r.access.String() }

// Put implements btl.Putter.
func (r *Remote) Put(src []byte, offset int, done btl.Completion) {
	r.Puts.Add(1, len(src))
	r.access.Put(src, offset, done)
}

// PutsFrom reports whether Put may be given a buffer on a device, of that kind.
func (r *Remote) PutsFrom(kind btl.MemoryKind, src []byte, offset int) bool {
	return r.access.PutsFrom(kind, src, offset)
}

// GetsInto is like PutsFrom, for Get.
func (r *Remote) GetsInto(kind btl.MemoryKind, dst []byte, offset int) bool {
	return r.access.GetsInto(kind, dst, offset)
}

// Flush implements btl.Putter.
func (r *Remote) Flush(done btl.Completion) { r.access.Flush(done) }

// Get implements btl.Getter.
func (r *Remote) Get(dst []byte, offset int, done btl.Completion) {
	r.Gets.Add(1, len(dst))
	r.access.Get(dst, offset, done)
}

// Atomic implements btl.Atomicer.
func (r *Remote) Atomic(a btl.Atomic, offset int, old *uint64, done btl.Completion) {
	r.Atomics.Add(1, int(a.Width))
	r.access.Atomic(a, offset, old, done)
}

// Cancel withdraws what it can of the operations that would complete done: see amrdma.Remote.Cancel.
func (r *Remote) Cancel(done btl.Completion) int { return r.access.Cancel(done) }

// Close implements btl.Remote. Nothing may use Mapped afterwards.
func (r *Remote) Close() {
	if mapping := r.Retire(); mapping != nil {
		mapping.Unmap()
	}
}

// Retire is Close for when Mapped may still be in use. It returns what will free the mapping's addresses later, or
// nil.
func (r *Remote) Retire() btl.Unmapper {
	mapping := r.access.Unmapper()
	r.access.Close()
	return mapping
}
