package rdmo

import (
	"slices"

	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
)

type region struct {
	worker.Memory
	client *client
	handle uint64
	// part is nil unless the memory is the worker's own.
	part *part

	// users counts the operations in flight, which a deregistration waits for.
	users int
	// closed, once set, answers the deregistration that arrived at closedAt.
	closed   func(error)
	closedAt uint64
}

func (p *plugin) register(c *client, cmd *wire.Command) (uint64, error) {
	memory, err := p.Import(c.peer, cmd.Base, cmd.Length, cmd.Key, cmd.Handle)
	if err != nil {
		return 0, err
	}
	r := &region{Memory: memory, client: c}
	r.handle = p.regions.Add(r)
	c.regions++
	return r.handle, nil
}

// region finds one of a client's regions. A region that is being deregistered still serves the requests that arrived
// before that.
func (p *plugin) region(c *client, handle, arrival uint64) (*region, error) {
	r, ok := p.regions.Get(handle)
	if !ok || r.client != c || (r.closed != nil && arrival > r.closedAt) {
		return nil, wire.ErrUnknownRegion
	}
	return r, nil
}

func (p *plugin) deregister(r *region, done func(error)) {
	r.closed, r.closedAt = done, p.clock
	p.closing = append(p.closing, r)
}

func (p *plugin) deregisterAll(c *client, each func(inUse error)) {
	for _, r := range p.regions.All() {
		if r.client == c && r.closed == nil {
			p.deregister(r, each)
		}
	}
}

// needed reports whether an operation uses a closing region, or an earlier request that may name it is queued. A
// request that waits for room does not count, because only the client could make room, and it is waiting for the
// deregistration.
func (p *plugin) needed(r *region) bool {
	if r.users > 0 {
		return true
	}
	for _, s := range p.sessions {
		if s.client == r.client.id && s.queue.Len() > 0 && !s.wantsRoom && s.queue.Front().arrival <= r.closedAt {
			return true
		}
	}
	return false
}

// finishClosing frees a region that is no longer needed, and reports whether there was one.
func (p *plugin) finishClosing() bool {
	i := slices.IndexFunc(p.closing, func(r *region) bool { return !p.needed(r) })
	if i < 0 {
		return false
	}
	r := p.closing[i]
	c := r.client
	p.closing = slices.Delete(p.closing, i, i+1)
	p.regions.Remove(r.handle)
	for address, l := range c.logs {
		if l.pointer == r || l.data == r {
			delete(c.logs, address)
			l.close()
		}
	}
	for _, s := range p.sessions {
		if s.counted == r {
			if s.dropped > 0 { // the count goes with the session, and the next flush must not succeed
				s.refuse(wire.PackedAppend, wire.ErrUnknownRegion)
			}
			s.counted, s.full = nil, false
			s.resume()
		}
	}
	if r.part != nil {
		p.free(r)
		r.closed(nil)
	} else {
		r.closed(r.Close())
	}
	c.regions--
	p.finishDestroying(c)
	return true
}
