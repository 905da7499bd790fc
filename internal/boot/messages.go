package boot

import (
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// Version changes whenever a program and a gorun from either side of the change cannot work together. That includes
// renaming a message, since its type's name is sent with it.
const Version = 8

// What a rank sends to gorun. A Failure is such a message too, and so is an audit.Report, which an audit.Verdict answers.
type (
	// Hello comes first, and is answered by Welcome.
	Hello struct {
		Version, Rank int
		// Procedures says that the rank has some. It is then asked WhichProgram before it is welcomed.
		Procedures bool
	}
	// Program answers WhichProgram, and goes no further than the agent. It is no part of Hello because a command line and
	// an environment may be longer than what is read from a caller that has not been admitted.
	Program offload.Program
	// Address is answered by Addresses once every rank has sent one.
	Address struct {
		Entry directory.Entry
		// Pid is added by the agent, in whose PID namespace it holds.
		Pid int
	}
	// Finishing is answered by Finished once every rank has sent it or failed.
	Finishing struct{}
	// A Loss says that a transport has lost a peer: a rank or, from the job's size upwards, a worker's shard.
	Loss struct {
		Peer  int
		Cause string
	}
	// Alive answers Probe.
	Alive Probe
	// TroubleSeen precedes the first error of its kind that the application gets.
	TroubleSeen struct{ Trouble Trouble }
	// Description answers Describe.
	Description struct {
		Serial int
		Text   string
		// The agent adds Pid. It also sends a Description that is Pending, with no Text, when it has asked the rank.
		Pid     int
		Pending bool
	}
	// Warning is for the user.
	Warning struct {
		Text string
		// OfHost says that it is about the rank's host.
		OfHost bool
	}
	// A Sample is answered by SampleTaken.
	Sample struct{ Sample trace.Sample }
	// WrappedUp answers WrapUp.
	WrappedUp struct{}
	// Counters precedes a rank's hanging up.
	Counters struct{ Report trace.Stats }
)

// What gorun sends to a rank.
type (
	// WhichProgram asks how the rank was started.
	WhichProgram struct{}
	// Welcome admits the rank, unless Refusal says why not.
	Welcome struct {
		Job     Job
		Refusal string
	}
	// Addresses has the job's directory: the Handle of a segment of Size bytes or, where no memory can be shared, the
	// Table itself.
	Addresses struct {
		Handle []byte
		Size   int
		Table  directory.Table
	}
	// Finished lets the ranks go.
	Finished struct{}
	// A Probe asks the peer that a rank has lost whether it still serves its transports.
	Probe struct{ Reporter, Peer int }
	// Describe asks what the rank is waiting for.
	Describe struct{ Serial int }
	// SampleTaken says that a sample has been written.
	SampleTaken struct{}
	// WrapUp asks for the trace and the profile of a rank that is about to be ended.
	WrapUp struct{}
	// PeerFailed reports a rank's failure in a job that goes on.
	PeerFailed struct {
		Rank  int
		Cause string
	}
)

func init() {
	control.Register(Hello{}, Address{}, Finishing{}, Description{}, Counters{}, Failure{}, Warning{}, Sample{}, WrappedUp{},
		Welcome{}, Addresses{}, Finished{}, Describe{}, PeerFailed{}, SampleTaken{}, WrapUp{},
		Loss{}, Alive{}, TroubleSeen{}, Probe{}, WhichProgram{}, Program{}, audit.Report{}, audit.Verdict{})
}
