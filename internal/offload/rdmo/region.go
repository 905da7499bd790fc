package rdmo

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/direct"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/shm"
)

// memory is a host's region, mapped or behind a transport.
type memory interface {
	btl.Putter
	btl.Getter
	btl.Atomicer
}

type region struct {
	p      *plugin
	client *client
	handle uint64
	base   uint64
	size   int

	memory memory
	// mapped is the region in this address space, or nil. remote is nil if the handle gave that mapping.
	mapped []byte
	remote *bml.Remote

	// users counts the operations in flight, which a deregistration waits for.
	users int
	// closed, once set, answers the deregistration.
	closed func(error)
}

func (p *plugin) register(c *client, cmd *wire.Command) (uint64, error) {
	key, err := btl.UnpackKey(cmd.Key)
	if err != nil {
		return 0, err
	}
	if key.Base != cmd.Base || uint64(key.Size) != cmd.Length {
		return 0, fmt.Errorf("%w: the key is for %d bytes at %#x", btl.ErrRange, key.Size, key.Base)
	}
	r := &region{p: p, client: c, base: key.Base, size: key.Size}
	if host := p.Node.Peer(c.host); key.Owner == c.host && c.host != p.Node.Self && host.Host == p.Node.Host {
		r.mapped, _ = shm.Import(cmd.Handle, r.size) // without a usable handle, the key serves
	}
	if r.mapped != nil {
		r.memory = direct.Region(r.mapped)
	} else {
		if r.remote, err = p.Node.Unpack(c.host, cmd.Key); err != nil {
			return 0, err
		}
		r.memory, r.mapped = r.remote, r.remote.Mapped
	}
	r.handle = p.regions.Add(r)
	return r.handle, nil
}

// region finds one of a client's regions. One being deregistered still serves the requests that had queued up.
func (p *plugin) region(c *client, handle uint64, queued bool) (*region, error) {
	r, ok := p.regions.Get(handle)
	if !ok || r.client != c || (r.closed != nil && !queued) {
		return nil, wire.ErrUnknownRegion
	}
	return r, nil
}

// offset turns n bytes at a host address into an offset, if they lie within the region.
func (r *region) offset(address uint64, n int) (int, error) {
	if address < r.base || address-r.base > uint64(r.size) {
		return 0, fmt.Errorf("%w: address %#x is outside the region", btl.ErrRange, address)
	}
	return int(address - r.base), btl.CheckRange(int(address-r.base), n, r.size)
}

func (r *region) deregister(done func(error)) {
	r.closed = done
	r.p.closing = append(r.p.closing, r)
}

// finishClosing frees the regions whose last operation has ended, and reports whether there were any.
func (p *plugin) finishClosing() bool {
	i := slices.IndexFunc(p.closing, func(r *region) bool { return r.users == 0 })
	if i < 0 {
		return false
	}
	r := p.closing[i]
	p.closing = slices.Delete(p.closing, i, i+1)
	p.regions.Remove(r.handle)
	for key, l := range p.logs {
		if l.pointer == r || l.data == r {
			delete(p.logs, key)
			l.close()
		}
	}
	for _, s := range p.sessions {
		if s.full == r {
			s.full = nil
			s.resume()
		}
	}
	if r.remote != nil {
		r.remote.Close()
	} else {
		shm.Unmap(r.mapped)
	}
	r.closed(nil)
	return true
}
