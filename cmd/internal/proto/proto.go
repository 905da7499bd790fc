// Package proto defines the messages between gorun and its agents, which travel over internal/boot/control. Both are
// built from the same source, so only Ready carries a version.
package proto

import (
	"time"

	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// The first arguments that make gorun one of its own helpers.
const (
	ModeAgent  = "agent"
	ModeKeeper = "agent-keeper"
	ModeWorker = "dpu-worker"
)

// Version changes with the messages below.
const Version = 10

// Worker stands in place of a rank's number in the DPU worker's output.
const Worker = -1

// NoInput stands in place of the rank that gets standard input, if none does.
const NoInput = -1

// A Stream is standard output or standard error.
type Stream int

// The streams.
const (
	Stdout Stream = iota
	Stderr
	Streams
)

// A Program tells an agent how to find an executable.
type Program struct {
	// Name is what the user typed.
	Name string
	// Search has the agent try Name in its PATH first.
	Search bool
	// Path is where gorun's host has the file, if it does.
	Path string
	// Sum identifies the content that gorun can send. If it is empty, Path is used as it is.
	Sum string
	// Package says that gorun has built it, and so can build it for another platform.
	Package bool
}

// An App is a program with what it is started with.
type App struct {
	Program Program
	Args    []string
	// Env holds NAME=VALUE pairs to put over the agent's environment.
	Env []string
	Dir string
	// DirRequired makes a missing Dir an error. Otherwise the agent's own is used.
	DirRequired bool
	// SendCoverage has the agent stand in for the CoverDir in Env, which is on another host.
	SendCoverage bool
}

// A Rank is one process to start. App indexes Plan.Apps.
type Rank struct{ Rank, App int }

// Setting up: Ready, Plan, then Want and its Chunks for each file that the agent
// lacks, Prepared or ExitError, and Start.
type (
	// Ready is the agent's greeting.
	Ready struct {
		Version int
		Room    Room
	}
	// KeepAlive has the agent end its ranks if gorun is silent for Timeout.
	KeepAlive struct{ Timeout time.Duration }
	// A Plan is one host's part of the job.
	Plan struct {
		Host      string
		Index     int
		MultiHost bool
		Size      int
		Secret    [32]byte
		Apps      []App
		Ranks     []Rank
		Bind      Binding
		// InputRank is the rank that gets gorun's standard input, or NoInput.
		InputRank int
		// DPU is the user's choice of worker. Empty means auto.
		DPU string
		// LocalWorker has the agent start a worker's process.
		LocalWorker bool
		// DPUSecret admits the agent to the service, if DPU is an address.
		DPUSecret []byte
		// WorkerProgram is a gorun built with the job's transports, if the agent is not.
		WorkerProgram *Program
		// DPUProgram is the file that the setting of that name gives, if DPU is an address.
		DPUProgram *Program
		// CacheDir replaces the host's default place for shipped files.
		CacheDir string
		// Inspect says what the ranks and the worker are to record.
		Inspect trace.Wants
	}
	// Want asks for a file. It may also follow Built.
	Want struct{ Sum string }
	// A Chunk is the next part of the wanted file. An empty one ends it.
	Chunk struct{ Data []byte }
	// Prepared says that the agent has all that it needs.
	Prepared struct{}
	// A Clock from gorun asks for one with the agent's trace.Now.
	Clock struct{ Now int64 }
	// Start starts the ranks.
	Start struct {
		// Ignored names the signals that gorun was started to ignore, and the ranks therefore are too.
		Ignored []string
		// InputFD, unless it is 0, is the descriptor as which the agent has inherited gorun's standard input.
		InputFD int
		// Relayed says that Plan.InputRank gets Input, and not that descriptor.
		Relayed bool
	}
)

// PathOf returns where gorun's host has the plan's program with the given sum, or "".
func (p Plan) PathOf(sum string) string {
	programs := []*Program{p.WorkerProgram, p.DPUProgram}
	for _, app := range p.Apps {
		programs = append(programs, &app.Program)
	}
	for _, program := range programs {
		if program != nil && program.Sum == sum {
			return program.Path
		}
	}
	return ""
}

// What gorun sends while the job runs.
type (
	// Broadcast goes to each of the host's ranks, also those that connect later.
	Broadcast struct{ Message any }
	// Directory has the job's directory.Table, compressed. The agent passes it on as boot.Addresses.
	Directory struct{ Packed []byte }
	// Describe asks for a boot.Description from every running rank, and for a WorkerDescription.
	Describe struct{ Serial int }
	// Incomplete says that a rank has ended without joining. The ranks in Init are then to get as far as finding that
	// out, without waiting for the rest of their host.
	Incomplete struct{}
	// Built answers Build, with a program or with why there is none.
	Built struct {
		Program Program
		Err     string
	}
	// Input is for the standard input of Plan.InputRank, which an empty one closes. InputTaken answers it.
	Input struct{ Data []byte }
	// OutputTaken answers an Output.
	OutputTaken struct{ Stream Stream }
	// SampleTaken answers a rank's boot.Sample, or a WorkerSample.
	SampleTaken struct{ Rank int }
	// ProfileTaken answers a Profile of that many bytes.
	ProfileTaken struct{ Size int }
	// Signal passes a signal to the ranks, by name because numbers differ between systems.
	Signal struct{ Name string }
	// Probe is for a rank or the Worker. The agent passes on its boot.Alive.
	Probe struct {
		Rank  int
		Probe boot.Probe
	}
	// Evict ends one rank at once.
	Evict struct{ Rank int }
	// Terminate asks the ranks to end, because the job has failed.
	Terminate struct{}
	// Kill ends the ranks at once.
	Kill struct{}
	// Stop says that the job is over. The agent cleans up and answers with Done.
	Stop struct{}
)

// What an agent sends while the job runs.
type (
	// FromRank relays one of package boot's messages.
	FromRank struct {
		Rank    int
		Message any
	}
	// Output is what a process wrote. An empty one ends that process's stream.
	Output struct {
		Rank   int
		Stream Stream
		Data   []byte
	}
	// InputTaken says how much of an Input the rank has read. That is all of it, unless the job is over.
	InputTaken struct{ Size int }
	// Build asks for an app's package, built for the platform of the host's godpu.
	Build struct {
		App      int
		Platform string
	}
	// WorkerDescription answers Describe. Its Text is empty unless the worker holds the job up.
	WorkerDescription boot.Description
	// WorkerSample is the next part of what the worker has recorded.
	WorkerSample struct{ Sample trace.Sample }
	// Profile is a rank's CPU profile, which the agent has taken out of its boot.Sample.
	Profile struct {
		Rank int
		Data []byte
	}
	// LateFailure is the failure of a rank that was still at work when Terminate came. gorun prints it, but does not
	// blame it.
	LateFailure struct {
		Rank    int
		Failure boot.Failure
	}
	// Leaving is the first sign that a rank is ending. Its Exit follows.
	Leaving struct{ Rank int }
	// Exit reports a rank's end.
	Exit struct {
		Rank   int
		Status Status
		// Terminated says that the rank was still at work when Terminate came.
		Terminated bool
		// StillRunning says that the rank has hung up but its process, probably a wrapper, runs on. Another Exit
		// follows.
		StillRunning bool
	}
	// Warning is for the user.
	Warning struct{ Text string }
	// An ExitError is a message with the exit status that gorun should have. An agent sends one for a failure of
	// something other than a rank, which ends the job.
	ExitError struct {
		Code int
		Text string
	}
	// Done is the agent's last message.
	Done struct{ Worker trace.Stats }
)

func (t ExitError) Error() string { return t.Text }

func init() {
	control.Register(Ready{}, KeepAlive{}, Plan{}, Want{}, Chunk{}, Prepared{}, Start{},
		Broadcast{}, Directory{}, Describe{}, Input{}, OutputTaken{}, Signal{}, Terminate{}, Kill{}, Stop{},
		FromRank{}, Output{}, InputTaken{}, Leaving{}, Exit{}, Warning{}, ExitError{}, Done{},
		Clock{}, SampleTaken{}, WorkerSample{}, LateFailure{}, Probe{}, Evict{}, Profile{}, ProfileTaken{},
		Incomplete{}, Build{}, Built{}, WorkerDescription{})
}
