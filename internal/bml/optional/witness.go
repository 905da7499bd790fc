package optional

import (
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

// A Witness asks after peers over TCP, on which a peer that is stopped, one that is dead and one that is cut off all
// look different.
type Witness interface {
	// Ask asks a peer whether it runs, unless it has yet to answer the last time. An error says that the peer has ended
	// or is cut off, and that this showed after the time at which it was last known to be alive.
	// Ask may be called during Poll.
	Ask(peer btl.PeerID, alive time.Time) (Testimony, error)
}

// A Testimony is what a Witness has found out since it was last asked.
type Testimony uint8

// The testimonies.
const (
	// Unanswered says that the question is under way, or waits for a peer that is stopped.
	Unanswered Testimony = iota
	// Runs says that an answer has come.
	Runs
	// OutOfReach says that the witness cannot ask, which proves nothing of the peer.
	OutOfReach
)

// A WitnessUser is a module that cannot tell by itself why a peer is silent.
type WitnessUser interface {
	// UseWitness is called before the first Poll, if there is a witness.
	UseWitness(Witness)
}

// A Fallback is an error of Open or Connect that the user should hear of, although the job goes on over another
// transport.
type Fallback struct {
	// Err is btl.ErrUnavailable or btl.ErrUnreachable.
	Err error
	// Reason names no process and no host, so that it is the same wherever the trouble is.
	Reason string
}

func (f *Fallback) Error() string { return f.Err.Error() + ": " + f.Reason }
func (f *Fallback) Unwrap() error { return f.Err }

// A NoConnection is the cause that the witness's transport gives for a peer to which it never got a connection.
type NoConnection struct {
	Reason string
	// Refused says that every one of the peer's addresses refused, as after its end, or behind some firewalls.
	Refused bool
}

func (e *NoConnection) Error() string { return e.Reason }
