package amrdma_test

import (
	"encoding/binary"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// abilities says which operations a partial transport does natively.
type abilities struct{ put, get, atomics bool }

// A fabric gives the modules of a real transport native access to each other's
// memory, which they can have because they share a process. Like a NIC, it
// completes operations later, in Poll.
type fabric struct {
	abilities
	// unreachable makes every Resolve fail, as when the kernel denies access.
	unreachable bool
	// limit and alignment apply to native puts and gets.
	limit, alignment int

	mu      sync.Mutex
	regions pool.Table[[]byte]
	// These count the native operations.
	puts, flushes, gets, atomicOps int
}

const directFrom = 8 << 10

func (f *fabric) over(carrier btl.Factory) btl.Factory {
	return btl.Factory{Name: "partial", Open: func(cfg btl.Config) (btl.Module, error) {
		m, err := carrier.Open(cfg)
		return &partial{Module: m, fabric: f, wake: cfg.Wake}, err
	}}
}

type partial struct {
	btl.Module
	*fabric
	wake    func()
	pending []func()
}

func (p *partial) Caps() btl.Caps {
	native := map[bool]btl.Support{true: btl.Native}
	return btl.Caps{
		MaxMessage: btl.MinMessage, DirectFrom: directFrom, Put: native[p.put], Get: native[p.get], Atomics: native[p.atomics],
		MaxPut: p.limit, MaxGet: p.limit, PutAlignment: p.alignment, GetAlignment: p.alignment,
	}
}

func (p *partial) later(count *int, op func()) {
	*count++
	p.pending = append(p.pending, op)
	p.wake()
}

func (p *partial) Poll() int {
	ops := p.pending
	p.pending = nil
	for _, op := range ops {
		op()
	}
	return len(ops) + p.Module.Poll()
}

func (p *partial) Arm() bool { return len(p.pending) == 0 && p.Module.Arm() }

type registration struct {
	*fabric
	id uint64
}

func (p *partial) Register(mem btl.Memory) (btl.Registration, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return registration{p.fabric, p.regions.Add(mem.Bytes)}, nil
}

func (r registration) Key() []byte { return binary.LittleEndian.AppendUint64(nil, r.id) }

func (r registration) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.regions.Remove(r.id)
}

type (
	remote struct {
		p  *partial
		id uint64
	}
	putter   remote
	getter   remote
	atomicer remote
)

func (remote) Close() {}

// access looks the memory up when the operation is executed, as a NIC does.
func (r remote) access(count *int, done btl.Completion, op func(direct.Region, btl.Completion)) {
	r.p.later(count, func() {
		err := btl.ErrKeyRevoked
		r.p.mu.Lock()
		if memory, ok := r.p.regions.Get(r.id); ok {
			op(memory, progress.CompletionFunc(func(result error) { err = result }))
		}
		r.p.mu.Unlock()
		done.Complete(err)
	})
}

func (f *fabric) check(buf []byte, offset int) {
	if f.limit > 0 && len(buf) > f.limit || (int(raw.Address(buf))|len(buf)|offset)%max(f.alignment, 1) != 0 {
		panic("a native operation beyond the transport's limits")
	}
}

func (r putter) Put(src []byte, offset int, done btl.Completion) {
	r.p.check(src, offset)
	remote(r).access(&r.p.puts, done, func(m direct.Region, done btl.Completion) { m.Put(src, offset, done) })
}

func (r putter) Flush(done btl.Completion) { remote(r).access(&r.p.flushes, done, direct.Region.Flush) }

func (r getter) Get(dst []byte, offset int, done btl.Completion) {
	r.p.check(dst, offset)
	remote(r).access(&r.p.gets, done, func(m direct.Region, done btl.Completion) { m.Get(dst, offset, done) })
}

func (r atomicer) Atomic(a btl.Atomic, offset int, old *uint64, done btl.Completion) {
	remote(r).access(&r.p.atomicOps, done, func(m direct.Region, done btl.Completion) { m.Atomic(a, offset, old, done) })
}

func (p *partial) Resolve(_ btl.Peer, key []byte) (btl.Remote, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(key) != 8 {
		return nil, btl.ErrKeyDamaged
	}
	r := remote{p, binary.LittleEndian.Uint64(key)}
	if _, ok := p.regions.Get(r.id); !ok {
		return nil, btl.ErrKeyRevoked
	}
	put, get, atomics := putter(r), getter(r), atomicer(r)
	// Abilities are interfaces, so each combination is a type of its own.
	combined := map[abilities]btl.Remote{
		{put: true}: struct {
			remote
			putter
		}{r, put},
		{get: true}: struct {
			remote
			getter
		}{r, get},
		{atomics: true}: struct {
			remote
			atomicer
		}{r, atomics},
		{put: true, get: true}: struct {
			remote
			putter
			getter
		}{r, put, get},
		{put: true, atomics: true}: struct {
			remote
			putter
			atomicer
		}{r, put, atomics},
		{get: true, atomics: true}: struct {
			remote
			getter
			atomicer
		}{r, get, atomics},
		{put: true, get: true, atomics: true}: struct {
			remote
			putter
			getter
			atomicer
		}{r, put, get, atomics},
	}[p.abilities]
	if combined == nil || p.unreachable {
		return nil, btl.ErrUnreachable
	}
	return combined, nil
}
