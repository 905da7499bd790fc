package amrdma

import (
	"cmp"
	"math"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// An Explicit is a btl.Registrar whose operations have the abilities that its caller has requested. It uses the
// transport's own operations where they have those, and messages elsewhere. Its keys and its module's are interchangeable.
type Explicit struct {
	m    *Module
	opts ExplicitOptions
	// open holds the registrations for Close. It is nil from then on.
	open *pool.Table[*explicitRegistration]
}

// ExplicitOptions adjusts an Explicit.
type ExplicitOptions struct {
	// Request has the abilities that the caller needs. Zero stands for all of them.
	Request Abilities
	// NoRegistration keeps all memory unregistered with the transport, so that even large transfers go by messages.
	NoRegistration bool
}

// Abilities is a set of promises that btl.Putter, btl.Getter and btl.Atomicer do not make.
type Abilities uint8

// The abilities.
const (
	// RemoteCompletion makes a put complete only once it has been stored. A native put is followed by a flush for that.
	RemoteCompletion Abilities = 1 << iota
	// CoherentAtomics are atomic against the target's CPU. Native ones are only on memory that this process maps.
	CoherentAtomics
	// TargetCPU has the target's CPU begin every operation, so that none is native. The target may still move a large
	// buffer by its own get or put.
	TargetCPU
)

// Explicit returns explicit emulation over m's transport.
func (m *Module) Explicit(opts ExplicitOptions) *Explicit {
	opts.Request = cmp.Or(opts.Request, RemoteCompletion|CoherentAtomics|TargetCPU)
	return &Explicit{m: m, opts: opts, open: new(pool.Table[*explicitRegistration])}
}

func (e *Explicit) native() bool { return !e.opts.NoRegistration && e.opts.Request&TargetCPU == 0 }

// Limits describes the operations of an Explicit.
type Limits struct {
	// Put and Get say how those are done at best.
	Put, Get btl.Support
	// MaxPut and MaxGet bound one operation that is done in that way, in bytes. PutAlignment and GetAlignment are what its
	// offset, length and buffer's address must be multiples of. Any other operation still succeeds, by messages.
	MaxPut, MaxGet             int
	PutAlignment, GetAlignment int
	// PutInOneMessage and GetInOneMessage are the sizes up to which emulated data shares a message with its header.
	PutInOneMessage, GetInOneMessage int
}

// Limits returns the limits, which follow from the transport's and from the options.
func (e *Explicit) Limits() Limits {
	caps := e.m.links.Endpoints.Caps
	l := Limits{
		Put: btl.Emulated, Get: btl.Emulated, MaxPut: math.MaxInt, MaxGet: math.MaxInt, PutAlignment: 1, GetAlignment: 1,
		PutInOneMessage: caps.MaxMessage - btl.PieceHeader, GetInOneMessage: protocols.MaxShortGet,
	}
	if e.native() && caps.Put == btl.Native {
		l.Put, l.MaxPut, l.PutAlignment = btl.Native, cmp.Or(caps.MaxPut, math.MaxInt), max(caps.PutAlignment, 1)
	}
	if e.native() && caps.Get == btl.Native {
		l.Get, l.MaxGet, l.GetAlignment = btl.Native, cmp.Or(caps.MaxGet, math.MaxInt), max(caps.GetAlignment, 1)
	}
	return l
}

// Register implements btl.Registrar. The result is a btl.Revoker.
func (e *Explicit) Register(mem btl.Memory) (btl.Registration, error) {
	if e.open == nil {
		return nil, btl.ErrClosed
	}
	if err := e.m.checkKind(mem, !e.opts.NoRegistration); err != nil {
		return nil, err
	}
	r := &explicitRegistration{open: e.open, region: e.m.newRegion(mem, !e.opts.NoRegistration)}
	r.id, r.key = e.open.Add(r), slices.Clone(r.region.key)
	return r, nil
}

// Resolve implements btl.Registrar. The result is a *Remote.
func (e *Explicit) Resolve(from btl.Peer, key []byte) (btl.Remote, error) {
	if e.open == nil {
		return nil, btl.ErrClosed
	}
	r, err := e.m.resolve(from, key, e.native(), !e.opts.NoRegistration)
	if err != nil {
		return nil, err
	}
	r.explicit, r.remoteCompletion = e, e.opts.Request&RemoteCompletion != 0
	if e.opts.Request&CoherentAtomics != 0 && r.Mapped() == nil {
		r.atomicer = nil
	}
	return r, nil
}

// Close revokes e's registrations, and completes when all those revocations have. Operations that are under way go on,
// but later ones fail with btl.ErrClosed, as Register and Resolve do. The caller still closes its Remotes.
// The module stays open. Repeats complete at once.
func (e *Explicit) Close(done btl.Completion) {
	open, all := e.open, &revocations{pending: 1, done: done}
	if open != nil {
		e.open = nil
		for _, r := range open.All() {
			all.pending++
			r.Revoke(all)
		}
	}
	all.Complete(nil)
}

// revocations completes done after the last of several, with the first error.
type revocations struct {
	pending int
	err     error
	done    btl.Completion
}

func (r *revocations) Complete(err error) {
	r.err = cmp.Or(r.err, err)
	if r.pending--; r.pending == 0 {
		r.done.Complete(r.err)
	}
}

// An explicitRegistration may be closed after its Explicit, by when its region has been reused, key and all.
type explicitRegistration struct {
	open *pool.Table[*explicitRegistration]
	id   uint64
	key  []byte
	// region is nil once it has been revoked.
	region *region
}

func (r *explicitRegistration) Key() []byte { return r.key }

func (r *explicitRegistration) Close() { r.Revoke(nil) }

func (r *explicitRegistration) Revoke(done btl.Completion) {
	region := r.region
	r.region = nil
	r.open.Remove(r.id)
	if region != nil {
		region.Revoke(done)
	} else if done != nil {
		done.Complete(nil)
	}
}
