package bml

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/raw"
)

// A Region is memory registered with every transport.
type Region struct {
	Memory btl.Memory
	// Key is what peers pass to Unpack.
	Key []byte

	node          *Node
	id            uint64
	registrations []btl.Registration
}

// Register exposes memory to the job.
func (n *Node) Register(mem btl.Memory) (*Region, error) {
	if n.broken != nil {
		return nil, n.broken
	}
	r := &Region{Memory: mem, node: n}
	r.id = n.regions.Add(r)
	key := btl.Key{Owner: n.Self, Kind: mem.Kind, Region: r.id, Base: r.Base(), Size: len(mem.Bytes)}
	for i, t := range n.transports {
		registration, err := t.Register(mem)
		if err != nil {
			r.Close()
			return nil, fmt.Errorf("register memory with %s: %w", t.Name, err)
		}
		r.registrations = append(r.registrations, registration)
		key.Map, key.Keys = key.Map|1<<i, append(key.Keys, registration.Key())
	}
	r.Key = key.Pack()
	return r, nil
}

// Close revokes the region's key. Repeats do nothing.
func (r *Region) Close() {
	r.node.regions.Remove(r.id)
	for _, registration := range r.registrations {
		registration.Close()
	}
	r.registrations = nil
}

// Memory returns the region that a key's Region field names.
func (n *Node) Memory(id uint64) ([]byte, error) {
	if r, ok := n.regions.Get(id); ok {
		return r.Memory.Bytes, nil
	}
	return nil, btl.ErrKeyRevoked
}

// Base returns the address at which the region starts.
func (r *Region) Base() uint64 { return raw.Address(r.Memory.Bytes) }
