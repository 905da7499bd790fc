package bml

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Remote is a key unpacked for its owner's endpoint, with its lanes resolved.
type Remote struct {
	Peer *Peer
	// Region, Base and Size are those of the key.
	Region, Base uint64
	Size         int
	// Mapped is the region itself if it lies in this address space, and otherwise nil.
	Mapped []byte
	// Puts, Gets and Atomics count by lane. The methods below add to them.
	Puts, Gets, Atomics *trace.Count

	data, atomics *amrdma.Remote
	// software is the atomics lane when that differs from the data lane.
	software *amrdma.Remote
	process  *Process
}

// Unpack resolves a key for the peer that packed it. The atomics lane is coherent
// with the owner's CPU: native where the region is mapped, and otherwise software.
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
	data, err := p.Transport.Resolve(p.Peer, transportKey)
	if err != nil {
		return nil, err
	}
	r := &Remote{Peer: p, Region: key.Region, Base: key.Base, Size: key.Size, data: data.(*amrdma.Remote), process: proc}
	r.Mapped = r.data.Mapped()
	put, get, atomics := r.data.Support()
	r.Puts, r.Gets = r.counter("put", put), r.counter("get", get)
	r.useAtomics(r.data)
	if atomics == btl.Native && r.Mapped == nil {
		software, err := p.Transport.cpu.Resolve(p.Peer, transportKey)
		if err != nil {
			data.Close()
			return nil, err
		}
		r.software = software.(*amrdma.Remote)
		r.useAtomics(r.software)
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

func (r *Remote) counter(op string, how btl.Support) *trace.Count {
	return r.process.Issued.To(int(r.Peer.ID), r.Peer.Transport.Name, op, how.String())
}

func (r *Remote) useAtomics(lane *amrdma.Remote) {
	_, _, how := lane.Support()
	r.atomics, r.Atomics = lane, r.counter("atomic", how)
}

// Lanes says how each kind of operation travels.
func (r *Remote) Lanes() (put, get, atomics btl.Support) {
	put, get, _ = r.data.Support()
	_, _, atomics = r.atomics.Support()
	return put, get, atomics
}

// Put implements btl.Putter.
func (r *Remote) Put(src []byte, offset int, done btl.Completion) {
	r.Puts.Add(1, len(src))
	r.data.Put(src, offset, done)
}

// Flush implements btl.Putter.
func (r *Remote) Flush(done btl.Completion) { r.data.Flush(done) }

// Get implements btl.Getter.
func (r *Remote) Get(dst []byte, offset int, done btl.Completion) {
	r.Gets.Add(1, len(dst))
	r.data.Get(dst, offset, done)
}

// Atomic implements btl.Atomicer.
func (r *Remote) Atomic(a btl.Atomic, offset int, old *uint64, done btl.Completion) {
	r.Atomics.Add(1, int(a.Width))
	r.atomics.Atomic(a, offset, old, done)
}

// Cancel withdraws what it can of the operations that would complete done: see amrdma.Remote.Cancel.
func (r *Remote) Cancel(done btl.Completion) int {
	if r.software != nil {
		return r.data.Cancel(done) + r.software.Cancel(done)
	}
	return r.data.Cancel(done)
}

// Close implements btl.Remote. Nothing may use Mapped afterwards.
func (r *Remote) Close() {
	if mapping := r.Retire(); mapping != nil {
		mapping.Unmap()
	}
}

// Retire is Close for when Mapped may still be in use. It returns what will free the mapping's addresses later, or
// nil.
func (r *Remote) Retire() btl.Unmapper {
	mapping := r.data.Unmapper()
	r.data.Close()
	if r.software != nil {
		r.software.Close()
	}
	return mapping
}
