package amrdma

import (
	"math"

	"github.com/gorun-hpc/mpi/btl"
)

// An Explicit is a btl.Registrar whose operations always involve the target's CPU.
// So its atomics are atomic against that CPU, and a put that has completed has
// been stored. Its keys and its module's are interchangeable.
type Explicit struct {
	m              *Module
	noRegistration bool
}

// ExplicitOptions adjusts an Explicit.
type ExplicitOptions struct {
	// NoRegistration keeps all memory unregistered with the transport, so that even large transfers go by messages.
	NoRegistration bool
}

// Explicit returns explicit emulation over m's transport.
func (m *Module) Explicit(opts ExplicitOptions) *Explicit {
	return &Explicit{m: m, noRegistration: opts.NoRegistration}
}

// Limits describes what an Explicit accepts.
type Limits struct {
	// MaxPut and MaxGet bound one operation, in bytes.
	MaxPut, MaxGet int
	// PutAlignment and GetAlignment are what offsets and lengths must be multiples of.
	PutAlignment, GetAlignment int
	// PutInOneMessage and GetInOneMessage are the sizes up to which the data shares a message with its header.
	PutInOneMessage, GetInOneMessage int
}

// Limits returns the limits, which follow from the transport's.
func (e *Explicit) Limits() Limits {
	return Limits{
		MaxPut: math.MaxInt, MaxGet: math.MaxInt, PutAlignment: 1, GetAlignment: 1,
		PutInOneMessage: e.m.nativeCaps.MaxMessage - btl.PieceHeader, GetInOneMessage: maxInline,
	}
}

// Register implements btl.Registrar.
func (e *Explicit) Register(mem btl.Memory) (btl.Registration, error) {
	return e.m.register(mem, !e.noRegistration)
}

// Resolve implements btl.Registrar. The result is a *Remote.
func (e *Explicit) Resolve(from btl.Peer, key []byte) (btl.Remote, error) {
	r, err := e.m.emulatedRemote(from.ID, key)
	if err != nil {
		return nil, err
	}
	r.remoteCompletion, r.reversible = true, !e.noRegistration
	return r, nil
}
