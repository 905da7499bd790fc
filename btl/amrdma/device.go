package amrdma

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/relay"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A put to a device's memory is copied there by the handler of each piece. So it has been stored before the next message
// is looked at, as in host memory, and a flood waits in the transport. It never waits for a buffer of the pool either,
// which lets origins hold theirs until the data has left.

// onDevice is the state of a region that lies on a device.
type onDevice struct {
	kind btl.MemoryKind
	// pool is nil if only the transport can reach the memory.
	pool *stage.Pool
	// arriving has the pieces that the transport is reading, at most one from each peer.
	arriving map[btl.Piece]*pool.Buffer
	// lost says why a peer's put was not stored. It is never forgotten, because the rank and a worker inside it are one
	// peer, and either could take the other's report.
	lost map[btl.PeerID]error
	gets map[*deviceGet]struct{}
}

// checkKind fails for a device's memory that can be neither staged nor reached natively.
func (m *Module) checkKind(mem btl.Memory, natively bool) error {
	if mem.Kind == btl.HostMemory || natively && m.nativeCaps.Kinds.Has(mem.Kind) || relay.PoolOf(m, mem.Bytes) != nil {
		return nil
	}
	return mem.Kind.Check()
}

func (m *Module) newOnDevice(mem btl.Memory) *onDevice {
	return &onDevice{
		kind: mem.Kind, pool: relay.PoolOf(m, mem.Bytes),
		arriving: map[btl.Piece]*pool.Buffer{}, lost: map[btl.PeerID]error{}, gets: map[*deviceGet]struct{}{},
	}
}

// reaches reports whether the transport's own put or get may have n bytes of a region as its local buffer.
func (m *Module) reaches(r *region, n int) bool {
	return r.device == nil || m.nativeCaps.Kinds.Has(r.device.kind) && n > m.nativeCaps.ShortPut
}

// PutsFrom reports whether Put may be given src, which is a device's memory of that kind.
func (r *Remote) PutsFrom(kind btl.MemoryKind, src []byte, offset int) bool {
	caps := &r.m.nativeCaps
	return caps.Kinds.Has(kind) && r.putter != nil && r.table().Put.For(len(src)) == protocols.Put && aligned(caps.PutAlignment, src, offset)
}

// GetsInto reports whether Get may be given dst, which is a device's memory of that kind.
func (r *Remote) GetsInto(kind btl.MemoryKind, dst []byte, offset int) bool {
	caps := &r.m.nativeCaps
	return caps.Kinds.Has(kind) && r.table().Get.For(len(dst)) == protocols.Get && aligned(caps.GetAlignment, dst, offset)
}

func (d *onDevice) copy(dst, src []byte) error {
	if d.pool == nil {
		return d.kind.Check()
	}
	return d.pool.CopyNow(dst, src)
}

func (d *onDevice) place(p btl.Piece) []byte {
	if d.arriving[p] == nil {
		d.arriving[p] = pool.NewBuffer(p.Size)
	}
	return d.arriving[p].Bytes
}

// placed copies a piece to dst, or drops it if that is nil.
func (d *onDevice) placed(p btl.Piece, dst []byte) {
	arrived := d.arriving[p]
	if arrived == nil {
		return
	}
	delete(d.arriving, p)
	defer arrived.Free()
	if dst != nil {
		if err := d.copy(dst, arrived.Bytes); err != nil {
			d.lost[p.From] = err
		}
	}
}

// serveDeviceGet answers a get of data, which lies in r.
func (r *region) serveDeviceGet(p *peer, req *request, data []byte) {
	d, l := r.device, p.link
	if len(data) > protocols.MaxShortGet && d.pool != nil {
		g := &deviceGet{region: r, link: l, op: req.op, to: req.distances}
		r.holds++
		d.gets[g] = struct{}{}
		g.StartFor(p.ID, d.pool, stage.Out, data, g)
		return
	}
	short := pool.NewBuffer(min(len(data), protocols.MaxShortGet))
	defer short.Free()
	if err := d.copy(short.Bytes, data); err != nil {
		reply(l, req.op, err, 0, nil)
	} else {
		reply(l, req.op, nil, 0, short.Bytes)
	}
}

// stopGets cuts short the gets still being served.
func (d *onDevice) stopGets() {
	for g := range d.gets {
		g.Stop(btl.ErrKeyRevoked)
	}
}

// A deviceGet is a large get on its way out of a device. It holds its region until the last copy has ended.
type deviceGet struct {
	relay.Relay
	region *region
	link   *link.Link
	op     uint64
	to     btl.Distances
}

func (g *deviceGet) Move(piece []byte, at int, done btl.Completion) {
	g.link.Stream(link.Transfer{Class: link.OneSided, Tag: tags.EmulatedGetData, ID: g.op, Offset: uint64(at), Data: piece, To: g.to, Done: done})
}

func (g *deviceGet) Withdraw(done btl.Completion) bool { return g.link.Cancel(done) > 0 }

func (g *deviceGet) Done(err error) {
	if err != nil { // data that has gone out whole is its own reply
		reply(g.link, g.op, err, 0, nil)
	}
	delete(g.region.device.gets, g)
	g.region.release(nil)
}
