package pml

import (
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
)

// This file chooses how a rendezvous reaches a device's memory. Only a native get or put may be given its address.

// stagingFor returns nil for host memory.
func (l *Layer) stagingFor(buf []byte) *staging {
	if pool, kind := l.process.Staging.For(buf); pool != nil {
		return &staging{pool: pool, kind: kind}
	}
	return nil
}

func (s *staging) table(p *peer) *protocols.Table {
	return p.link.Table(protocols.Memory{Kind: s.kind})
}

// keyForGet returns the key for the RTS of a send from a device, or nil.
func (r *Request) keyForGet(p *peer) []byte {
	if s := r.staging; s.err != nil || s.table(p).Rendezvous.For(r.size) != protocols.Get {
		return nil
	}
	return r.registerDevice(p, r.buf)
}

// registerDevice is register for a device's memory, whose key is of use only if the transport itself has taken it.
func (r *Request) registerDevice(p *peer, buf []byte) []byte {
	registered, err := p.link.Transport.Register(btl.Memory{Bytes: buf, Kind: r.staging.kind, For: &p.link.Peer})
	if err != nil {
		return nil
	}
	if len(registered.Key()) <= optional.AugmentedKeyHeader {
		registered.Close()
		return nil
	}
	r.registered = registered
	return registered.Key()
}

// fetchToDevice is the rest of fetch for a device's memory.
func (r *Request) fetchToDevice(p *peer, key []byte) {
	s := r.staging
	if r.partOf != nil { // which is for receiveInPlace
		if key := r.registerDevice(p, r.buf); key != nil {
			r.askForData(key)
		} else {
			s.missed = true
			r.end(nil)
		}
		return
	}
	table := s.table(p)
	if table.Rendezvous.For(r.length) == protocols.Get && r.resolveRemote(p, protocols.Get, key) && r.remote.GetsInto(s.kind, r.buf[:r.length], 0) {
		r.get()
		return
	}
	s.request, r.busy = r, true
	s.message = &Incoming{layer: r.layer, origin: origin{r.peer, r.remoteID}, size: r.size, key: slices.Clone(key), staged: true}
	if table.Fallback.For(r.length) == protocols.Put {
		s.receiveInPlace()
	} else {
		s.start(1)
	}
}

// transmitFromDevice is the rest of transmit for a device's memory.
func (r *Request) transmitFromDevice(p *peer, c *control, messages int) {
	s := r.staging
	s.request, s.to = r, c.distances
	if r.resolveRemote(p, protocols.Put, c.key) {
		r.remote.Locate(c.distances)
		if s.err == nil && s.table(p).Fallback.For(r.length) == protocols.Put && r.remote.PutsFrom(s.kind, r.buf[:r.length], 0) {
			p.sent[protocols.Put].Add(messages, r.length)
			s.sendInPlace()
			return
		}
	}
	s.start(messages)
}

func (r *Request) countStaged(op string, messages int) {
	transport := r.layer.connected(r.peer).link.TransportName()
	r.layer.process.Issued.To(int(r.peer), transport, op, protocols.Staged.String()).Add(messages, r.length)
}
