package bml

import (
	"cmp"
	"fmt"
	"os"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/topo"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A Region is memory registered with every transport.
type Region struct {
	Memory btl.Memory
	// Key is what peers pass to Unpack.
	Key []byte

	process       *Process
	id            uint64
	registrations []btl.Registration
	handle        []byte
	// After Close, revoking counts the transports that have yet to release the memory, and waiters holds the callbacks
	// of Revoke.
	revoking int
	waiters  []func(error)
	inUse    error
}

// Register exposes memory to the job. A device's memory is staged for the transports that lack its kind.
func (proc *Process) Register(mem btl.Memory) (*Region, error) {
	if proc.broken != nil {
		return nil, proc.broken
	}
	r := &Region{Memory: mem, process: proc}
	r.id = proc.regions.Add(r)
	place := placeOf(mem)
	key := btl.Key{Owner: proc.Self, Kind: mem.Kind, Device: place.Device(), Region: r.id, Base: r.Base(), Size: len(mem.Bytes)}
	for i, t := range proc.transports {
		registration, err := t.Register(mem)
		if err != nil {
			r.Close()
			return nil, fmt.Errorf("register memory with %s: %w", t.Name, err)
		}
		r.registrations = append(r.registrations, registration)
		key.Map, key.Keys = key.Map|1<<i, append(key.Keys, registration.Key())
		key.Distances = append(key.Distances, link.SetOf(t.Module).Devices.From(place))
	}
	r.Key = key.Pack()
	return r, nil
}

func placeOf(mem btl.Memory) topo.Place {
	if d, _ := device.Of(mem.Bytes); d != nil {
		return topo.This().OnPCI(d.PCIAddress())
	}
	return topo.This().Memory(mem.Bytes)
}

// Handle returns what shm.Import needs in order to map the region, whatever the transports. It is nil if the memory
// cannot be shared, and valid until Close.
func (r *Region) Handle() []byte {
	if r.handle == nil && r.registrations != nil {
		r.handle = r.process.Export(r.Memory.File)
	}
	return r.handle
}

// Export is shm.Export, without a socket if the peers are goroutines of this process.
func (proc *Process) Export(f *os.File) []byte {
	if proc.InProcess {
		return shm.ExportInProcess(f)
	}
	return shm.Export(f)
}

// Close revokes the region's key. A peer that is in mid-access may still finish. Repeats do nothing.
func (r *Region) Close() {
	r.process.regions.Remove(r.id)
	shm.Unexport(r.handle)
	r.handle = nil
	registrations := r.registrations
	r.registrations, r.revoking = nil, r.revoking+len(registrations)
	for _, registration := range registrations {
		registration.(btl.Revoker).Revoke(progress.CompletionFunc(r.revoked))
	}
}

// Revoke is Close, and then calls done: with nil once no peer can touch the memory, or
// else with btl.ErrMemoryInUse, within amrdma.RevokeTimeout. It may follow Close, or itself.
func (r *Region) Revoke(done func(error)) {
	r.Close()
	if r.revoking == 0 {
		done(r.inUse)
	} else {
		r.waiters = append(r.waiters, done)
	}
}

func (r *Region) revoked(err error) {
	r.inUse = cmp.Or(r.inUse, err)
	r.revoking--
	if r.revoking > 0 {
		return
	}
	for _, done := range r.waiters {
		done(r.inUse)
	}
	r.waiters = nil
}

// Memory returns the region that a key's Region field names. It fails unless the CPU may touch that.
func (proc *Process) Memory(id uint64) ([]byte, error) {
	if r, ok := proc.regions.Get(id); ok {
		return r.Memory.Bytes, r.Memory.Kind.Check()
	}
	return nil, btl.ErrKeyRevoked
}

// Base returns the address at which the region starts.
func (r *Region) Base() uint64 { return raw.Address(r.Memory.Bytes) }
