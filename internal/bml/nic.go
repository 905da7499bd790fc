package bml

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
)

// NIC returns the most exclusive transport that spans hosts and has atomics of its own, or nil.
func (proc *Process) NIC() *Transport {
	i := slices.IndexFunc(proc.transports, func(t *Transport) bool { return t.Reach == btl.AnyHost && t.Caps().Atomics == btl.Native })
	if i < 0 {
		return nil
	}
	return proc.transports[i]
}

// UnpackAtomics resolves a key to the native atomics of t, even if another transport carries the
// owner's messages or the owner is this process. They need not be atomic against a CPU.
func (proc *Process) UnpackAtomics(t *Transport, owner btl.PeerID, packed []byte) (*amrdma.Remote, error) {
	key, err := proc.unpackKey(owner, packed)
	if err != nil {
		return nil, err
	}
	a, err := parseAddress(proc.AddressOf(owner))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", proc.Name(owner), err)
	}
	i := a.index(t.Name)
	if transportKey, ok := key.For(i); ok {
		resolved, err := t.Resolve(a.peer(i), transportKey)
		if err != nil {
			return nil, err
		}
		r := resolved.(*amrdma.Remote)
		if _, _, atomics := r.Support(); atomics == btl.Native {
			return r, nil
		}
		r.Close()
	}
	return nil, fmt.Errorf("memory of %s is %w by the atomics of %s", proc.Name(owner), btl.ErrUnreachable, t.Name)
}
